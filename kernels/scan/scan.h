// One pass over the pixels: foreground counts per cell, and colour sums per overview pixel.
#pragma once

#include <optional>

#include "common/image.h"

namespace fastmargin {

// Where a window lies in the whole image, whose size sets the grid.
struct Placement {
  int64_t y, x;
  int64_t image_height, image_width;
};

// Dense int64 arrays on the window's device. A scan adds to them, so windows that tile an image
// give the totals of the whole, exactly, in any order. One call at a time may use them.
struct ScanTotals {
  Array counts;               // cell rows x cell columns: pixels whose gray exceeds the threshold
  std::optional<Array> sums;  // overview rows x columns x 3: 8-bit R, G and B
  // Two counts of a uint16 image's samples: those strictly between a quarter of the white level
  // and it, and those past it.
  std::optional<Array> levels;
  int sign = 1;  // -1 takes a window back out
};

void scan(const Array& window, const PixelFormat& format, const Placement& placement,
          int64_t patch_size, int64_t threshold, const ScanTotals& totals, const Context& context);

}  // namespace fastmargin
