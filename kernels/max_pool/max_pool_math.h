#pragma once

#include "common/numeric.h"

namespace fastmargin {

constexpr int kPoolVectorBytes = 16;

// Read as signed integers, non-negative floats keep their order and negative ones fall below zero.
// An integer maximum that starts at zero is therefore ReLU and pool at once, in any float format.
struct MaxPoolOp {
  const void* in;
  void* out;
  int64_t batch, height, width, channels;
  int64_t out_height, out_width;
  int64_t item_bytes;

  // The first channel of the window's pixel `tap`, 0 to 8. Clamping to the edge repeats a pixel of
  // the same window, which changes no maximum.
  template <class Bits>
  FM_INLINE const Bits* window(int64_t image, int64_t y, int64_t x, int tap) const {
    const int64_t row = lesser(greater<int64_t>(2 * y + tap / 3 - 1, 0), height - 1);
    const int64_t col = lesser(greater<int64_t>(2 * x + tap % 3 - 1, 0), width - 1);
    return static_cast<const Bits*>(in) + ((image * height + row) * width + col) * channels;
  }
};

// Calls run with a value of the integer type that stands for the elements.
template <class Run>
void with_bits_type(const MaxPoolOp& op, Run run) {
  if (op.item_bytes == 4) return run(int32_t{});
  if (op.item_bytes == 2) return run(int16_t{});
  run(uint8_t{});
}

}  // namespace fastmargin
