// The arithmetic is written for F: one float on a GPU, and on a CPU a vector with an A-scan in each
// lane. Lanes never mix, so each gets the same bits either way. Comparisons give masks, which are
// combined with & and |, and used only in `mask ? a : b` and `any`.
#pragma once

#include "common/numeric.h"

namespace fastmargin {

template <class F>
struct Lanes;

template <>
struct Lanes<float> {
  using Int = int32_t;
  static FM_INLINE float to_float(Int value) { return static_cast<float>(value); }
  static FM_INLINE bool any(bool mask) { return mask; }
  // Bounds on an index over the lanes, between which loops run. The threads of a warp all start
  // from the top, so that they stay at one depth and their accesses coalesce.
  static FM_INLINE int at_most(float) { return 0; }
  static FM_INLINE int at_least(float index) { return static_cast<int>(index); }
};

// One value of F for each depth.
template <class F, int kStride = 1>
struct Line {
  using Value = F;
  F* data;
  FM_INLINE F& operator[](int z) const { return data[z * kStride]; }
};

constexpr float kTiny = 1e-37f, kHuge = 3e38f;

template <class F>
FM_INLINE F all(float value) {
  return value - F{};
}

template <class F>
FM_INLINE F not_a_number() {
  return bits_as<F>(0x7fc00000 + typename Lanes<F>::Int{});
}

// To 1e-7, of a positive normal number. Library logarithms differ between back ends.
template <class F>
FM_INLINE F logarithm(F value) {
  using Int = typename Lanes<F>::Int;
  constexpr int32_t kRootHalf = 0x3f3504f3;
  const Int offset = (bits_as<Int>(value) & 0x7fffffff) - kRootHalf;
  const F mantissa = bits_as<F>((offset & 0x7fffff) + kRootHalf);
  const F t = (mantissa - 1.f) / (mantissa + 1.f), t2 = t * t;
  return Lanes<F>::to_float(offset >> 23) * 0.69314718f +
         t * (2.f + t2 * (2.f / 3 + t2 * (2.f / 5 + t2 * (2.f / 7))));
}

// 2 to a power, which is taken to be from -126 to 127.
template <class F>
FM_INLINE F power_of_two(F power) {
  using Int = typename Lanes<F>::Int;
  constexpr float kRounder = 12582912.f + 127;  // adding it leaves the biased exponent's bits
  const F held = lesser(greater(all<F>(-126), power), all<F>(127));
  const F rounded = held + kRounder;
  const F u = (held - (rounded - kRounder)) * 0.69314718f;
  const F tail = 1.f / 6 + u * (1.f / 24 + u * (1.f / 120 + u * (1.f / 720)));
  return (1.f + u * (1.f + u * (0.5f + u * tail))) *
         bits_as<F>((bits_as<Int>(rounded) & 0xff) << 23);
}

template <class F>
FM_INLINE F exponential(F value) {
  return power_of_two(value * 1.44269504f);
}

}  // namespace fastmargin
