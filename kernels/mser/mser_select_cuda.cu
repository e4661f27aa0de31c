// Applies the rule with a thread for each node. Then each pixel adds itself to the regions above
// it.
#include "common/dispatch.h"
#include "common/launch.cuh"
#include "mser/mser.h"

namespace fastmargin {
namespace mser {
namespace {

// Regions are counted in blocks of 16 pixels, of 16 such blocks, and so on up to the whole. A
// region's row is the sum of the counts that come before it within each of its blocks.
constexpr int kFanBits = 4, kTiers = 32 / kFanBits;
constexpr uint32_t kFan = 1 << kFanBits;

struct Selection {
  Gray gray;
  Rule rule;
  const Node* nodes;
  uint8_t *holds, *removed, *chosen;
  uint32_t *around, *rows;  // of chosen nodes
  int64_t* counts;
  int64_t tier_starts[kTiers + 1];
  uint8_t* mask;
  int64_t* table;

  FM_DEVICE uint32_t row_of(uint32_t index) const {
    int64_t row = 0;
    for (uint32_t i = index / kFan * kFan; i < index; ++i) row += chosen[i];
    for (int tier = 0; (index /= kFan) > 0; ++tier) {
      for (uint32_t i = index / kFan * kFan; i < index; ++i) row += counts[tier_starts[tier] + i];
    }
    return static_cast<uint32_t>(row);
  }
};

struct Clear : Selection {
  FM_DEVICE void operator()(int64_t i) const {
    if (i < gray.pixels()) holds[i] = removed[i] = chosen[i] = 0;
    if (i < tier_starts[kTiers]) counts[i] = 0;
  }
};

struct HoldContests : Selection {
  FM_DEVICE void operator()(int64_t i) const {
    const Node node = nodes[i];
    if (!rule.contends(node)) return;
    const Contest contest = rule.contest(nodes, node);
    holds[i] = contest.holds;
    if (contest.removes_parent) cuda::store_relaxed<uint8_t>(removed + node.parent, 1);
  }
};

struct Choose : Selection {
  FM_DEVICE void operator()(int64_t i) const {
    const auto is_stable = [&](uint32_t index) { return holds[index] > removed[index]; };
    if (!is_stable(static_cast<uint32_t>(i))) return;
    const Choice choice = rule.choose(nodes, static_cast<uint32_t>(i), is_stable);
    if (!choice.chosen) return;
    chosen[i] = 1;
    around[i] = choice.around;
    for (int tier = 0; tier < kTiers; ++tier) {
      cuda::atomic_add(counts + tier_starts[tier] + (i >> kFanBits * (tier + 1)), 1);
    }
  }
};

struct StartRows : Selection {
  FM_DEVICE void operator()(int64_t i) const {
    if (!chosen[i]) return;
    rows[i] = row_of(static_cast<uint32_t>(i));
    const int64_t parent = around[i] == kNone ? -1 : int64_t{row_of(around[i])};
    start_row(gray, nodes[i], parent, table + int64_t{rows[i]} * kColumns);
  }
};

struct Paint : Selection {
  FM_DEVICE void operator()(int64_t pixel) const {
    uint32_t at = nodes[pixel].seed;
    while (at != kNone && !chosen[at]) {
      at = nodes[at].area <= rule.max_area ? nodes[at].parent : kNone;
    }
    mask[pixel] = at != kNone;
    if (!table) return;
    const Position own = gray.position_of(static_cast<uint32_t>(pixel));
    for (; at != kNone; at = around[at]) {
      const Position seed = gray.position_of(at);
      Moments moments;
      moments.add_run(own.y - seed.y, own.x - seed.x, 1);
      FM_UNROLL
      for (int column = kSumY; column < kColumns; ++column) {
        cuda::atomic_add(table + int64_t{rows[at]} * kColumns + column,
                         moments.sums[column - kSumY]);
      }
    }
  }
};

}  // namespace
}  // namespace mser

template <>
void run_cuda(const mser::SelectOp& op, Device device, void* stream) {
  using namespace mser;
  const int64_t pixels = op.tree->node_count;
  Selection s{};
  for (int tier = 0; tier < kTiers; ++tier) {
    s.tier_starts[tier + 1] = s.tier_starts[tier] + (pixels >> kFanBits * (tier + 1)) + 1;
  }
  const auto flags = cuda::allocate<uint8_t>(3 * pixels, device, stream);
  const auto indices = cuda::allocate<uint32_t>(2 * pixels, device, stream);
  const auto counts = cuda::allocate<int64_t>(s.tier_starts[kTiers], device, stream);
  s.gray = op.tree->gray;
  s.rule = op.rule;
  s.nodes = op.tree->nodes.get();
  s.holds = flags.get();
  s.removed = s.holds + pixels;
  s.chosen = s.removed + pixels;
  s.around = indices.get();
  s.rows = s.around + pixels;
  s.counts = counts.get();
  s.mask = op.mask;

  cuda::for_each(greater(pixels, s.tier_starts[kTiers]), device, stream, Clear{s});
  cuda::for_each(pixels, device, stream, HoldContests{s});
  cuda::for_each(pixels, device, stream, Choose{s});
  s.table = op.make_table(cuda::download(s.counts + s.tier_starts[kTiers - 1], device, stream));
  if (s.table) cuda::for_each(pixels, device, stream, StartRows{s});
  cuda::for_each(pixels, device, stream, Paint{s});
  cuda::wait(device, stream);
}

}  // namespace fastmargin
