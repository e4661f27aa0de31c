// The component tree of one tile, by a threshold sweep that stays in the cache and seldom branches.
//
// Pixels are sorted by level. Each joins the component of a neighbour that came before it, or
// starts one if there is none. Only at saddles, which touch several groups, can components merge.
// Components are sets in a union-find over the tile's peaks, which are far fewer than its pixels.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "mser/mser_math.h"

namespace fastmargin::mser {
namespace {

constexpr int kTileSide = 256;  // so that a pixel's place in its tile fits 16 bits
constexpr int kTilePixels = kTileSide * kTileSide;

enum Side { kTop, kBottom, kLeft, kRight, kSides };

struct Tile {
  Position origin;
  int height, width;
  std::array<bool, kSides> is_seam;

  std::vector<Node> nodes;                         // the root first
  std::array<std::vector<uint16_t>, kSides> rims;  // along each seam, the pixels' own nodes
};

// What a pixel does, by the set of neighbours that come before it.
struct Moves {
  struct Move {
    int16_t steps[4];  // to a pixel in each group, then zeros
  };
  Move moves[256] = {};
  int16_t first_step[256] = {};
  uint8_t is_saddle[256] = {};

  constexpr Moves() {
    for (unsigned set = 0; set < 256; ++set) {
      int groups = 0;
      for (int k = 0; k < 8; ++k) {
        if (!(one_of_each_group(set) >> k & 1)) continue;
        moves[set].steps[groups++] =
            static_cast<int16_t>(neighbour_dy(k) * kTileSide + neighbour_dx(k));
      }
      first_step[set] = moves[set].steps[0];
      is_saddle[set] = groups > 1;
    }
  }
};

constexpr Moves kMoves;

class TileSweep {
 public:
  void run(const Gray& gray, uint32_t least_area, Tile& tile) {
    read(gray, tile);
    sort_pixels(tile);
    sort_rims(tile);
    start(tile);

    // The lowest level needs no sweep: it completes the root.
    int lowest = 0;
    while (starts_[lowest + 1] == 0) ++lowest;
    const auto seed_at = [&, first = gray.index_of(tile.origin)](uint32_t pixel) {
      return static_cast<uint32_t>(first + pixel / kTileSide * gray.width + pixel % kTileSide);
    };
    for (int level = kLevels - 1; level > lowest; --level) {
      if (starts_[level] == starts_[level + 1]) continue;
      grow(level);
      merge();
      for_rim(level, [&](const RimPixel&, uint32_t set) { weights_[set] += kRimWeight; });
      record(level, std::min(least_area, kRimWeight), seed_at);
      for_rim(level, [&](const RimPixel& at, uint32_t set) {
        tile.rims[at.side][at.offset] = latest_[set];
      });
    }
    nodes_[0] = {kNone, static_cast<uint32_t>(tile.height * tile.width),
                 seed_at(sorted_[0] & 0xffff), lowest};
    tile.nodes.assign(nodes_, nodes_ + node_count_);
  }

 private:
  static constexpr int kPitch = kTileSide + 64;
  static constexpr int kMaxPeaks = kTilePixels / 4;  // no two touch
  // A weight is an area plus this for each pixel on a seam, beyond which the component may go on.
  static constexpr uint32_t kRimWeight = 2 * kTilePixels;

  struct RimPixel {
    uint16_t pixel;
    uint8_t side, offset;
  };

  uint8_t* row(int y) { return levels_ + (y + 1) * kPitch + 64; }

  // Zeros frame the tile. They come before no pixel above the lowest level.
  void read(const Gray& gray, const Tile& tile) {
    std::fill_n(row(-1) - 1, tile.width + 2, 0);
    std::fill_n(row(tile.height) - 1, tile.width + 2, 0);
    for (int y = 0; y < tile.height; ++y) {
      gray.read_row({tile.origin.image, tile.origin.y + y, tile.origin.x}, tile.width, gray.flip,
                    row(y));
      row(y)[-1] = row(y)[tile.width] = 0;
    }
  }

  static void find_earlier(const uint8_t* levels, int width, uint8_t* __restrict sets) {
    for (int x = 0; x < width; ++x) {
      uint8_t set = 0;
      const auto add = [&](int k) {
        const uint8_t other = levels[x + neighbour_dy(k) * kPitch + neighbour_dx(k)];
        set |= comes_before(k, other, levels[x]) ? 1 << k : 0;
      };
      add(0), add(1), add(2), add(3), add(4), add(5), add(6), add(7);
      sets[x] = set;
    }
  }

  void sort_pixels(const Tile& tile) {
    const int height = tile.height, width = tile.width;
    uint32_t next[kLevels] = {};
    for (int y = 0; y < height; ++y) {
      const uint8_t* levels = row(y);
      for (int x = 0; x < width; ++x) ++next[levels[x]];
    }
    starts_[0] = 0;
    std::partial_sum(next, next + kLevels, starts_ + 1);
    std::copy_n(starts_, kLevels, next);
    for (int y = 0; y < height; ++y) {
      const uint8_t* levels = row(y);
      uint8_t sets[kTileSide];
      find_earlier(levels, width, sets);
      for (int x = 0; x < width; ++x)
        sorted_[next[levels[x]]++] = sets[x] << 16 | (y * kTileSide + x);
    }
  }

  void sort_rims(Tile& tile) {
    const auto for_each = [&](auto visit) {
      for (int side = 0; side < kSides; ++side) {
        for (int i = 0; i < static_cast<int>(tile.rims[side].size()); ++i) {
          const int y = side == kTop ? 0 : side == kBottom ? tile.height - 1 : i;
          const int x = side == kLeft ? 0 : side == kRight ? tile.width - 1 : i;
          visit(row(y)[x], RimPixel{static_cast<uint16_t>(y * kTileSide + x),
                                    static_cast<uint8_t>(side), static_cast<uint8_t>(i)});
        }
      }
    };
    for (int side = 0; side < kSides; ++side) {
      if (tile.is_seam[side]) tile.rims[side].resize(side < kLeft ? tile.width : tile.height);
    }
    std::fill_n(rim_starts_, kLevels + 1, 0);
    for_each([&](int level, RimPixel) { ++rim_starts_[level]; });
    std::partial_sum(rim_starts_, rim_starts_ + kLevels + 1, rim_starts_);
    for_each([&](int level, RimPixel at) { rim_[--rim_starts_[level]] = at; });
  }

  void start(const Tile& tile) {
    const int peaks = (tile.height + 1) / 2 * ((tile.width + 1) / 2);
    std::iota(links_, links_ + peaks, uint16_t{0});
    std::fill_n(weights_, peaks, 0);
    std::fill_n(grown_at_, peaks, 0);
    std::fill_n(latest_, peaks, 0);
    peak_count_ = 0;
    node_count_ = 1;
    nodes_[0].level = -1;
  }

  // Nearly every path is at most two links long, and those take no branch.
  FM_INLINE uint32_t root_of(uint32_t set) {
    uint32_t root = links_[links_[set]];
    if (links_[root] != root) {
      do root = links_[root];
      while (links_[root] != root);
      links_[links_[set]] = static_cast<uint16_t>(root);
      links_[set] = static_cast<uint16_t>(root);
    }
    return root;
  }

  // Lists here and below are always written to, and grow only if the entry counts.
  void grow(int level) {
    uint32_t peaks = peak_count_;
    uint32_t *grown = grown_, *saddles = saddles_;
    for (const uint32_t *at = sorted_ + starts_[level], *end = sorted_ + starts_[level + 1];
         at != end; ++at) {
      const uint32_t entry = *at, pixel = entry & 0xffff, earlier = entry >> 16;
      sets_[pixel] = static_cast<uint16_t>(peaks);
      peaks += earlier == 0;
      const uint32_t set = root_of(sets_[pixel + kMoves.first_step[earlier]]);
      sets_[pixel] = static_cast<uint16_t>(set);
      ++weights_[set];
      *grown = set << 16 | pixel;
      grown += grown_at_[set] != level;
      grown_at_[set] = static_cast<uint16_t>(level);
      *saddles = entry;
      saddles += kMoves.is_saddle[earlier];
    }
    peak_count_ = peaks;
    grown_count_ = grown - grown_;
    saddle_count_ = saddles - saddles_;
  }

  void merge() {
    uint32_t* pairs = pairs_;
    for (ptrdiff_t i = 0; i < saddle_count_; ++i) {
      const uint32_t pixel = saddles_[i] & 0xffff, own = sets_[pixel];
      const int16_t* steps = kMoves.moves[saddles_[i] >> 16].steps;
      const auto meet = [&](int group) {
        const uint32_t other = links_[links_[sets_[pixel + steps[group]]]];
        *pairs = own << 16 | other;
        pairs += own != other;
      };
      meet(1);
      if (steps[2]) meet(2), meet(3);
    }
    uint16_t* absorbed = absorbed_;
    for (const uint32_t* pair = pairs_; pair != pairs; ++pair) {
      const uint32_t a = root_of(*pair >> 16), b = root_of(*pair & 0xffff);
      const uint32_t weight_a = weights_[a], weight_b = weights_[b];
      const uint32_t larger = weight_a < weight_b ? b : a, smaller = a ^ b ^ larger;
      links_[smaller] = static_cast<uint16_t>(larger);
      weights_[larger] = weight_a + (a != b) * weight_b;
      *absorbed = static_cast<uint16_t>(smaller);
      absorbed += (a != b) & (latest_[smaller] != 0);
    }
    absorbed_count_ = absorbed - absorbed_;
  }

  // Gives a node to each component that grew and is heavy enough. A node's parent is the root until
  // a later level says otherwise.
  template <class SeedAt>
  void record(int level, uint32_t least_weight, const SeedAt& seed_at) {
    uint32_t* heavy = grown_;
    for (ptrdiff_t i = 0; i < grown_count_; ++i) {
      const uint32_t set = root_of(grown_[i] >> 16);
      *heavy = set << 16 | (grown_[i] & 0xffff);
      heavy += weights_[set] >= least_weight;
    }
    uint32_t* first = grown_;
    for (const uint32_t* at = grown_; at != heavy; ++at) {
      const uint32_t entry = *at;
      *first = entry;
      first += grown_at_[entry >> 16] != kLevels + level;
      grown_at_[entry >> 16] = static_cast<uint16_t>(kLevels + level);
    }
    uint32_t count = node_count_;
    for (const uint32_t* at = grown_; at != first; ++at) {
      const uint32_t set = *at >> 16;
      nodes_[latest_[set]].parent = count;
      latest_[set] = static_cast<uint16_t>(count);
      nodes_[count++] = {0, weights_[set] % kRimWeight, seed_at(*at & 0xffff), level};
    }
    node_count_ = count;
    for (ptrdiff_t i = 0; i < absorbed_count_; ++i) {
      nodes_[latest_[absorbed_[i]]].parent = latest_[root_of(absorbed_[i])];
    }
  }

  template <class Visit>
  void for_rim(int level, const Visit& visit) {
    for (int i = rim_starts_[level]; i < rim_starts_[level + 1]; ++i) {
      visit(rim_[i], root_of(sets_[rim_[i].pixel]));
    }
  }

  alignas(64) uint8_t levels_[(kTileSide + 2) * kPitch + 64];
  uint32_t sorted_[kTilePixels];  // earlier neighbours << 16 | pixel, by rising level
  uint32_t starts_[kLevels + 1];
  RimPixel rim_[kSides * kTileSide];
  int rim_starts_[kLevels + 1];
  uint16_t sets_[kTilePixels];  // of each pixel swept so far

  // By set.
  uint16_t links_[kMaxPeaks];
  uint32_t weights_[kMaxPeaks];
  uint16_t grown_at_[kMaxPeaks];  // the last level that it grew at; plus kLevels once recorded
  uint16_t latest_[kMaxPeaks];    // its last node, or 0
  uint32_t peak_count_;

  // Of the level in hand.
  uint32_t grown_[kMaxPeaks + 1];  // set << 16 | its first pixel, in reading order
  uint32_t saddles_[kTilePixels];
  uint32_t pairs_[3 * kTilePixels];
  uint16_t absorbed_[kMaxPeaks];
  ptrdiff_t grown_count_, saddle_count_, absorbed_count_;

  Node nodes_[kTilePixels];
  uint32_t node_count_;
};

}  // namespace
}  // namespace fastmargin::mser
