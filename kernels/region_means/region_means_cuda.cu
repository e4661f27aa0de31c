#include "common/dispatch.h"
#include "common/launch.cuh"
#include "region_means/region_means_math.h"

namespace fastmargin {
namespace {

// A thread makes one cell, adding in the CPU's order.
struct CellMean {
  RegionMeansOp op;

  FM_DEVICE void operator()(int64_t cell) const {
    const Footprint down(op.cell_rows, cell / op.cell_cols.parts, op.heat_rows);
    const Footprint across(op.cell_cols, cell % op.cell_cols.parts, op.heat_cols);
    double mean = 0;
    for (int64_t x = across.begin; x < across.end; ++x) {
      double column = 0;
      for (int64_t y = down.begin; y < down.end; ++y) column += down.weight(y) * op.sample(y, x);
      mean += across.weight(x) * column;
    }
    op.store(cell, mean);
  }
};

}  // namespace

template <>
void run_cuda(const RegionMeansOp& op, Device device, void* stream) {
  cuda::for_each(op.cell_rows.parts * op.cell_cols.parts, device, stream, CellMean{op});
}

}  // namespace fastmargin
