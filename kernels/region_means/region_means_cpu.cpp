#include <vector>

#include "common/dispatch.h"
#include "common/thread_pool.h"
#include "region_means/region_means_math.h"

namespace fastmargin {

template <>
void run_cpu<FASTMARGIN_TARGET>(const RegionMeansOp& op, int threads) {
  const int64_t rows = op.cell_rows.parts, cols = op.cell_cols.parts;

  // Every row of cells has the same column weights.
  std::vector<Footprint> across;
  std::vector<double> weights;
  for (int64_t col = 0; col < cols; ++col) {
    const Footprint& footprint = across.emplace_back(op.cell_cols, col, op.heat_cols);
    for (int64_t x = footprint.begin; x < footprint.end; ++x)
      weights.push_back(footprint.weight(x));
  }

  const int64_t values = greater(rows, op.heat_rows) * greater(cols, op.heat_cols);
  parallel_for(rows, threads_for(values * sizeof(double), threads), [&](int64_t row) {
    const RegionMeansOp local = op;  // the stores below cannot alias a local, so loops vectorise
    const Footprint down(local.cell_rows, row, local.heat_rows);
    std::vector<double> columns(local.heat_cols);
    for (int64_t y = down.begin; y < down.end; ++y) {
      const double weight = down.weight(y);
      for (int64_t x = 0; x < local.heat_cols; ++x) columns[x] += weight * local.sample(y, x);
    }
    const double* weight = weights.data();
    for (int64_t col = 0; col < cols; ++col) {
      double mean = 0;
      for (int64_t x = across[col].begin; x < across[col].end; ++x) mean += *weight++ * columns[x];
      local.store(row * cols + col, mean);
    }
  });
}

}  // namespace fastmargin
