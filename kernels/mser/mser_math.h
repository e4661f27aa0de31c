// What the back ends share: the tree's nodes, the edges that join pixels, and the selection rule.
// Everything here speaks of bright regions, so a parent's level is below its child's.
#pragma once

#include "common/numeric.h"

namespace fastmargin::mser {

constexpr int kLevels = 256;
constexpr uint32_t kNone = UINT32_MAX, kUnknown = kNone - 1;  // above every index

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
// An entry whose area is 0 is only another name for the node, of its level, that `parent` leads to.
struct alignas(16) Node {
  uint32_t parent;  // an image's root is its own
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

  // Adds `count` pixels of one row. From the seed, they are at (y, x + i), for values of i whose
  // sum and sum of squares are given.
  FM_INLINE void add(int64_t y, int64_t x, int64_t count, int64_t sum_i, int64_t sum_ii) {
    const int64_t sum_x = count * x + sum_i;
    sums[0] += count * y;
    sums[1] += sum_x;
    sums[2] += count * y * y;
    sums[3] += sum_x * y;
    sums[4] += x * (sum_x + sum_i) + sum_ii;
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

// Selection is three passes over the nodes: variation, contest and smallest_region.
struct Rule {
  int delta;
  uint32_t min_area, max_area;  // 0 < min_area, which leaves out entries that are only names
  uint32_t image_area;          // above max_area, which leaves out the root
  float max_variation, min_diversity;

  // How much a node grows over `delta` levels. The first steps take no branch.
  FM_INLINE float variation(const Node* nodes, uint32_t index) const {
    const int lowest = nodes[index].level - delta;
    uint32_t top = index, last = index;
    const auto step = [&] {
      const uint32_t parent = nodes[last = top].parent;
      top = nodes[parent].level >= lowest ? parent : top;
    };
    for (int i = 0; i < lesser(delta, 6); ++i) step();
    if (delta > 6) {
      while (top != last) step();
    }
    return share(nodes[top].area - nodes[index].area, nodes[index].area);
  }

  FM_INLINE Contest contest(const Node* nodes, const float* variations, uint32_t index) const {
    const Node node = nodes[index];
    const bool competes = nodes[node.parent].level == node.level - 1;
    const bool wins = variations[index] < variations[node.parent];
    const bool fits =
        (node.area >= min_area) & (node.area <= max_area) & (variations[index] < max_variation);
    return {bool(fits & (wins | !competes)), bool(wins & competes)};
  }

  // The smallest region among a node and its ancestors, or kNone. From the largest down, a stable
  // node is a region unless it is too like the region around it.
  //
  // `memory` has is_stable(node), and get(node) and set(node, answer) for answers already found.
  // Threads may share it, since any two of them would set the same answer.
  template <class Memory>
  FM_INLINE uint32_t smallest_region(const Node* nodes, uint32_t index,
                                     const Memory& memory) const {
    uint32_t unanswered[kLevels], count = 0, region = kNone;
    for (uint32_t at = index; nodes[at].area <= max_area; at = nodes[at].parent) {
      if (const uint32_t known = memory.get(at); known != kUnknown) {
        region = known;
        break;
      }
      unanswered[count++] = at;
    }
    while (count > 0) {
      const uint32_t at = unanswered[--count];
      const uint32_t around = region == kNone ? image_area : nodes[region].area;
      const bool differs = share(around - nodes[at].area, around) >= min_diversity;
      region = memory.is_stable(at) & differs ? at : region;
      memory.set(at, region);
    }
    return region;
  }

 private:
  FM_INLINE static float share(uint32_t part, uint32_t whole) {
    return static_cast<float>(part) / static_cast<float>(whole);
  }
};

}  // namespace fastmargin::mser
