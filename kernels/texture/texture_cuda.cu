#include "common/dispatch.h"
#include "common/launch.cuh"
#include "texture/texture_math.h"

namespace fastmargin {
namespace {

// A thread takes one column of a cell's lattice, so that a warp reads along a row.
struct SumColumn {
  TextureOp op;

  FM_DEVICE void operator()(int64_t thread) const {
    const TextureCell cell = op.cell(thread / kLatticeCols);
    const int j = static_cast<int>(thread % kLatticeCols);
    int32_t found[kTextureSums] = {};
    for (int i = 0; i < kLatticeRows; ++i) op.add_point(cell, i, j, found);
    if (!found[kSamples]) return;
    FM_UNROLL
    for (int k = 0; k < kTextureSums; ++k) cuda::atomic_add(cell.sums + k, op.sign * found[k]);
  }
};

}  // namespace

template <>
void run_cuda(const TextureOp& op, Device device, void* stream) {
  cuda::for_each(op.rows * op.cols * kLatticeCols, device, stream, SumColumn{op});
}

}  // namespace fastmargin
