// The rule that cuts an image into cells, and into the pixels of its overview.
#pragma once

#include "common/error.h"
#include "common/numeric.h"

namespace fastmargin {

// Keeps products of two or three coordinates within 64 bits.
constexpr int64_t kMaxSide = int64_t{1} << 24;

// `length` pixels in `parts` runs whose sizes differ by at most one.
struct Partition {
  int64_t length;
  int64_t parts;

  FM_INLINE int64_t edge(int64_t part) const { return part * length / parts; }
  FM_INLINE int64_t part_of(int64_t pixel) const { return ((pixel + 1) * parts - 1) / length; }
};

// The whole number of cells that comes nearest to `patch_size` pixels each.
inline Partition cells(int64_t length, int64_t patch_size) {
  require(length >= 1 && length <= kMaxSide, "a side must be 1 to ", kMaxSide, " px, not ", length);
  require(patch_size >= 1 && patch_size <= kMaxSide, "patch_size must be 1 to ", kMaxSide,
          " px, not ", patch_size);
  return {length, greater<int64_t>(1, (2 * length + patch_size) / (2 * patch_size))};
}

}  // namespace fastmargin
