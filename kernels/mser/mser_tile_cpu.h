// The component tree of one tile, by a threshold sweep that stays in the cache and seldom branches.
//
// Pixels are sorted by level. Each joins the component of a neighbour that came before it, or
// starts one if there is none. Only at saddles, which touch several groups, can components merge.
// Components are sets in a union-find over the tile's peaks, which are far fewer than its pixels.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <type_traits>
#include <utility>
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
  int16_t steps[4][256] = {};  // to a pixel in each group, then zeros
  uint8_t is_saddle[256] = {};

  constexpr Moves() {
    for (unsigned set = 0; set < 256; ++set) {
      int groups = 0;
      for (int k = 0; k < 8; ++k) {
        if (!(one_of_each_group(set) >> k & 1)) continue;
        steps[groups++][set] = static_cast<int16_t>(neighbour_dy(k) * kTileSide + neighbour_dx(k));
      }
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
  static constexpr int kSets = kTilePixels / 4;  // one for each 2 x 2 block: no two peaks touch
  static constexpr int kBands = 4;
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

  // Gives each pixel its entry, and the set that it will start if it is a peak.
  void describe_row(int y, int width, uint32_t* __restrict entries) {
    const uint8_t* levels = row(y);
    const int padded = (width + 63) / 64 * 64;  // whole vectors; the surplus is never used
    uint8_t earlier[kTileSide];
    for (int x = 0; x < padded; ++x) {
      uint8_t set = 0;
      const auto add = [&](int k) {
        const uint8_t other = levels[x + neighbour_dy(k) * kPitch + neighbour_dx(k)];
        set |= comes_before(k, other, levels[x]) ? 1 << k : 0;
      };
      add(0), add(1), add(2), add(3), add(4), add(5), add(6), add(7);
      earlier[x] = set;
    }
    for (int x = 0; x < padded; ++x) {
      sets_[y * kTileSide + x] = static_cast<uint16_t>(y / 2 * (kTileSide / 2) + x / 2);
      entries[x] = uint32_t{levels[x]} << 24 | earlier[x] << 16 | (y * kTileSide + x);
    }
  }

  // Neighbours often share a level, so that each count would wait for the last. Bands of rows with
  // counters of their own are therefore taken in step.
  void sort_pixels(const Tile& tile) {
    const int width = tile.width, rows = (tile.height + kBands - 1) / kBands;
    const auto in_step = [&](auto start_row, auto visit) {
      for (int y = 0; y < rows; ++y) {
        const int bands = (tile.height - y + rows - 1) / rows;
        for (int band = 0; band < bands; ++band) start_row(band, band * rows + y);
        const auto walk = [&](auto count) {
          for (int x = 0; x < width; ++x) {
            for (int band = 0; band < count; ++band) visit(band, band * rows + y, x);
          }
        };
        bands == kBands ? walk(std::integral_constant<int, kBands>{}) : walk(bands);
      }
    };
    uint32_t next[kBands][kLevels] = {};
    in_step([](int, int) {}, [&](int band, int y, int x) { ++next[band][row(y)[x]]; });
    uint32_t total = 0;
    for (int level = 0; level < kLevels; ++level) {
      starts_[level] = total;
      for (auto& band : next) total += std::exchange(band[level], total);
    }
    starts_[kLevels] = total;
    uint32_t entries[kBands][kTileSide];
    in_step([&](int band, int y) { describe_row(y, width, entries[band]); },
            [&](int band, int, int x) {
              const uint32_t entry = entries[band][x];
              sorted_[next[band][entry >> 24]++] = entry;
            });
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
    const int sets = (tile.height + 1) / 2 * (kTileSide / 2);
    std::iota(links_, links_ + sets, uint16_t{0});
    std::fill_n(weights_, sets, 0);
    std::fill_n(grown_at_, sets, 0);
    std::fill_n(latest_, sets, 0);
    largest_ = 0;
    node_count_ = 1;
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

  // Puts a level's pixels in their sets. Short loops let the processor overlap their turns, and so
  // that none branches, a list is always written to, and grows only if the entry counts.
  void grow(int level) {
    const uint32_t *begin = sorted_ + starts_[level], *end = sorted_ + starts_[level + 1];
    uint32_t* saddles = saddles_;
    for (const uint32_t* at = begin; at != end; ++at) {
      const uint32_t entry = *at;
      const ptrdiff_t pixel = entry & 0xffff, earlier = entry >> 16 & 0xff;
      sets_[pixel] = sets_[pixel + kMoves.steps[0][earlier]];
      *saddles = entry;
      saddles += kMoves.is_saddle[earlier];
    }
    saddle_count_ = saddles - saddles_;

    // Most of a background joins one set. After its first pixel, those are only counted.
    const uint32_t largest = root_of(largest_);
    uint32_t unlisted = kNone, *joined = grown_;
    for (const uint32_t* at = begin; at != end; ++at) {
      const uint32_t pixel = *at & 0xffff, set = root_of(sets_[pixel]);
      sets_[pixel] = static_cast<uint16_t>(set);
      *joined = set << 16 | pixel;
      joined += set != unlisted;
      unlisted = set == largest ? largest : unlisted;
    }
    weights_[largest] += static_cast<uint32_t>((end - begin) - (joined - grown_));

    uint32_t* grown = grown_;
    for (const uint32_t* at = grown_; at != joined; ++at) {
      const uint32_t entry = *at, set = entry >> 16;
      ++weights_[set];
      *grown = entry;
      grown += grown_at_[set] != level;
      grown_at_[set] = static_cast<uint16_t>(level);
    }
    grown_count_ = grown - grown_;
  }

  void merge() {
    uint32_t* pairs = pairs_;
    for (ptrdiff_t i = 0; i < saddle_count_; ++i) {
      const uint32_t pixel = saddles_[i] & 0xffff, own = sets_[pixel];
      const uint32_t earlier = saddles_[i] >> 16 & 0xff;
      const auto meet = [&](int group) {
        const uint32_t other = links_[links_[sets_[pixel + kMoves.steps[group][earlier]]]];
        *pairs = own << 16 | other;
        pairs += own != other;
      };
      meet(1);
      if (kMoves.steps[2][earlier]) meet(2), meet(3);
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
    uint32_t count = node_count_, largest = 0;
    for (const uint32_t* at = grown_; at != first; ++at) {
      const uint32_t set = *at >> 16;
      largest = std::max(largest, weights_[set] % kRimWeight * kSets + set);
      nodes_[latest_[set]].parent = count;
      latest_[set] = static_cast<uint16_t>(count);
      nodes_[count++] = {0, weights_[set] % kRimWeight, seed_at(*at & 0xffff), level};
    }
    node_count_ = count;
    largest_ = largest % kSets;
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
  uint32_t sorted_[kTilePixels];  // level << 24 | earlier neighbours << 16 | pixel
  uint32_t starts_[kLevels + 1];
  RimPixel rim_[kSides * kTileSide];
  int rim_starts_[kLevels + 1];
  uint16_t sets_[kTilePixels];  // of each pixel swept so far

  // By set.
  uint16_t links_[kSets];
  uint32_t weights_[kSets];
  uint16_t grown_at_[kSets];  // the last level that it grew at; plus kLevels once recorded
  uint16_t latest_[kSets];    // its last node, or 0
  uint32_t largest_;          // of the sets last recorded

  // Of the level in hand.
  uint32_t grown_[kTilePixels];  // set << 16 | its first pixel, in reading order
  uint32_t saddles_[kTilePixels];
  uint32_t pairs_[3 * kTilePixels];
  uint16_t absorbed_[kSets];
  ptrdiff_t grown_count_, saddle_count_, absorbed_count_;

  Node nodes_[kTilePixels];
  uint32_t node_count_;
};

}  // namespace
}  // namespace fastmargin::mser
