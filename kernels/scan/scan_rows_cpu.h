// The scan's inner loop, over a few rows of packed pixels. Compilers vectorise three-byte pixels
// poorly on x86, so the vector steps are written out. Internal linkage gives each instruction set
// its own copy.
#pragma once

#include "common/rows_cpu.h"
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

// Rows of 8-bit pixels whose channels are adjacent.
struct Rows {
  const uint8_t* top;
  int64_t stride, width;
  bool padded;  // each pixel but the last is followed by a fourth byte, as in RGBA
  bool bgr;
};

#ifndef __AVX2__
constexpr bool kReadsPadded = false;  // the compiler needs a constant stride to vectorise
#else
constexpr bool kReadsPadded = true;

// For pixels of three bytes and then of four: the words that put four pixels in each 128-bit lane,
// and the bytes of a lane that hold the first two channels, and the last. -1 picks a zero.
constexpr int32_t kSpread[2][16] = {{0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 0, 9, 10, 11, 0},
                                    {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}};
constexpr int8_t kFirstTwo[2][16] = {{0, -1, 1, -1, 3, -1, 4, -1, 6, -1, 7, -1, 9, -1, 10, -1},
                                     {0, -1, 1, -1, 4, -1, 5, -1, 8, -1, 9, -1, 12, -1, 13, -1}};
constexpr int8_t kLast[2][16] = {{2, -1, -1, -1, 5, -1, -1, -1, 8, -1, -1, -1, 11, -1, -1, -1},
                                 {2, -1, -1, -1, 6, -1, -1, -1, 10, -1, -1, -1, 14, -1, -1, -1}};

FM_INLINE __m128i lane_of(const void* bytes) {
  return _mm_loadu_si128(static_cast<const __m128i*>(bytes));
}

// A pixel to each 32-bit word, four to each 128-bit lane.
#ifdef __AVX512BW__
struct Vec {
  static constexpr int64_t kPixels = 16, kPixelsTouched = 22;
  __m512i v;

  // The all-ones masks avoid a false "uninitialized" warning from GCC 12's headers. Masked loads
  // serve only for the last pixels: on AMD processors they do not train the hardware prefetcher.
  static Vec from(const void* bytes) { return {_mm512_loadu_si512(bytes)}; }
  static Vec first(const void* bytes, int64_t count) {
    return {_mm512_maskz_loadu_epi8((uint64_t{1} << count) - 1, bytes)};
  }
  void store(void* bytes) const { _mm512_storeu_si512(bytes, v); }
  static Vec all(int32_t word) { return {_mm512_set1_epi32(word)}; }
  static Vec each_lane(__m128i lane) { return {_mm512_maskz_broadcast_i32x4(0xffff, lane)}; }
  Vec spread(Vec words) const { return {_mm512_maskz_permutexvar_epi32(0xffff, words.v, v)}; }
  Vec pick(Vec bytes) const { return {_mm512_shuffle_epi8(v, bytes.v)}; }
  Vec dot(Vec pairs) const { return {_mm512_madd_epi16(v, pairs.v)}; }
  Vec operator+(Vec other) const { return {_mm512_add_epi32(v, other.v)}; }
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
  Vec spread(Vec words) const { return {_mm256_permutevar8x32_epi32(v, words.v)}; }
  Vec pick(Vec bytes) const { return {_mm256_shuffle_epi8(v, bytes.v)}; }
  Vec dot(Vec pairs) const { return {_mm256_madd_epi16(v, pairs.v)}; }
  Vec operator+(Vec other) const { return {_mm256_add_epi32(v, other.v)}; }
  Vec plus_one_where_above(Vec a, Vec b) const {
    return {_mm256_sub_epi32(v, _mm256_cmpgt_epi32(a.v, b.v))};
  }
};
#endif

FM_INLINE void add_to(uint32_t* words, Vec more) { (Vec::from(words) + more).store(words); }

#endif

// Measured. With AVX2's sixteen registers, more rows spill.
template <bool kSum>
#ifdef __AVX512BW__
constexpr int kMostRows = kSum ? 8 : 1;
#else
constexpr int kMostRows = 3;
#endif

// Counts the foreground in columns [begin, end) of kRows rows, and with kSum adds those pixels to
// `sums`. Several rows at once pay for one update of the sums.
template <int kRows, bool kSum>
int64_t scan_rows(const Rows rows, int64_t begin, int64_t end, int32_t least_luma,
                  ColumnSums sums) {
  const int64_t pixel_bytes = 3 + (kReadsPadded && rows.padded);
  const int32_t first_luma = rows.bgr ? kLumaBlue : kLumaRed;
  const int32_t last_luma = rows.bgr ? kLumaRed : kLumaBlue;
  int64_t count = 0, x = begin;
#ifdef __AVX2__
  const Vec words = Vec::from(kSpread[rows.padded]);
  const Vec pick_first_two = Vec::each_lane(lane_of(kFirstTwo[rows.padded]));
  const Vec pick_last = Vec::each_lane(lane_of(kLast[rows.padded]));
  const Vec first_two_weights = Vec::all(kLumaGreen << 16 | first_luma);
  const Vec last_weight = Vec::all(last_luma);
  const Vec dark = Vec::all(least_luma - 1);
  Vec counts = Vec::all(0);

  const auto step = [&](auto read) {
    Vec first_two_sum = Vec::all(0), last_sum = Vec::all(0);
    for (int row = 0; row < kRows; ++row) {
      const uint8_t* rgb = rows.top + pixel_bytes * x + row * rows.stride;
      prefetch(rgb, kPrefetchBytes / kRows);
      const Vec pixels = read(rgb).spread(words);
      const Vec first_two = pixels.pick(pick_first_two), last = pixels.pick(pick_last);
      const Vec luma = first_two.dot(first_two_weights) + last.dot(last_weight);
      counts = counts.plus_one_where_above(luma, dark);
      first_two_sum = first_two_sum + first_two;
      last_sum = last_sum + last;
    }
    if (kSum) {
      add_to(sums.first_two + x, first_two_sum);
      add_to(sums.last + x, last_sum);
    }
    x += Vec::kPixels;
  };
  // Whole vectors, as far as their loads stay in the row.
  const int64_t last_whole = lesser(end - Vec::kPixels, rows.width - Vec::kPixelsTouched);
  while (x <= last_whole) step([](const uint8_t* rgb) { return Vec::from(rgb); });
#ifdef __AVX512BW__
  while (x < end) {
    const int64_t bytes = pixel_bytes * (lesser(end - x, Vec::kPixels) - 1) + 3;
    step([bytes](const uint8_t* rgb) { return Vec::first(rgb, bytes); });
  }
#endif
  int32_t lanes[Vec::kPixels];
  counts.store(lanes);
  for (const int32_t lane : lanes) count += lane;
#endif

  for (int row = 0; row < kRows && x < end; ++row) {
    const uint8_t* __restrict rgb = rows.top + row * rows.stride;
    int32_t bright = 0;
    for (int64_t i = x; i < end; ++i) {
      const uint8_t* pixel = rgb + pixel_bytes * i;
      const int32_t first = pixel[0], green = pixel[1], last = pixel[2];
      bright += first_luma * first + kLumaGreen * green + last_luma * last >= least_luma;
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
