#include "common/dispatch.h"
#include "common/thread_pool.h"
#include "max_pool/max_pool_math.h"

namespace fastmargin {
namespace {

template <class Bits>
void pool_line(const MaxPoolOp op, int64_t line, Bits* __restrict out) {
  const int64_t image = line / op.out_height, y = line % op.out_height;
  for (int64_t x = 0; x < op.out_width; ++x, out += op.channels) {
    const Bits* taps[9];
    for (int tap = 0; tap < 9; ++tap) taps[tap] = op.window<Bits>(image, y, x, tap);
    for (int64_t c = 0; c < op.channels; ++c) {
      Bits best = 0;
      for (const Bits* tap : taps) best = greater(best, tap[c]);
      out[c] = best;
    }
  }
}

template <class Bits>
void pool(const MaxPoolOp& op, int threads) {
  const int64_t lines = op.batch * op.out_height, line_size = op.out_width * op.channels;
  parallel_for(
      lines, threads_for(4 * lines * line_size * sizeof(Bits), threads),
      [&](int64_t line) { pool_line(op, line, static_cast<Bits*>(op.out) + line * line_size); });
}

}  // namespace

template <>
void run_cpu<FASTMARGIN_TARGET>(const MaxPoolOp& op, int threads) {
  with_bits_type(op, [&](auto bits) { pool<decltype(bits)>(op, threads); });
}

}  // namespace fastmargin
