#include <algorithm>
#include <mutex>
#include <vector>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "common/dispatch.h"
#include "common/rows_cpu.h"
#include "common/thread_pool.h"
#include "scan/scan_math.h"

namespace fastmargin {
namespace {

constexpr int64_t kTileWidth = 4096;  // px: a row and its column sums stay in the L1 cache
constexpr int64_t kMaxRun = 257;      // rows whose column sums fit 16 bits

// Compilers vectorise three-byte pixels poorly on x86, so the wide steps are written out: spread
// four pixels over each 128-bit lane, widen them to pairs (R, G) and (B, 0), and multiply-add.
#ifdef __AVX2__
FM_INLINE __m128i pick_first_two() {
  return _mm_setr_epi8(0, -1, 1, -1, 3, -1, 4, -1, 6, -1, 7, -1, 9, -1, 10, -1);
}
FM_INLINE __m128i pick_last() {
  return _mm_setr_epi8(2, -1, -1, -1, 5, -1, -1, -1, 8, -1, -1, -1, 11, -1, -1, -1);
}

// Never faults, wherever it points.
FM_INLINE void prefetch(const uint8_t* from, int64_t ahead) {
  _mm_prefetch(reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(from) + ahead),
               _MM_HINT_T1);
}
#endif

// The caller will next read the bytes that lie `ahead` of these.
template <bool kBgr>
FM_INLINE int32_t count_foreground(const uint8_t* rgb, int64_t pixels, int32_t least_luma,
                                   [[maybe_unused]] int64_t ahead) {
  [[maybe_unused]] constexpr int32_t kFirst = kBgr ? kLumaBlue : kLumaRed;
  [[maybe_unused]] constexpr int32_t kLast = kBgr ? kLumaRed : kLumaBlue;
  int32_t count = 0;
  int64_t x = 0;
#if defined(__AVX512BW__)
  // The masked forms avoid a false "uninitialized" warning from GCC 12's headers.
  const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 0, 9, 10, 11, 0);
  const __m512i first_two = _mm512_maskz_broadcast_i32x4(0xffff, pick_first_two());
  const __m512i last = _mm512_maskz_broadcast_i32x4(0xffff, pick_last());
  const auto count_16 = [&](__m512i packed) {
    const __m512i bytes = _mm512_maskz_permutexvar_epi32(0xffff, lanes, packed);
    const __m512i luma = _mm512_add_epi32(
        _mm512_madd_epi16(_mm512_shuffle_epi8(bytes, first_two),
                          _mm512_set1_epi32(kLumaGreen << 16 | kFirst)),
        _mm512_madd_epi16(_mm512_shuffle_epi8(bytes, last), _mm512_set1_epi32(kLast)));
    return _mm_popcnt_u32(_mm512_cmpge_epi32_mask(luma, _mm512_set1_epi32(least_luma)));
  };
  // Masked loads only at the end: on AMD processors they do not train the hardware prefetcher.
  for (; 3 * x + 64 <= 3 * pixels; x += 16) {
    prefetch(rgb + 3 * x, ahead);
    count += count_16(_mm512_loadu_si512(rgb + 3 * x));
  }
  for (; x < pixels; x += 16) {
    prefetch(rgb + 3 * x, ahead);
    const uint64_t mask = (uint64_t{1} << (3 * lesser<int64_t>(16, pixels - x))) - 1;
    count += count_16(_mm512_maskz_loadu_epi8(mask, rgb + 3 * x));
  }
#elif defined(__AVX2__)
  const __m256i first_two = _mm256_broadcastsi128_si256(pick_first_two());
  const __m256i last = _mm256_broadcastsi128_si256(pick_last());
  for (; x + 8 <= pixels; x += 8) {
    prefetch(rgb + 3 * x, ahead);
    const __m256i bytes = _mm256_setr_m128i(load<__m128i>(rgb + 3 * x),
                                            _mm_srli_si128(load<__m128i>(rgb + 3 * x + 8), 4));
    const __m256i luma = _mm256_add_epi32(
        _mm256_madd_epi16(_mm256_shuffle_epi8(bytes, first_two),
                          _mm256_set1_epi32(kLumaGreen << 16 | kFirst)),
        _mm256_madd_epi16(_mm256_shuffle_epi8(bytes, last), _mm256_set1_epi32(kLast)));
    const __m256i bright = _mm256_cmpgt_epi32(luma, _mm256_set1_epi32(least_luma - 1));
    count += _mm_popcnt_u32(_mm256_movemask_ps(_mm256_castsi256_ps(bright)));
  }
#endif
  for (; x < pixels; ++x) {
    count += is_foreground(rgb[3 * x + (kBgr ? 2 : 0)], rgb[3 * x + 1], rgb[3 * x + (kBgr ? 0 : 2)],
                           least_luma);
  }
  return count;
}

FM_INLINE void add_bytes(const uint8_t* __restrict bytes, int64_t count,
                         uint16_t* __restrict sums) {
  for (int64_t i = 0; i < count; ++i) sums[i] = static_cast<uint16_t>(sums[i] + bytes[i]);
}

// The parts of a partition that meet [begin, end), with their edges clipped and relative to begin.
struct Cuts {
  int64_t first;
  std::vector<int64_t> edges;

  Cuts(const Partition& partition, int64_t begin, int64_t end) : first(partition.part_of(begin)) {
    const int64_t last = partition.part_of(end - 1);
    edges.reserve(last - first + 2);
    edges.push_back(0);
    for (int64_t part = first + 1; part <= last; ++part)
      edges.push_back(partition.edge(part) - begin);
    edges.push_back(end - begin);
  }
  int64_t size() const { return static_cast<int64_t>(edges.size()) - 1; }
};

// A range of the window's columns that starts and ends on the edges of overview pixels.
struct Stripe {
  int64_t left;  // in the window
  Cuts cells, bins;
};

template <bool kBgr>
void add_to_overview(const uint16_t* columns, const Cuts& bins, int64_t* sums) {
  for (int64_t bin = 0; bin < bins.size(); ++bin, sums += 3) {
    int64_t red = 0, green = 0, blue = 0;
    for (int64_t x = bins.edges[bin]; x < bins.edges[bin + 1]; ++x) {
      red += columns[3 * x + (kBgr ? 2 : 0)];
      green += columns[3 * x + 1];
      blue += columns[3 * x + (kBgr ? 0 : 2)];
    }
    sums[0] += red;
    sums[1] += green;
    sums[2] += blue;
  }
}

// A tile is one stripe of one overview row, so it alone writes its sums. Cells are shared.
template <bool kBgr>
void scan_tile(const ScanOp& op, const Stripe& stripe, int64_t bin_row, std::mutex& shared) {
  const int64_t width = stripe.cells.edges.back();
  const int64_t bottom = std::min(op.top + op.window.height, op.bin_rows.edge(bin_row + 1));
  RowReader reader(op.window, width);
  const int64_t ahead = op.window.packed() ? op.window.row_stride : 0;
  std::vector<int64_t> counts;
  std::vector<uint16_t> columns;

  for (int64_t y = std::max(op.top, op.bin_rows.edge(bin_row)); y < bottom;) {
    const int64_t cell_row = op.cell_rows.part_of(y);
    const int64_t end = std::min({bottom, op.cell_rows.edge(cell_row + 1), y + kMaxRun});
    counts.assign(stripe.cells.size(), 0);
    if (op.sums) columns.assign(3 * width, 0);
    for (; y < end; ++y) {
      const uint8_t* row = reader.read(y - op.top, stripe.left, width);
      for (int64_t cell = 0; cell < stripe.cells.size(); ++cell) {
        const int64_t x = stripe.cells.edges[cell], pixels = stripe.cells.edges[cell + 1] - x;
        counts[cell] += count_foreground<kBgr>(row + 3 * x, pixels, op.least_luma, ahead);
      }
      if (op.sums) add_bytes(row, 3 * width, columns.data());
    }
    if (op.sums)
      add_to_overview<kBgr>(columns.data(), stripe.bins, op.sums_at(bin_row, stripe.bins.first));

    const std::lock_guard lock(shared);
    int64_t* totals = op.count_at(cell_row, stripe.cells.first);
    for (int64_t cell = 0; cell < stripe.cells.size(); ++cell) totals[cell] += counts[cell];
    if (op.peak) *op.peak = std::max<int64_t>(*op.peak, reader.peak());
  }
}

std::vector<Stripe> cut_stripes(const ScanOp& op) {
  const Cuts bins(op.bin_cols, op.left, op.left + op.window.width);
  const Partition groups{bins.size(), std::min(bins.size(), ceil_div(op.window.width, kTileWidth))};
  std::vector<Stripe> stripes;
  for (int64_t group = 0; group < groups.parts; ++group) {
    const int64_t begin = op.left + bins.edges[groups.edge(group)];
    const int64_t end = op.left + bins.edges[groups.edge(group + 1)];
    stripes.push_back({begin - op.left, {op.cell_cols, begin, end}, {op.bin_cols, begin, end}});
  }
  return stripes;
}

}  // namespace

template <>
void run_cpu<FASTMARGIN_TARGET>(const ScanOp& given, int threads) {
  // OpenCV's order is as common as RGB, and is read as it lies rather than reordered.
  ScanOp op = given;
  const bool bgr = !op.window.wide && op.window.pixel_stride == 3 && op.window.channel_stride == -1;
  if (bgr) {
    op.window.data -= 2;
    op.window.channel_stride = 1;
  }
  const auto scan_one = bgr ? scan_tile<true> : scan_tile<false>;

  const std::vector<Stripe> stripes = cut_stripes(op);
  const auto across = static_cast<int64_t>(stripes.size());
  const int64_t first = op.bin_rows.part_of(op.top);
  const int64_t down = op.bin_rows.part_of(op.top + op.window.height - 1) - first + 1;
  std::mutex shared;
  parallel_for(
      down * across, threads_for(3 * op.window.height * op.window.width, threads),
      [&](int64_t tile) { scan_one(op, stripes[tile % across], first + tile / across, shared); });
}

}  // namespace fastmargin
