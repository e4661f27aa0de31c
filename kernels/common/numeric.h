// Scalar helpers that give the same bits on every host and device.
#pragma once

#include <cstdint>
#include <cstring>

#if defined(__CUDACC__)
#define FM_INLINE __host__ __device__ __forceinline__
#elif defined(_MSC_VER)
#define FM_INLINE __forceinline
#else
#define FM_INLINE inline __attribute__((always_inline))
#endif

namespace fastmargin {

template <class T>
FM_INLINE T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
FM_INLINE T greater(T a, T b) {
  return a < b ? b : a;
}

FM_INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Host arrays may be misaligned; device arrays never are, and memcpy would load them bytewise.
template <class T>
FM_INLINE T load(const void* address) {
#ifdef __CUDA_ARCH__
  return *static_cast<const T*>(address);
#else
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
#endif
}

template <class To, class From>
FM_INLINE To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

struct Float16 {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

// Rounds to nearest, ties to even. `value` must be finite and within T's range.
template <class T>
FM_INLINE T round_to(float value);

template <>
FM_INLINE float round_to<float>(float value) {
  return value;
}

template <>
FM_INLINE BFloat16 round_to<BFloat16>(float value) {
  const auto bits = bits_as<uint32_t>(value);
  return {static_cast<uint16_t>((bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16)};
}

template <>
FM_INLINE Float16 round_to<Float16>(float value) {
  const auto bits = bits_as<uint32_t>(value);
  const uint32_t size = bits & 0x7fffffffu;
  const uint32_t normal = (size - ((127u - 15u) << 23) + 0xfffu + ((size >> 13) & 1u)) >> 13;
  // Floats in [0.5, 1) are 2^-24 apart, as subnormal halves are, so the addition does the rounding.
  const uint32_t subnormal = bits_as<uint32_t>(bits_as<float>(size) + 0.5f) - (126u << 23);
  const uint32_t magnitude = size < ((127u - 14u) << 23) ? subnormal : normal;
  return {static_cast<uint16_t>(((bits >> 16) & 0x8000u) | magnitude)};
}

}  // namespace fastmargin
