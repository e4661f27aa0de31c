// Finds a region's pixels again from its seed, 64 columns at a time, as the bits of a word.
#pragma once

#include <algorithm>
#include <vector>

#include "mser/mser_math.h"

#ifdef __AVX512BW__
#include <immintrin.h>
#endif

namespace fastmargin::mser {
namespace {

// For each byte of a word: its set bits' count | their places' sum << 16 | their squares' << 32.
struct PlaceSums {
  uint64_t of[8][256] = {};

  constexpr PlaceSums() {
    for (uint64_t place = 0; place < 64; ++place) {
      for (int byte = 0; byte < 256; ++byte) {
        if (byte >> place % 8 & 1) of[place / 8][byte] += 1 | place << 16 | place * place << 32;
      }
    }
  }

  uint64_t operator()(uint64_t bits) const {
    uint64_t sums = 0;
    for (int i = 0; i < 8; ++i) sums += of[i][bits >> 8 * i & 0xff];
    return sums;
  }
};

constexpr PlaceSums kPlaceSums;

// The runs of set bits in `open` that hold a bit of `seeds`.
inline uint64_t runs_through(uint64_t open, uint64_t seeds) {
  seeds &= open;
  uint64_t runs = seeds | (((open + seeds) ^ open) & open);  // the carry fills upwards
  for (int shift = 1; shift < 64; shift *= 2) {
    runs |= runs >> shift & open;
    open &= open >> shift;
  }
  return runs;
}

class Flood {
 public:
  explicit Flood(const Gray& gray) : gray_(gray) {}

  // Sets the node's pixels in `mask`, unless that is null, and touches no others.
  Moments run(const Node& node, uint8_t* mask) {
    const Position seed = gray_.position_of(node.seed);
    // No pixel is as far from the seed as the area. Words are laid so that most regions fit one.
    const int64_t top = std::max<int64_t>(seed.y - node.area, 0);
    const int64_t bottom = std::min(seed.y + node.area + 1, gray_.height);
    const int64_t home =
        std::clamp<int64_t>(seed.x - 32, 0, std::max<int64_t>(gray_.width - 64, 0));
    const int64_t left = home - 64 * ceil_div(std::min<int64_t>(home, node.area), 64);
    const int64_t right = std::min(seed.x + node.area + 1, gray_.width);
    seen_.resize(std::max<size_t>(seen_.size(), (bottom - top) * ceil_div(right - left, 64)));

    Moments moments;
    pending_.push_back({seed.y, home, 1, uint64_t{1} << (seed.x - home)});
    while (!pending_.empty()) {
      auto [y, x, step, touched] = pending_.back();
      pending_.pop_back();
      if (x < left || x >= right) continue;
      uint64_t* column = seen_.data() + (x - left) / 64 * (bottom - top);
      const int64_t start = y;
      // `behind` is what the last row may still have open.
      for (uint64_t behind = ~uint64_t{0}; y >= top && y < bottom; y += step) {
        const uint64_t open = at_least(node.level, {seed.image, y, x}) & ~column[y - top];
        if (!(open & touched)) break;
        const uint64_t found = runs_through(open, touched);
        column[y - top] |= found;
        const uint64_t sums = kPlaceSums(found);
        moments.add(y - seed.y, x - seed.x, sums & 0xffff, sums >> 16 & 0xffff, sums >> 32);
        if (mask) paint(mask + gray_.index_of({seed.image, y, 0}), x, found);

        touched = found | found << 1 | found >> 1;
        if (touched & behind) pending_.push_back({y - step, x, -step, touched});
        behind = open & ~found;
        if (found & 1) cross(y, x - 64, uint64_t{1} << 63);
        if (found >> 63) cross(y, x + 64, 1);
      }
      if (y != start)
        dirty_.push_back({column + std::min(start, y - step) - top, (y - start) * step});
    }
    for (const auto& [words, count] : dirty_) std::fill_n(words, count, 0);
    dirty_.clear();
    return moments;
  }

 private:
  // Bits of the word at (y, x) that touch the region, and the way to go on from there.
  struct Front {
    int64_t y, x, step;
    uint64_t touched;
  };

  void cross(int64_t y, int64_t x, uint64_t bit) {
    pending_.insert(pending_.end(), {{y - 1, x, -1, bit}, {y, x, 1, bit}, {y + 1, x, 1, bit}});
  }

  FM_INLINE uint64_t at_least(int level, Position at) const {
    uint64_t bits = 0;
    if (gray_.column_stride != 1 || at.x < 0 || at.x + 64 > gray_.width) {
      const uint8_t* row = gray_.address({at.image, at.y, 0});
      for (int64_t x = std::max<int64_t>(at.x, 0); x < std::min(at.x + 64, gray_.width); ++x) {
        bits |= uint64_t{(row[x * gray_.column_stride] ^ gray_.flip) >= level} << (x - at.x);
      }
      return bits;
    }
    const uint8_t* samples = gray_.address(at);
#ifdef __AVX512BW__
    const __m512i levels = _mm512_xor_si512(_mm512_loadu_si512(samples),
                                            _mm512_set1_epi8(static_cast<char>(gray_.flip)));
    bits = _mm512_cmpge_epu8_mask(levels, _mm512_set1_epi8(static_cast<char>(level)));
#else
    uint8_t flags[64];
    for (int i = 0; i < 64; ++i)
      flags[i] = static_cast<uint8_t>(samples[i] ^ gray_.flip) >= static_cast<uint8_t>(level);
    // The product gathers a little-endian word's eight flags into its top byte.
    for (int i = 0; i < 64; i += 8)
      bits |= load<uint64_t>(flags + i) * 0x0102040810204080 >> 56 << i;
#endif
    return bits;
  }

  static void paint(uint8_t* row, int64_t x, uint64_t bits) {
    if (x < 0) bits >>= -x, x = 0;
#ifdef __AVX512BW__
    _mm512_mask_storeu_epi8(row + x, bits, _mm512_set1_epi8(1));
#else
    while (bits) {
      const uint64_t lowest = bits & (0 - bits), rest = bits & (bits + lowest);
      std::fill_n(row + x + (kPlaceSums(lowest) >> 16 & 0xffff), kPlaceSums(bits ^ rest) & 0xffff,
                  1);
      bits = rest;
    }
#endif
  }

  const Gray gray_;
  std::vector<uint64_t> seen_;  // by word column and row; all zero between floods
  std::vector<std::pair<uint64_t*, int64_t>> dirty_;
  std::vector<Front> pending_;
};

}  // namespace
}  // namespace fastmargin::mser
