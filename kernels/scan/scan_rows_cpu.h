// The scan's inner loop, over a few rows of packed pixels. Compilers vectorise three-byte pixels
// poorly on x86, so the vector steps are written out. Internal linkage gives each instruction set
// its own copy.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "scan/scan_math.h"

namespace fastmargin {
namespace {

// Sums down each column of pixels, 16 bits a channel: two channels in one word, the third in
// another. A vector's worth of words may be touched past the last column.
struct ColumnSums {
  uint32_t* first_two;
  uint32_t* last;
};
constexpr int64_t kColumnPadding = 16;
constexpr int64_t kMaxSummedRows = 65535 / 255;

#ifdef __AVX2__

// A pixel to each 32-bit word, four to each 128-bit lane.
#ifdef __AVX512BW__
struct Vec {
  static constexpr int64_t kPixels = 16, kPixelsTouched = 22;
  __m512i v;

  // The all-ones masks avoid a false "uninitialized" warning from GCC 12's headers. Masked loads
  // are no option: on AMD processors they do not train the hardware prefetcher.
  static Vec from(const void* bytes) { return {_mm512_loadu_si512(bytes)}; }
  void store(void* bytes) const { _mm512_storeu_si512(bytes, v); }
  static Vec all(int32_t word) { return {_mm512_set1_epi32(word)}; }
  static Vec each_lane(__m128i lane) { return {_mm512_maskz_broadcast_i32x4(0xffff, lane)}; }
  static Vec spread(const uint8_t* rgb) {
    const __m512i words = _mm512_setr_epi32(0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 0, 9, 10, 11, 0);
    return {_mm512_maskz_permutexvar_epi32(0xffff, words, from(rgb).v)};
  }
  Vec pick(Vec bytes) const { return {_mm512_shuffle_epi8(v, bytes.v)}; }
  Vec dot(Vec pairs) const { return {_mm512_madd_epi16(v, pairs.v)}; }
  Vec operator+(Vec other) const { return {_mm512_add_epi32(v, other.v)}; }
  Vec operator|(Vec other) const { return {_mm512_or_si512(v, other.v)}; }
  Vec plus_one_where_above(Vec a, Vec b) const {
    return {_mm512_mask_sub_epi32(v, _mm512_cmpgt_epi32_mask(a.v, b.v), v, all(-1).v)};
  }
};
#else
struct Vec {
  static constexpr int64_t kPixels = 8, kPixelsTouched = 11;
  __m256i v;

  static Vec from(const void* bytes) {
    return {_mm256_loadu_si256(static_cast<const __m256i*>(bytes))};
  }
  void store(void* bytes) const { _mm256_storeu_si256(static_cast<__m256i*>(bytes), v); }
  static Vec all(int32_t word) { return {_mm256_set1_epi32(word)}; }
  static Vec each_lane(__m128i lane) { return {_mm256_broadcastsi128_si256(lane)}; }
  static Vec spread(const uint8_t* rgb) {
    const __m256i words = _mm256_setr_epi32(0, 1, 2, 0, 3, 4, 5, 0);
    return {_mm256_permutevar8x32_epi32(from(rgb).v, words)};
  }
  Vec pick(Vec bytes) const { return {_mm256_shuffle_epi8(v, bytes.v)}; }
  Vec dot(Vec pairs) const { return {_mm256_madd_epi16(v, pairs.v)}; }
  Vec operator+(Vec other) const { return {_mm256_add_epi32(v, other.v)}; }
  Vec operator|(Vec other) const { return {_mm256_or_si256(v, other.v)}; }
  Vec plus_one_where_above(Vec a, Vec b) const {
    return {_mm256_sub_epi32(v, _mm256_cmpgt_epi32(a.v, b.v))};
  }
};
#endif

// Read from 16 - n on, this is n words of zeros and then ones. Ones in a pick give zeros.
constexpr int32_t kDropAfter[32] = {0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,
                                    -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};

FM_INLINE void add_to(uint32_t* words, Vec more) { (Vec::from(words) + more).store(words); }

#endif

// Measured. With AVX2's sixteen registers, more rows spill.
template <bool kSum>
#ifdef __AVX512BW__
constexpr int kMostRows = kSum ? 8 : 1;
#else
constexpr int kMostRows = 3;
#endif

// Counts the foreground in columns [begin, end) of kRows rows, each `width` pixels long, and with
// kSum adds those pixels to `sums`. Several rows at once pay for one update of the sums.
template <int kRows, bool kBgr, bool kSum>
int64_t scan_rows(const uint8_t* top, int64_t row_stride, [[maybe_unused]] int64_t width,
                  int64_t begin, int64_t end, int32_t least_luma, ColumnSums sums) {
  int64_t count = 0, x = begin;
#ifdef __AVX2__
  constexpr int32_t kFirst = kBgr ? kLumaBlue : kLumaRed, kLast = kBgr ? kLumaRed : kLumaBlue;
  constexpr uintptr_t kPrefetchBytes = 6144 / kRows;  // measured; the hardware's reach is too short
  const Vec pick_first_two =
      Vec::each_lane(_mm_setr_epi8(0, -1, 1, -1, 3, -1, 4, -1, 6, -1, 7, -1, 9, -1, 10, -1));
  const Vec pick_last =
      Vec::each_lane(_mm_setr_epi8(2, -1, -1, -1, 5, -1, -1, -1, 8, -1, -1, -1, 11, -1, -1, -1));
  const Vec dark = Vec::all(least_luma - 1);
  Vec counts = Vec::all(0);

  // Later loads would leave the row.
  for (const int64_t stop = lesser(end, width - Vec::kPixelsTouched + 1); x < stop;
       x += Vec::kPixels) {
    const Vec drop = Vec::from(kDropAfter + 16 - lesser(end - x, Vec::kPixels));
    const Vec first_two_bytes = pick_first_two | drop, last_bytes = pick_last | drop;
    Vec first_two_sum = Vec::all(0), last_sum = Vec::all(0);
    const uint8_t* at = top + 3 * x;
    for (int row = 0; row < kRows; ++row) {
      const uint8_t* rgb = at + row * row_stride;
      _mm_prefetch(reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(rgb) + kPrefetchBytes),
                   _MM_HINT_T0);
      const Vec pixels = Vec::spread(rgb);
      const Vec first_two = pixels.pick(first_two_bytes), last = pixels.pick(last_bytes);
      const Vec luma =
          first_two.dot(Vec::all(kLumaGreen << 16 | kFirst)) + last.dot(Vec::all(kLast));
      counts = counts.plus_one_where_above(luma, dark);
      first_two_sum = first_two_sum + first_two;
      last_sum = last_sum + last;
    }
    if (kSum) {
      add_to(sums.first_two + x, first_two_sum);
      add_to(sums.last + x, last_sum);
    }
  }
  int32_t lanes[Vec::kPixels];
  counts.store(lanes);
  for (const int32_t lane : lanes) count += lane;
#endif

  for (int row = 0; row < kRows && x < end; ++row) {
    const uint8_t* __restrict rgb = top + row * row_stride;
    int32_t bright = 0;
    for (int64_t i = x; i < end; ++i) {
      const uint32_t first = rgb[3 * i], green = rgb[3 * i + 1], last = rgb[3 * i + 2];
      bright += is_foreground(kBgr ? last : first, green, kBgr ? first : last, least_luma);
      if (kSum) {
        sums.first_two[i] += green << 16 | first;
        sums.last[i] += last;
      }
    }
    count += bright;
  }
  return count;
}

}  // namespace
}  // namespace fastmargin
