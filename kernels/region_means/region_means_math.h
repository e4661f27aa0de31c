#pragma once

#include "common/grid.h"

namespace fastmargin {

// How much each of a map's `samples` contributes to one cell's mean, along one axis.
//
// Pixel p reads the map at u = (p + 1/2) samples / length - 1/2. Sample k's bilinear weight is a
// second difference of the ramps max(0, u - k), and a ramp's sum over a cell is an arithmetic
// series, so the cost does not depend on the cell's size.
class Footprint {
 public:
  int64_t begin, end;  // the samples that contribute

  FM_INLINE Footprint(const Partition& cells, int64_t cell, int64_t samples)
      : length_(cells.length),
        samples_(samples),
        first_(cells.edge(cell)),
        last_(cells.edge(cell + 1) - 1) {
    begin = greater<int64_t>(0, offset(first_, 0)) / (2 * length_);
    end = lesser(samples, ceil_div(greater<int64_t>(0, offset(last_, 0)), 2 * length_) + 1);
  }

  FM_INLINE double weight(int64_t k) const { return share_beyond(k - 1) - share_beyond(k); }

 private:
  // (u - k) at a pixel, times 2 length.
  FM_INLINE int64_t offset(int64_t pixel, int64_t k) const {
    return (2 * pixel + 1) * samples_ - (2 * k + 1) * length_;
  }

  // The cell's mean of max(0, u - k).
  FM_INLINE double ramp(int64_t k) const {
    const int64_t from = greater(first_, ((2 * k + 1) * length_ + samples_) / (2 * samples_));
    if (from > last_) return 0;
    const auto ends = static_cast<double>(offset(from, k) + offset(last_, k));
    return ends * static_cast<double>(last_ - from + 1) /
           static_cast<double>(4 * length_ * (last_ - first_ + 1));
  }

  // The total weight of the samples after k. The two ends are the clamping.
  FM_INLINE double share_beyond(int64_t k) const {
    if (k < begin) return 1;
    if (k >= end - 1) return 0;
    return ramp(k) - ramp(k + 1);
  }

  int64_t length_, samples_, first_, last_;
};

struct RegionMeansOp {
  const uint8_t* heat;
  int64_t heat_rows, heat_cols, row_stride, col_stride;
  bool heat_is_double;
  Partition cell_rows, cell_cols;
  float threshold;
  float* means;
  bool* important;

  FM_INLINE double sample(int64_t y, int64_t x) const {
    const uint8_t* at = heat + y * row_stride + x * col_stride;
    return heat_is_double ? load<double>(at) : load<float>(at);
  }

  // The rounded mean is what is compared, so the two outputs never disagree.
  FM_INLINE void store(int64_t cell, double mean) const {
    means[cell] = static_cast<float>(mean);
    important[cell] = static_cast<float>(mean) >= threshold;
  }
};

}  // namespace fastmargin
