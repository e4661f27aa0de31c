// Applies the rule to the tree's nodes, then floods each region from its seed for mask and moments.
#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "common/dispatch.h"
#include "common/thread_pool.h"
#include "mser/mser.h"

namespace fastmargin {
namespace mser {
namespace {

constexpr int64_t kNodesPerTask = 4096;
constexpr int64_t kPixelsPerTask = 1 << 20;
constexpr int64_t kRegionsPerTask = 32;

struct Region {
  uint32_t seed, node, around;
};

// Calls visit(begin, end) on runs of `size` that cover 0 to `count`.
template <class Visit>
void for_runs(int64_t count, int64_t size, int threads, const Visit& visit) {
  parallel_for(ceil_div(count, size), threads,
               [&](int64_t run) { visit(run * size, std::min(count, (run + 1) * size)); });
}

std::vector<Region> choose_regions(const Tree& tree, const Rule rule, int threads) {
  const Node* nodes = tree.nodes.get();
  std::vector<uint8_t> holds(tree.node_count);
  std::vector<std::atomic<bool>> removed(tree.node_count);
  for_runs(tree.node_count, kNodesPerTask, threads, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (!rule.contends(nodes[i])) continue;
      const Contest contest = rule.contest(nodes, nodes[i]);
      holds[i] = contest.holds;
      if (contest.removes_parent) removed[nodes[i].parent].store(true, std::memory_order_relaxed);
    }
  });

  const auto is_stable = [&](uint32_t i) -> bool {
    return holds[i] > removed[i].load(std::memory_order_relaxed);
  };
  std::vector<std::vector<Region>> found(ceil_div(tree.node_count, kNodesPerTask));
  for_runs(tree.node_count, kNodesPerTask, threads, [&](int64_t begin, int64_t end) {
    for (auto i = static_cast<uint32_t>(begin); i < end; ++i) {
      if (!is_stable(i)) continue;
      const Choice choice = rule.choose(nodes, i, is_stable);
      if (choice.chosen) found[begin / kNodesPerTask].push_back({nodes[i].seed, i, choice.around});
    }
  });

  std::vector<Region> regions;
  for (const auto& some : found) regions.insert(regions.end(), some.begin(), some.end());
  std::sort(regions.begin(), regions.end(), [](auto a, auto b) { return a.seed < b.seed; });
  return regions;
}

class Flood {
 public:
  Flood(const Gray& gray, uint8_t* mask) : gray_(gray), mask_(mask) {}

  // Writes `stamp` over a node's pixels, none of which may hold it yet. No other pixel of the mask
  // is read, so floods of separate regions can run side by side.
  Moments run(const Node& node, uint8_t stamp) {
    const Gray gray = gray_;
    const Position seed = gray.position_of(node.seed);
    Moments moments;
    pending_.push_back({seed.y, seed.x, seed.x + 1});
    while (!pending_.empty()) {
      const auto [y, begin, end] = pending_.back();
      pending_.pop_back();
      const uint8_t* samples = gray.address({seed.image, y, 0});
      uint8_t* marks = mask_ + gray.index_of({seed.image, y, 0});
      const auto inside = [&](int64_t x) {
        return (samples[x * gray.column_stride] ^ gray.flip) >= node.level;
      };
      for (int64_t x = begin; x < end; ++x) {
        if (!inside(x) || marks[x] == stamp) continue;
        int64_t left = x;
        for (; left > 0 && inside(left - 1); --left) marks[left - 1] = stamp;
        for (; x < gray.width && inside(x); ++x) marks[x] = stamp;
        moments.add_run(y - seed.y, left - seed.x, x - left);
        const int64_t from = std::max<int64_t>(left - 1, 0), to = std::min(x + 1, gray.width);
        if (y > 0) pending_.push_back({y - 1, from, to});
        if (y + 1 < gray.height) pending_.push_back({y + 1, from, to});
      }
    }
    return moments;
  }

 private:
  struct Span {
    int64_t y, begin, end;
  };

  const Gray& gray_;
  uint8_t* mask_;
  std::vector<Span> pending_;
};

void select_on_cpu(const SelectOp& op, int allowed_threads) {
  const Gray& gray = op.tree->gray;
  const Node* nodes = op.tree->nodes.get();
  const int threads = threads_for(gray.pixels() * 4, allowed_threads);
  const std::vector<Region> regions = choose_regions(*op.tree, op.rule, threads);
  const auto count = static_cast<int64_t>(regions.size());
  int64_t* table = op.make_table(count);

  const auto row_of = [&](uint32_t node) -> int64_t {
    if (node == kNone) return -1;
    const auto before = [](const Region& region, uint32_t seed) { return region.seed < seed; };
    return std::lower_bound(regions.begin(), regions.end(), nodes[node].seed, before) -
           regions.begin();
  };
  // Lists, from each outermost region, the regions within it: one thread floods them all.
  std::vector<int64_t> parents(count), next_within(count, -1);
  for (int64_t row = 0; table && row < count; ++row) parents[row] = row_of(regions[row].around);
  for (int64_t row = 0; table && row < count; ++row) {
    int64_t outermost = row;
    while (parents[outermost] >= 0) outermost = parents[outermost];
    if (outermost != row) next_within[row] = std::exchange(next_within[outermost], row);
  }

  for_runs(gray.pixels(), kPixelsPerTask, threads,
           [&](int64_t begin, int64_t end) { std::fill(op.mask + begin, op.mask + end, 0); });
  for_runs(count, kRegionsPerTask, threads, [&](int64_t begin, int64_t end) {
    Flood flood(gray, op.mask);
    const auto describe = [&](int64_t row, int stamp) {
      const Node& node = nodes[regions[row].node];
      const Moments moments = flood.run(node, static_cast<uint8_t>(stamp));
      if (!table) return;
      start_row(gray, node, parents[row], table + row * kColumns);
      std::copy(std::begin(moments.sums), std::end(moments.sums), table + row * kColumns + kSumY);
    };
    for (int64_t row = begin; row < end; ++row) {
      if (regions[row].around != kNone) continue;
      // Inner regions stamp their levels, which are at least 2 and differ wherever they overlap.
      for (int64_t inner = next_within[row]; inner >= 0; inner = next_within[inner]) {
        describe(inner, nodes[regions[inner].node].level);
      }
      describe(row, 1);
    }
  });
}

}  // namespace
}  // namespace mser

template <>
void run_cpu<FASTMARGIN_TARGET>(const mser::SelectOp& op, int threads) {
  mser::select_on_cpu(op, threads);
}

}  // namespace fastmargin
