#include "common/dispatch.h"
#include "common/thread_pool.h"
#include "texture/texture_math.h"

namespace fastmargin {

template <>
void run_cpu<FASTMARGIN_TARGET>(const TextureOp& op, int threads) {
  constexpr int64_t kBytesPerCell = 64 * kLatticeRows * kLatticeCols;  // a cache line a point
  const int64_t count = op.rows * op.cols;
  parallel_for(count, threads_for(count * kBytesPerCell, threads), [op](int64_t index) {
    const TextureCell cell = op.cell(index);
    int32_t found[kTextureSums] = {};
    for (int i = 0; i < kLatticeRows; ++i) {
      for (int j = 0; j < kLatticeCols; ++j) op.add_point(cell, i, j, found);
    }
    for (int k = 0; k < kTextureSums; ++k) cell.sums[k] += op.sign * found[k];
  });
}

}  // namespace fastmargin
