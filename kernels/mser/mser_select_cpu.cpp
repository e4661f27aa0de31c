// Applies the rule to the tree's nodes, then floods each region from its seed for mask and moments.
#include <algorithm>
#include <atomic>
#include <vector>

#include "common/dispatch.h"
#include "common/thread_pool.h"
#include "mser/mser.h"
#include "mser/mser_flood_cpu.h"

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
  parallel_for(ceil_div(count, size), threads, [&](int64_t run) {
    visit(static_cast<uint32_t>(run * size),
          static_cast<uint32_t>(std::min(count, (run + 1) * size)));
  });
}

constexpr auto kRelaxed = std::memory_order_relaxed;

// What the rule has found out about each node.
struct Findings {
  uint8_t* holds;
  std::atomic<uint8_t>* removed;
  std::atomic<uint32_t>* regions;

  bool is_stable(uint32_t index) const { return holds[index] > removed[index].load(kRelaxed); }
  uint32_t get(uint32_t index) const { return regions[index].load(kRelaxed); }
  void set(uint32_t index, uint32_t region) const { regions[index].store(region, kRelaxed); }
};

template <class T>
std::unique_ptr<T[]> uninitialised(int64_t count) {
  return std::unique_ptr<T[]>(new T[count]);
}

std::vector<Region> choose_regions(const Tree& tree, const Rule rule, int threads) {
  const Node* nodes = tree.nodes.get();
  const int64_t count = tree.node_count;
  const auto variations = uninitialised<float>(count);
  const auto holds = uninitialised<uint8_t>(count);
  const auto removed = uninitialised<std::atomic<uint8_t>>(count);
  const auto answers = uninitialised<std::atomic<uint32_t>>(count);
  const Findings findings{holds.get(), removed.get(), answers.get()};
  const auto for_nodes = [&](auto visit) { for_runs(count, kNodesPerTask, threads, visit); };

  for_nodes([=, out = variations.get()](uint32_t begin, uint32_t end) {
    for (uint32_t i = begin; i < end; ++i) {
      out[i] = nodes[i].area ? rule.variation(nodes, i) : 0;
      findings.removed[i].store(0, kRelaxed);
      findings.set(i, kUnknown);
    }
  });
  for_nodes([=, in = variations.get()](uint32_t begin, uint32_t end) {
    uint32_t losers[kNodesPerTask], lost = 0;
    for (uint32_t i = begin; i < end; ++i) {
      const Contest contest = rule.contest(nodes, in, i);
      findings.holds[i] = contest.holds;
      losers[lost] = nodes[i].parent;
      lost += contest.removes_parent;
    }
    while (lost > 0) findings.removed[losers[--lost]].store(1, kRelaxed);
  });
  std::vector<std::vector<Region>> found(ceil_div(count, kNodesPerTask));
  for_nodes([=, &found](uint32_t begin, uint32_t end) {
    // Parents mostly come after their children, so going backwards finds them answered.
    for (uint32_t i = end; i-- > begin;) {
      if (nodes[i].area < rule.min_area || rule.smallest_region(nodes, i, findings) != i) continue;
      found[begin / kNodesPerTask].push_back(
          {nodes[i].seed, i, rule.smallest_region(nodes, nodes[i].parent, findings)});
    }
  });

  std::vector<Region> regions;
  for (const auto& some : found) regions.insert(regions.end(), some.begin(), some.end());
  std::sort(regions.begin(), regions.end(), [](auto a, auto b) { return a.seed < b.seed; });
  return regions;
}

void select_on_cpu(const SelectOp& op, int allowed_threads) {
  const Gray& gray = op.tree->gray;
  const Node* nodes = op.tree->nodes.get();
  const int threads = threads_for(gray.pixels() + op.tree->node_count * 32, allowed_threads);
  const std::vector<Region> regions = choose_regions(*op.tree, op.rule, threads);
  const auto count = static_cast<int64_t>(regions.size());
  int64_t* table = op.make_table(count);

  const auto row_of = [&](uint32_t node) -> int64_t {
    if (node == kNone) return -1;
    const auto before = [](const Region& region, uint32_t seed) { return region.seed < seed; };
    return std::lower_bound(regions.begin(), regions.end(), nodes[node].seed, before) -
           regions.begin();
  };
  for_runs(gray.pixels(), kPixelsPerTask, threads,
           [&](uint32_t begin, uint32_t end) { std::fill(op.mask + begin, op.mask + end, 0); });
  std::atomic<int64_t> next{0};
  parallel_for(std::min<int64_t>(threads, ceil_div(count, kRegionsPerTask)), threads, [&](int64_t) {
    Flood flood(gray);
    for (int64_t begin; (begin = next.fetch_add(kRegionsPerTask)) < count;) {
      for (int64_t row = begin; row < std::min(begin + kRegionsPerTask, count); ++row) {
        // Outermost regions share no pixel, and cover all the others.
        uint8_t* mask = regions[row].around == kNone ? op.mask : nullptr;
        if (!mask && !table) continue;
        const Node& node = nodes[regions[row].node];
        const Moments moments = flood.run(node, mask);
        if (!table) continue;
        start_row(gray, node, row_of(regions[row].around), table + row * kColumns);
        std::copy_n(moments.sums, kColumns - kSumY, table + row * kColumns + kSumY);
      }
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
