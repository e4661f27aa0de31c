// Builds the component tree with a thread for each pixel, no locks, and no pass for each level.
//
// A pixel's key is its level and then its index, and its link is a smaller key: that of a pixel of
// its own node or, from the node's seed, of its parent. Edges are added all at once, in any order.
#include "common/dispatch.h"
#include "common/launch.cuh"
#include "mser/mser.h"

namespace fastmargin {
namespace mser {
namespace {

constexpr uint64_t kNoLink = 0;  // below every key
constexpr uint64_t kOnePending = uint64_t{1} << 32;

FM_DEVICE uint64_t key_of(int level, uint32_t index) {
  return static_cast<uint64_t>(level + 1) << 32 | index;
}
FM_DEVICE int level_of(uint64_t key) { return static_cast<int>(key >> 32) - 1; }
FM_DEVICE uint32_t index_of(uint64_t key) { return static_cast<uint32_t>(key); }

struct Forest {
  Gray gray;
  uint64_t* links;
  uint64_t* tallies;  // by seed: reports still awaited << 32 | the area so far
  Node* nodes;

  // Moves `key` to the seed of its node so far, halving the path, and gives that seed's link.
  // A store may undo another thread's link. That loses nothing: every key that a link has held is
  // being joined to the one that it replaced.
  FM_DEVICE uint64_t go_to_seed(uint64_t& key) const {
    uint64_t link = cuda::load_relaxed(links + index_of(key));
    while (level_of(link) == level_of(key)) {
      const uint64_t next = cuda::load_relaxed(links + index_of(link));
      if (level_of(next) == level_of(key)) cuda::store_relaxed(links + index_of(key), next);
      key = link;
      link = next;
    }
    return link;
  }

  // Of two keys below a third, the greater becomes its link, and the two are then joined in turn.
  // The keys fall at every step, so no thread ever waits for another.
  FM_DEVICE void join(uint64_t a, uint64_t b) const {
    while (a != kNoLink) {
      const uint64_t link_a = go_to_seed(a), link_b = go_to_seed(b);
      if (a == b) return;
      const uint64_t upper = greater(a, b), link = a > b ? link_a : link_b;
      b = lesser(a, b);
      a = link >= b ? link : cuda::fetch_max(links + index_of(upper), b);
    }
  }
};

struct Clear : Forest {
  FM_DEVICE void operator()(int64_t pixel) const {
    links[pixel] = kNoLink;
    tallies[pixel] = kOnePending;  // the node's own
  }
};

struct JoinNeighbours : Forest {
  FM_DEVICE void operator()(int64_t pixel) const {
    const auto index = static_cast<uint32_t>(pixel);
    const Position at = gray.position_of(index);
    const auto neighbour = [&](int k) {
      return Position{at.image, at.y + neighbour_dy(k), at.x + neighbour_dx(k)};
    };
    const int level = gray.level(at);
    unsigned earlier = 0;
    FM_UNROLL
    for (int k = 0; k < 8; ++k) {
      const Position other = neighbour(k);
      if (other.y < 0 || other.y >= gray.height || other.x < 0 || other.x >= gray.width) continue;
      earlier |= comes_before(k, gray.level(other), level) << k;
    }
    // Each turn takes every thread's next edge, whichever way it points, so a warp joins together.
    for (unsigned edges = one_of_each_group(earlier); edges; edges &= edges - 1) {
      int k = 0;
      while (!(edges >> k & 1)) ++k;
      join(key_of(gray.level(neighbour(k)), gray.index_of(neighbour(k))), key_of(level, index));
    }
  }
};

// A thread takes a few pixels, so that a flat background costs its seed fewer atomics.
struct CountPixels : Forest {
  static constexpr int64_t kPixels = 8;

  FM_DEVICE void operator()(int64_t thread) const {
    uint32_t counted = kNone, count = 0;
    const int64_t end = lesser((thread + 1) * kPixels, gray.pixels());
    for (auto index = static_cast<uint32_t>(thread * kPixels); index < end; ++index) {
      const int level = gray.level(gray.position_of(index));
      uint64_t key = key_of(level, index), link = go_to_seed(key);
      const uint32_t seed = index_of(key);
      uint32_t parent = seed;
      if (seed == index && link != kNoLink) {
        go_to_seed(link);
        parent = index_of(link);
        cuda::fetch_add(tallies + parent, kOnePending);
      }
      nodes[index] = {parent, 0, seed, level};
      if (seed != counted && count) {
        cuda::fetch_add(tallies + counted, count);
        count = 0;
      }
      counted = seed;
      ++count;
    }
    cuda::fetch_add(tallies + counted, count);
  }
};

// The last thread to report to a node knows its area, and carries that on to the parent. Count and
// area share a word, so no fence is needed.
struct SumAreas : Forest {
  FM_DEVICE void operator()(int64_t pixel) const {
    if (nodes[pixel].seed != pixel) return;
    uint64_t area = 0;
    for (auto at = static_cast<uint32_t>(pixel);; at = nodes[at].parent) {
      area += cuda::fetch_add(tallies + at, area - kOnePending) - kOnePending;
      if (area >= kOnePending) return;
      nodes[at].area = static_cast<uint32_t>(area);
      if (nodes[at].parent == at) return;
    }
  }
};

}  // namespace
}  // namespace mser

// There is a node for each pixel, at its index. Those that are not seeds lead straight to theirs.
template <>
void run_cuda(const mser::BuildOp& op, Device device, void* stream) {
  using namespace mser;
  const int64_t pixels = op.tree->gray.pixels();
  const auto nodes = cuda::allocate<Node>(pixels, device, stream);
  const auto words = cuda::allocate<uint64_t>(2 * pixels, device, stream);
  const Forest forest{op.tree->gray, words.get(), words.get() + pixels, nodes.get()};
  cuda::for_each(pixels, device, stream, Clear{forest});
  cuda::for_each(pixels, device, stream, JoinNeighbours{forest});
  cuda::for_each(ceil_div(pixels, CountPixels::kPixels), device, stream, CountPixels{forest});
  cuda::for_each(pixels, device, stream, SumAreas{forest});
  cuda::wait(device, stream);
  op.tree->nodes = nodes;
  op.tree->node_count = pixels;
}

}  // namespace fastmargin
