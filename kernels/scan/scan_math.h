#pragma once

#include "common/grid.h"
#include "common/image.h"

namespace fastmargin {

// gray = (luma + 2^14) >> 15, as in OpenCV.
constexpr int32_t kLumaRed = 9798, kLumaGreen = 19235, kLumaBlue = 3735;

// The least luma whose gray exceeds `threshold`. It is positive, so black never counts.
FM_INLINE int32_t least_foreground_luma(int32_t threshold) {
  return ((threshold + 1) << 15) - (1 << 14);
}

FM_INLINE bool is_foreground(int32_t red, int32_t green, int32_t blue, int32_t least_luma) {
  return kLumaRed * red + kLumaGreen * green + kLumaBlue * blue >= least_luma;
}

struct ScanOp {
  Image window;
  int64_t top, left;  // of the window, in the whole image
  Partition cell_rows, cell_cols;
  Partition bin_rows, bin_cols;  // the overview's pixels; with no overview, any tiling
  int32_t least_luma;
  int64_t sign;
  int64_t* counts;
  int64_t* sums;    // or null
  int64_t* levels;  // or null

  FM_INLINE int64_t* count_at(int64_t row, int64_t col) const {
    return counts + row * cell_cols.parts + col;
  }
  FM_INLINE int64_t* sums_at(int64_t row, int64_t col) const {
    return sums + 3 * (row * bin_cols.parts + col);
  }
};

}  // namespace fastmargin
