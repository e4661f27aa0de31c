// What the back ends share: the tree's nodes, the edges that join pixels, and the selection rule.
// Everything here speaks of bright regions, so a parent's level is below its child's.
#pragma once

#include "common/numeric.h"

namespace fastmargin::mser {

constexpr int kLevels = 256;
constexpr uint32_t kNone = UINT32_MAX;

struct Position {
  int64_t image, y, x;
};

// A pixel's index counts in reading order through the whole batch.
struct Gray {
  const uint8_t* data;
  int64_t images, height, width;
  int64_t image_stride, row_stride, column_stride;
  bool batched;
  uint8_t flip;  // a level is its sample XOR this: 0 for bright regions, 255 for dark

  FM_INLINE int64_t image_pixels() const { return height * width; }
  FM_INLINE int64_t pixels() const { return images * image_pixels(); }

  FM_INLINE uint32_t index_of(Position at) const {
    return static_cast<uint32_t>((at.image * height + at.y) * width + at.x);
  }

  FM_INLINE Position position_of(uint32_t index) const {
    const auto rows = static_cast<uint32_t>(height), columns = static_cast<uint32_t>(width);
    return {index / columns / rows, index / columns % rows, index % columns};
  }

  FM_INLINE const uint8_t* address(Position at) const {
    return data + at.image * image_stride + at.y * row_stride + at.x * column_stride;
  }

  FM_INLINE int level(Position at) const { return *address(at) ^ flip; }

  FM_INLINE void read_row(Position at, int64_t count, uint8_t toggle,
                          uint8_t* __restrict out) const {
    const uint8_t* from = address(at);
    if (column_stride == 1) {
      for (int64_t x = 0; x < count; ++x) out[x] = from[x] ^ toggle;
    } else {
      for (int64_t x = 0; x < count; ++x) out[x] = from[x * column_stride] ^ toggle;
    }
  }
};

// An 8-connected component of the pixels at `level` or above that has a pixel at `level`.
// An entry whose area is 0 is only another name for the node that its `parent` leads to.
struct alignas(16) Node {
  uint32_t parent;  // kNone at an image's root
  uint32_t area;
  uint32_t seed;  // the index of its first pixel at `level`
  int32_t level;
};

// The sweep meets pixels from the highest level down, and in reading order within a level. The
// neighbours that come before a pixel fall into at most four groups that are already connected
// without it, so one edge to each group builds the same tree as all eight would. Most have one.
//
// Neighbours 0 to 7 run clockwise from the upper left, and bit k of a set stands for neighbour k.
FM_INLINE constexpr int neighbour_dy(int k) { return k < 3 ? -1 : k % 4 == 3 ? 0 : 1; }
FM_INLINE constexpr int neighbour_dx(int k) { return neighbour_dy((k + 2) % 8); }

FM_INLINE constexpr bool comes_before(int k, uint8_t neighbour_level, uint8_t level) {
  return k < 3 || k == 7 ? neighbour_level >= level : neighbour_level > level;
}

// One neighbour from each group in the set.
FM_INLINE constexpr unsigned one_of_each_group(unsigned set) {
  constexpr unsigned kSides = 0b10101010;
  const unsigned ring = set * 0x101;
  const unsigned follows = ring >> 7 | (ring >> 6 & kSides);  // a side also touches the last side
  const unsigned leaders = set & ~follows;
  return leaders ? leaders : set & 0b10;  // a closed ring has no leader
}

// A region's row in the table. The sums are over its pixels, of their offsets from the seed.
enum Column {
  kImage,
  kSeedY,
  kSeedX,
  kLevel,
  kArea,
  kParent,  // the row of the smallest region around it, or -1
  kSumY,
  kSumX,
  kSumYY,
  kSumYX,
  kSumXX,
  kColumns
};

struct Moments {
  int64_t sums[kColumns - kSumY] = {};

  // Adds `count` pixels of one row, the first at (y, x) from the seed.
  FM_INLINE void add_run(int64_t y, int64_t x, int64_t count) {
    const int64_t steps = count * (count - 1) / 2, sum_x = count * x + steps;
    sums[0] += count * y;
    sums[1] += sum_x;
    sums[2] += count * y * y;
    sums[3] += sum_x * y;
    sums[4] += x * (sum_x + steps) + steps * (2 * count - 1) / 3;
  }
};

// Writes a row whose sums are still zero.
FM_INLINE void start_row(const Gray& gray, const Node& node, int64_t parent_row, int64_t* row) {
  const Position seed = gray.position_of(node.seed);
  row[kImage] = seed.image;
  row[kSeedY] = seed.y;
  row[kSeedX] = seed.x;
  row[kLevel] = node.level ^ gray.flip;
  row[kArea] = node.area;
  row[kParent] = parent_row;
  for (int column = kSumY; column < kColumns; ++column) row[column] = 0;
}

// A node is stable if it holds its own contest and no child's contest removes it.
struct Contest {
  bool holds, removes_parent;
};

struct Choice {
  bool chosen;
  uint32_t around;  // the smallest chosen node above it, or kNone
};

struct Rule {
  int delta;
  uint32_t min_area, max_area, image_area;
  uint32_t least_area;  // no smaller node can change the result
  float max_variation, min_diversity;

  FM_INLINE bool contends(const Node& node) const {
    return node.area >= least_area && node.area <= max_area && node.parent != kNone;
  }

  // For a node that contends.
  FM_INLINE Contest contest(const Node* nodes, const Node& node) const {
    const Node top = last_down_to(nodes, node, node.level - delta);
    const float variation = growth(node.area, top.area);
    // The parent of a node that varies too much is left alone: to lose, it must vary more.
    if (variation >= max_variation) return {false, false};
    const bool fits = node.area >= min_area;
    const Node parent = nodes[node.parent];
    if (parent.level != node.level - 1) return {fits, false};
    const bool wins =
        variation < growth(parent.area, last_down_to(nodes, top, parent.level - delta).area);
    return {fits && wins, wins};
  }

  // For a stable node: drops, from the largest down, each one too like the chosen one around it.
  template <class IsStable>
  FM_INLINE Choice choose(const Node* nodes, uint32_t index, const IsStable& is_stable) const {
    uint32_t chain[kLevels];
    int length = 0;
    for (uint32_t at = index; at != kNone && nodes[at].area <= max_area; at = nodes[at].parent) {
      chain[length] = at;
      length += is_stable(at);
    }
    uint32_t around = kNone, outer_area = image_area;
    while (length-- > 0) {
      const uint32_t area = nodes[chain[length]].area;
      if (static_cast<float>(outer_area - area) / static_cast<float>(outer_area) < min_diversity) {
        continue;
      }
      if (length == 0) return {true, around};
      around = chain[length];
      outer_area = area;
    }
    return {false, around};
  }

 private:
  FM_INLINE static float growth(uint32_t from, uint32_t to) {
    return static_cast<float>(to - from) / static_cast<float>(from);
  }

  FM_INLINE static Node last_down_to(const Node* nodes, Node node, int level) {
    while (node.parent != kNone && nodes[node.parent].level >= level) node = nodes[node.parent];
    return node;
  }
};

}  // namespace fastmargin::mser
