// Sweeps tiles in parallel, then zips their trees together along the seams. Nothing is kept for a
// pixel: memory grows with the components that are large enough to matter, and with the seams.
#include <atomic>
#include <utility>

#include "common/dispatch.h"
#include "common/grid.h"
#include "common/thread_pool.h"
#include "mser/mser.h"
#include "mser/mser_tile_cpu.h"

namespace fastmargin {
namespace mser {
namespace {

constexpr int64_t kBytesPerPixel = 16;  // the memory traffic that takes as long as a pixel's sweep

uint32_t resolved(const Node* nodes, uint32_t index) {
  while (index != kNone && nodes[index].area == 0) index = nodes[index].parent;
  return index;
}

// Also shortens the way for the next caller.
uint32_t resolve(Node* nodes, uint32_t index) {
  const uint32_t end = resolved(nodes, index);
  while (index != end) index = std::exchange(nodes[index].parent, end);
  return end;
}

// Joins two touching pixels' nodes: their paths to the root become one, sorted by level.
void zip(Node* nodes, uint32_t a, uint32_t b) {
  const auto level_of = [&](uint32_t index) { return index == kNone ? -1 : nodes[index].level; };
  a = resolve(nodes, a);
  b = resolve(nodes, b);
  uint32_t area_a = 0, area_b = 0;  // of the last node passed on each path, before the join
  uint32_t unused, *link = &unused;
  while (a != b) {
    if (level_of(a) < level_of(b)) std::swap(a, b), std::swap(area_a, area_b);
    Node& node = nodes[a];
    if (node.level == level_of(b)) {
      Node& twin = nodes[b];
      area_b = std::exchange(twin.area, 0);
      node.seed = std::min(node.seed, twin.seed);
      b = resolve(nodes, std::exchange(twin.parent, a));
    }
    area_a = node.area;
    node.area += area_b;
    *link = a;
    link = &node.parent;
    a = resolve(nodes, node.parent);
  }
  *link = a;
}

// Takes the pairs of pixels that face each other across a seam, in order. Every 2 x 2 block on it
// is fully connected, and each side is joined within itself, so the higher pixels' edge stands for
// all.
class Seam {
 public:
  explicit Seam(Node* nodes) : nodes_(nodes) {}

  void add(uint32_t near, uint32_t far) {
    const uint32_t a = higher(near, near_), b = higher(far, far_);
    if (a != joined_near_ || b != joined_far_) zip(nodes_, a, b);
    near_ = near, far_ = far, joined_near_ = a, joined_far_ = b;
  }

 private:
  uint32_t higher(uint32_t index, uint32_t last) const {
    return last != kNone && nodes_[last].level >= nodes_[index].level ? last : index;
  }

  Node* nodes_;
  uint32_t near_ = kNone, far_ = kNone, joined_near_ = kNone, joined_far_ = kNone;
};

// A small image gets lower tiles, so that every thread has one.
int64_t strips_for(const Gray& gray, int64_t tiles_across, int threads) {
  const int64_t wanted = ceil_div(threads, tiles_across * std::max<int64_t>(gray.images, 1));
  return std::max(ceil_div(gray.height, kTileSide), std::min(wanted, gray.height / 64));
}

// Until the last step, a root's parent is kNone.
class Forest {
 public:
  Forest(const Gray& gray, int threads)
      : gray_(gray),
        threads_(threads_for(gray.pixels() * kBytesPerPixel, threads)),
        columns_{gray.width, ceil_div(gray.width, kTileSide)},
        rows_{gray.height, strips_for(gray, columns_.parts, threads_)},
        tiles_(gray.images * rows_.parts * columns_.parts),
        firsts_(tiles_.size() + 1) {}

  void build(uint32_t least_area, Tree& tree) {
    sweep_tiles(least_area);
    for (size_t i = 0; i < tiles_.size(); ++i) {
      firsts_[i + 1] = firsts_[i] + static_cast<uint32_t>(tiles_[i].nodes.size());
    }
    const std::shared_ptr<Node[]> nodes(new Node[firsts_.back()]);
    nodes_ = nodes.get();

    const int64_t strips = gray_.images * rows_.parts;
    parallel_for(strips, threads_, [&](int64_t strip) { join_strip(strip); });
    // Each round joins blocks of `height` strips in pairs, so no two tasks share a node.
    for (int64_t height = 1; height < rows_.parts; height *= 2) {
      const int64_t pairs = ceil_div(rows_.parts - height, 2 * height);
      parallel_for(gray_.images * pairs, threads_, [&](int64_t pair) {
        join_to_above(pair / pairs * rows_.parts + (pair % pairs * 2 + 1) * height);
      });
    }
    parallel_for(tiles_.size(), threads_, [&](int64_t tile) {
      for (uint32_t i = firsts_[tile]; i < firsts_[tile + 1]; ++i) {
        Node& node = nodes_[i];
        if (node.area) node.parent = node.parent == kNone ? i : resolved(nodes_, node.parent);
      }
    });
    tree.nodes = nodes;
    tree.node_count = firsts_.back();
  }

 private:
  void sweep_tiles(uint32_t least_area) {
    const auto count = static_cast<int64_t>(tiles_.size());
    std::atomic<int64_t> next{0};
    parallel_for(std::min<int64_t>(threads_, count), threads_, [&](int64_t) {
      const std::unique_ptr<TileSweep> sweep(new TileSweep);
      for (int64_t i = next++; i < count; i = next++) {
        const int64_t strip = i / columns_.parts, row = strip % rows_.parts;
        const int64_t column = i % columns_.parts;
        Tile& tile = tiles_[i];
        tile.origin = {strip / rows_.parts, rows_.edge(row), columns_.edge(column)};
        tile.height = static_cast<int>(rows_.edge(row + 1) - tile.origin.y);
        tile.width = static_cast<int>(columns_.edge(column + 1) - tile.origin.x);
        tile.is_seam = {row > 0, row + 1 < rows_.parts, column > 0, column + 1 < columns_.parts};
        sweep->run(gray_, least_area, tile);
      }
    });
  }

  void join_strip(int64_t strip) {
    for (int64_t i = strip * columns_.parts; i < (strip + 1) * columns_.parts; ++i) {
      Node* to = nodes_ + firsts_[i];
      for (Node node : std::exchange(tiles_[i].nodes, {})) {
        if (node.parent != kNone) node.parent += firsts_[i];
        *to++ = node;
      }
      Seam seam(nodes_);
      if (tiles_[i].is_seam[kLeft]) join(seam, i, kLeft, i - 1, kRight);
    }
  }

  void join_to_above(int64_t strip) {
    Seam seam(nodes_);
    for (int64_t i = strip * columns_.parts; i < (strip + 1) * columns_.parts; ++i) {
      join(seam, i, kTop, i - columns_.parts, kBottom);
    }
  }

  void join(Seam& seam, int64_t tile, Side side, int64_t other, Side facing) {
    const std::vector<uint16_t>&near = tiles_[tile].rims[side], &far = tiles_[other].rims[facing];
    for (size_t i = 0; i < near.size(); ++i) {
      seam.add(firsts_[tile] + near[i], firsts_[other] + far[i]);
    }
  }

  const Gray gray_;
  const int threads_;
  const Partition columns_, rows_;
  std::vector<Tile> tiles_;
  std::vector<uint32_t> firsts_;  // where each tile's nodes start
  Node* nodes_ = nullptr;
};

}  // namespace
}  // namespace mser

template <>
void run_cpu<FASTMARGIN_TARGET>(const mser::BuildOp& op, int threads) {
  mser::Forest(op.tree->gray, threads).build(op.least_area, *op.tree);
}

}  // namespace fastmargin
