#pragma once

#include "scan/scan_math.h"
#include "texture/texture.h"

namespace fastmargin {

// Few rows, since each costs five rows of cache misses.
constexpr int kLatticeRows = 16, kLatticeCols = 64;

struct TextureCell {
  int64_t top, left, height, width;  // in the window
  int64_t* sums;
};

struct TextureOp {
  Image window;
  int64_t top, left;  // of the window, in the whole image
  Partition cell_rows, cell_cols;
  int64_t first_row, first_col, rows, cols;  // the window's cells
  int64_t fine_step, coarse_step;
  int32_t least_luma;
  int64_t sign;
  int64_t* sums;

  FM_INLINE TextureCell cell(int64_t index) const {
    const int64_t row = first_row + index / cols, col = first_col + index % cols;
    const int64_t y = cell_rows.edge(row), x = cell_cols.edge(col);
    return {y - top, x - left, cell_rows.edge(row + 1) - y, cell_cols.edge(col + 1) - x,
            sums + (row * cell_cols.parts + col) * kTextureSums};
  }

  FM_INLINE void add_point(const TextureCell& cell, int i, int j, int32_t* found) const {
    const int64_t y = (2 * i + 1) * cell.height / (2 * kLatticeRows);
    const int64_t x = (2 * j + 1) * cell.width / (2 * kLatticeCols);
    const uint8_t* pixel = window.at(cell.top + y, cell.left + x);
    const int32_t rgb[] = {sample(pixel, 0), sample(pixel, 1), sample(pixel, 2)};
    if (!is_foreground(rgb[0], rgb[1], rgb[2], least_luma)) return;

    found[kSamples] += 1;
    found[kClipped] += greater(rgb[0], greater(rgb[1], rgb[2])) >= 254;
    for (int c = 0; c < 3; ++c) {
      found[kColour + c] += rgb[c];
      found[kCoarse + c] += detail(pixel, c, x, cell.width, coarse_step, window.pixel_stride) +
                            detail(pixel, c, y, cell.height, coarse_step, window.row_stride);
      found[kFine] += detail(pixel, c, x, cell.width, fine_step, window.pixel_stride);
      found[kFine + 1] += detail(pixel, c, y, cell.height, fine_step, window.row_stride);
    }
  }

  FM_INLINE int32_t sample(const uint8_t* pixel, int channel) const {
    return static_cast<int32_t>(window.to_8_bits(window.raw(pixel, channel)));
  }

  FM_INLINE int32_t detail(const uint8_t* pixel, int channel, int64_t at, int64_t length,
                           int64_t step, int64_t stride) const {
    const int32_t bend = 2 * sample(pixel, channel) -
                         sample(pixel - lesser(step, at) * stride, channel) -
                         sample(pixel + lesser(step, length - 1 - at) * stride, channel);
    return greater(bend, -bend);
  }
};

}  // namespace fastmargin
