// The widest vector of the instruction set being compiled for, or one float with a compiler that
// lacks GCC's vector types.
#pragma once

#include <utility>

#include "attenuation/lanes.h"

namespace fastmargin {

#ifndef __GNUC__
constexpr int kLanes = 1;
using Vector = float;
FM_INLINE void transpose(Vector (&)[1]) {}
#else

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Vector = float __attribute__((vector_size(4 * kLanes)));

template <>
struct Lanes<Vector> {
  using Int = decltype(Vector{} < Vector{});
  static FM_INLINE Vector to_float(Int value) { return __builtin_convertvector(value, Vector); }

  static FM_INLINE bool any(Int mask) {
    int32_t seen = 0;
    for (int lane = 0; lane < kLanes; ++lane) seen |= mask[lane];
    return seen;
  }

  static FM_INLINE int at_most(Vector index) {
    float least = index[0];
    for (int lane = 1; lane < kLanes; ++lane) least = lesser(least, index[lane]);
    return static_cast<int>(least);
  }

  static FM_INLINE int at_least(Vector index) { return -at_most(-index); }
};

// Interleaves half of a with half of b, which compiles to one shuffle or two.
template <int kFrom, size_t... kLane>
FM_INLINE Vector zip(Vector a, Vector b, std::index_sequence<kLane...>) {
  return Vector{(kLane % 2 ? b : a)[kFrom + kLane / 2]...};
}

FM_INLINE void transpose(Vector (&square)[kLanes]) {
  constexpr int kHalf = kLanes / 2;
  constexpr auto kEach = std::make_index_sequence<kLanes>();
#pragma GCC unroll 4
  for (int width = 1; width < kLanes; width *= 2) {
    Vector next[kLanes];
#pragma GCC unroll 8
    for (int i = 0; i < kHalf; ++i) {
      next[2 * i] = zip<0>(square[i], square[i + kHalf], kEach);
      next[2 * i + 1] = zip<kHalf>(square[i], square[i + kHalf], kEach);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) square[i] = next[i];
  }
}
#endif

}  // namespace fastmargin
