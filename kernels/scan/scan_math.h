#pragma once

#include "common/grid.h"
#include "common/image.h"

namespace fastmargin {

// gray = (luma + 2^14) >> 15, as in OpenCV.
constexpr int32_t kLumaRed = 9798, kLumaGreen = 19235, kLumaBlue = 3735;

// The least luma whose gray exceeds `threshold`. It is positive, so black never counts.
inline int32_t least_foreground_luma(int64_t threshold) {
  require(threshold >= 0 && threshold <= 255, "threshold must be 0 to 255, not ", threshold);
  return static_cast<int32_t>(((threshold + 1) << 15) - (1 << 14));
}

inline int checked_sign(int sign) {
  require(sign == 1 || sign == -1, "sign must be 1 or -1, not ", sign);
  return sign;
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
  bool transposed;  // all but the totals: a row here is a column of theirs

  FM_INLINE int64_t* count_at(int64_t row, int64_t col) const {
    return counts + (transposed ? col * cell_rows.parts + row : row * cell_cols.parts + col);
  }
  FM_INLINE int64_t* sums_at(int64_t row, int64_t col) const {
    return sums + 3 * (transposed ? col * bin_rows.parts + row : row * bin_cols.parts + col);
  }
};

}  // namespace fastmargin
