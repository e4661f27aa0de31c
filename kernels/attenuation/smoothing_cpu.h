// Lateral smoothing of a strip of columns, row after row, with vectors along z.
// Internal linkage gives each instruction set its own copy.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "attenuation/attenuation_math.h"
#include "attenuation/lanes_cpu.h"

namespace fastmargin {
namespace {

// Not initialised.
class Vectors {
 public:
  explicit Vectors(int64_t count) : slots_(new Slot[count]) {}
  Vector* at(int64_t index) const { return &slots_.get()->vector + index; }

 private:
  struct alignas(sizeof(Vector)) Slot {
    Vector vector;
  };
  std::unique_ptr<Slot[]> slots_;
};

// Each input sample is converted once, into a ring of the rows in reach. Where all samples in reach
// have data their weight is one number, and the sums of weights are skipped.
class Smoother {
 public:
  Smoother(const AttenuationOp& op, int64_t max_columns)
      : op_(op),
        blocks_(static_cast<int>(ceil_div(op.rule.depth, kLanes))),
        slots_(lesser<int64_t>(2 * op.along_y.reach + 1, op.source.height)),
        span_(max_columns + 2 * op.along_x.reach),
        ring_(slots_ * span_ * blocks_),
        sums_(span_ * blocks_),
        weights_(span_ * blocks_),
        gaps_(slots_) {}

  // `columns` is a multiple of kLanes, and may pass the volume's edge.
  void start_strip(int64_t x, int64_t columns) {
    left_ = x - op_.along_x.reach;
    columns_ = columns + 2 * op_.along_x.reach;
    first_ = greater<int64_t>(0, -left_);
    last_ = lesser(columns_, op_.source.width - left_);
    loaded_ = 0;
    std::fill(sums_.at(0), sums_.at(first_ * blocks_), Vector{});
    std::fill(sums_.at(last_ * blocks_), sums_.at(columns_ * blocks_), Vector{});
  }

  // Rows must come in rising order.
  void start_row(int64_t y) {
    y_ = y;
    const int64_t top = greater<int64_t>(0, y - op_.along_y.reach);
    const int64_t bottom = lesser(op_.source.height, y + op_.along_y.reach + 1);
    for (loaded_ = greater(loaded_, top); loaded_ < bottom; ++loaded_) load_row(loaded_);

    const Vector* rows[2 * kMaxReach + 1];
    float taps[2 * kMaxReach + 1];
    const int count = static_cast<int>(bottom - top);
    has_gaps_ = false;
    column_weight_ = 0;
    for (int k = 0; k < count; ++k) {
      rows[k] = ring_row(top + k);
      column_weight_ += taps[k] = op_.along_y[top + k - y];
      has_gaps_ |= gaps_[(top + k) % slots_];
    }
    if (has_gaps_) return add_rows_with_gaps(rows, taps, count);
    count == kUsualTaps ? add_rows(rows, taps, kUsualTaps) : add_rows(rows, taps, count);
  }

  // Writes the smoothed A-scans from `x` on, a lane each, for whole blocks of kLanes depths.
  void read(int64_t x, Vector* signal) const {
    const int count = 2 * op_.along_x.reach + 1;
    float taps[2 * kMaxReach + 1];
    for (int k = 0; k < count; ++k) taps[k] = op_.along_x[k - op_.along_x.reach];
    const int64_t first = x - op_.along_x.reach - left_;
    if (has_gaps_) return add_columns_with_gaps(first, taps, count, signal);
    count == kUsualTaps ? add_columns(first, taps, kUsualTaps, signal)
                        : add_columns(first, taps, count, signal);
  }

 private:
  static constexpr int kUsualTaps = 5;  // named, so that the compiler unrolls it

  Vector* ring_row(int64_t y) const { return ring_.at(y % slots_ * span_ * blocks_); }

  template <class T>
  void widen(const uint8_t* __restrict from, int begin, float* __restrict to) const {
    const int64_t stride = op_.source.z_stride;
    const int depth = op_.rule.depth;
    if (stride == sizeof(T)) {
      for (int z = begin; z < depth; ++z) to[z] = static_cast<float>(load<T>(from + z * sizeof(T)));
    } else {
      for (int z = begin; z < depth; ++z) to[z] = static_cast<float>(load<T>(from + z * stride));
    }
  }

  void load_row(int64_t y) {
    const Source source = op_.source;
    const int blocks = blocks_;
    const bool packed = source.dtype == DType::kFloat32 && source.z_stride == sizeof(float);
    const int direct = packed ? op_.rule.depth / kLanes : 0;
    Vector least{};
    for (int64_t column = first_; column < last_; ++column) {
      const uint8_t* from = source.at(y, left_ + column);
      Vector* to = ring_row(y) + column * blocks;
      to[blocks - 1] = Vector{};
      auto* floats = reinterpret_cast<float*>(to);
      if (source.dtype == DType::kFloat32) widen<float>(from, direct * kLanes, floats);
      if (source.dtype == DType::kFloat64) widen<double>(from, 0, floats);
      if (source.dtype == DType::kUInt16) widen<uint16_t>(from, 0, floats);
      if (source.dtype == DType::kUInt8) widen<uint8_t>(from, 0, floats);
      for (int i = 0; i < blocks; ++i) {
        to[i] = source.linear(i < direct ? load<Vector>(from + i * sizeof(Vector)) : to[i]);
        least = lesser(least, to[i]);
      }
    }
    gaps_[y % slots_] = Lanes<Vector>::any(least < 0.f);
  }

  FM_INLINE void add_rows(const Vector* const* rows, const float* __restrict taps, int count) {
    Vector* __restrict sums = sums_.at(0);
    for (int64_t i = first_ * blocks_, end = last_ * blocks_; i < end; ++i) {
      Vector sum{};
      for (int k = 0; k < count; ++k) sum += taps[k] * rows[k][i];
      sums[i] = sum;
    }
  }

  void add_rows_with_gaps(const Vector* const* rows, const float* taps, int count) {
    std::fill(weights_.at(0), weights_.at(first_ * blocks_), Vector{});
    std::fill(weights_.at(last_ * blocks_), weights_.at(columns_ * blocks_), Vector{});
    for (int64_t i = first_ * blocks_, end = last_ * blocks_; i < end; ++i) {
      Weighted<Vector> column;
      for (int k = 0; k < count; ++k) column.add_sample(taps[k], rows[k][i]);
      *sums_.at(i) = column.sum;
      *weights_.at(i) = column.weight;
    }
  }

  // `smoothed(lane, block)` is a vector along z.
  template <class Smoothed>
  FM_INLINE void across_lanes(Vector* __restrict signal, const Smoothed& smoothed) const {
    for (int block = 0; block < blocks_; ++block) {
      Vector square[kLanes];
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) square[lane] = smoothed(lane, block);
      transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) signal[block * kLanes + i] = square[i];
    }
  }

  FM_INLINE void add_columns(int64_t first, const float* taps, int count, Vector* signal) const {
    float scales[kLanes];  // 0 past the edge, where lanes then hold no tissue
    for (int lane = 0; lane < kLanes; ++lane) {
      float weight = 0;
      for (int k = 0; k < count; ++k) {
        if (first + lane + k >= first_ && first + lane + k < last_)
          weight += taps[k] * column_weight_;
      }
      scales[lane] = first + lane + count / 2 < last_ ? 1 / weight : 0;
    }
    const Vector* sums = sums_.at(first * blocks_);
    const int64_t blocks = blocks_;
    across_lanes(signal, [&](int lane, int block) {
      Vector sum{};
      for (int k = 0; k < count; ++k) sum += taps[k] * sums[(lane + k) * blocks + block];
      return sum * scales[lane];
    });
  }

  void add_columns_with_gaps(int64_t first, const float* taps, int count, Vector* signal) const {
    const Vector* centres = ring_row(y_);
    across_lanes(signal, [&](int lane, int block) {
      const int64_t middle = first + lane + count / 2;
      if (middle >= last_) return Vector{};
      Weighted<Vector> total;
      for (int k = 0; k < count; ++k) {
        const int64_t i = (first + lane + k) * blocks_ + block;
        total.add(taps[k], {*sums_.at(i), *weights_.at(i)});
      }
      return total.mean(centres[middle * blocks_ + block]);
    });
  }

  const AttenuationOp& op_;
  const int blocks_;  // vectors in an A-scan
  const int64_t slots_, span_;
  const Vectors ring_, sums_, weights_;
  std::vector<char> gaps_;  // whether each row in the ring lacks any data

  // The strip's columns, with those in reach, start at x = left_. [first_, last_) are in the
  // volume.
  int64_t left_ = 0, columns_ = 0, first_ = 0, last_ = 0;
  int64_t loaded_ = 0, y_ = 0;
  bool has_gaps_ = false;
  float column_weight_ = 0;
};

}  // namespace
}  // namespace fastmargin
