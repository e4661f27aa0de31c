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
  float* variations;
  uint8_t *holds, *removed;
  uint32_t* regions;  // the smallest around each seed
  uint32_t* rows;     // of the seeds of regions
  int64_t* counts;
  int64_t tier_starts[kTiers + 1];
  uint8_t* mask;
  int64_t* table;

  FM_DEVICE bool is_stable(uint32_t index) const { return holds[index] > removed[index]; }
  FM_DEVICE uint32_t get(uint32_t index) const { return cuda::load_relaxed(regions + index); }
  FM_DEVICE void set(uint32_t index, uint32_t region) const {
    cuda::store_relaxed(regions + index, region);
  }

  FM_DEVICE uint32_t region_around(uint32_t region) const { return regions[nodes[region].parent]; }

  FM_DEVICE uint32_t row_of(uint32_t index) const {
    int64_t row = 0;
    for (uint32_t i = index / kFan * kFan; i < index; ++i) row += regions[i] == i;
    for (int tier = 0; (index /= kFan) > 0; ++tier) {
      for (uint32_t i = index / kFan * kFan; i < index; ++i) row += counts[tier_starts[tier] + i];
    }
    return static_cast<uint32_t>(row);
  }
};

struct Start : Selection {
  FM_DEVICE void operator()(int64_t i) const {
    if (i < tier_starts[kTiers]) counts[i] = 0;
    if (i >= gray.pixels()) return;
    removed[i] = 0;
    regions[i] = nodes[i].area > rule.max_area ? kNone : kUnknown;
    if (nodes[i].area) variations[i] = rule.variation(nodes, static_cast<uint32_t>(i));
  }
};

struct HoldContests : Selection {
  FM_DEVICE void operator()(int64_t i) const {
    if (!nodes[i].area) return;
    const Contest contest = rule.contest(nodes, variations, static_cast<uint32_t>(i));
    holds[i] = contest.holds;
    if (contest.removes_parent) cuda::store_relaxed<uint8_t>(removed + nodes[i].parent, 1);
  }
};

struct Choose : Selection {
  FM_DEVICE void operator()(int64_t i) const {
    if (!nodes[i].area || rule.smallest_region(nodes, static_cast<uint32_t>(i), *this) != i) return;
    for (int tier = 0; tier < kTiers; ++tier) {
      cuda::atomic_add(counts + tier_starts[tier] + (i >> kFanBits * (tier + 1)), 1);
    }
  }
};

struct StartRows : Selection {
  FM_DEVICE void operator()(int64_t i) const {
    if (regions[i] != i) return;
    rows[i] = row_of(regions[i]);
    const uint32_t around = region_around(regions[i]);
    start_row(gray, nodes[i], around == kNone ? -1 : int64_t{row_of(around)},
              table + int64_t{rows[i]} * kColumns);
  }
};

struct Paint : Selection {
  FM_DEVICE void operator()(int64_t pixel) const {
    uint32_t region = regions[nodes[pixel].seed];
    mask[pixel] = region != kNone;
    if (!table) return;
    const Position own = gray.position_of(static_cast<uint32_t>(pixel));
    for (; region != kNone; region = region_around(region)) {
      const Position seed = gray.position_of(region);
      Moments moments;
      moments.add(own.y - seed.y, own.x - seed.x, 1, 0, 0);
      FM_UNROLL
      for (int column = kSumY; column < kColumns; ++column) {
        cuda::atomic_add(table + int64_t{rows[region]} * kColumns + column,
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
  const auto variations = cuda::allocate<float>(pixels, device, stream);
  const auto flags = cuda::allocate<uint8_t>(2 * pixels, device, stream);
  const auto indices = cuda::allocate<uint32_t>(2 * pixels, device, stream);
  const auto counts = cuda::allocate<int64_t>(s.tier_starts[kTiers], device, stream);
  s.gray = op.tree->gray;
  s.rule = op.rule;
  s.nodes = op.tree->nodes.get();
  s.holds = flags.get();
  s.removed = s.holds + pixels;
  s.variations = variations.get();
  s.regions = indices.get();
  s.rows = s.regions + pixels;
  s.counts = counts.get();
  s.mask = op.mask;

  cuda::for_each(greater(pixels, s.tier_starts[kTiers]), device, stream, Start{s});
  cuda::for_each(pixels, device, stream, HoldContests{s});
  cuda::for_each(pixels, device, stream, Choose{s});
  s.table = op.make_table(cuda::download(s.counts + s.tier_starts[kTiers - 1], device, stream));
  if (s.table) cuda::for_each(pixels, device, stream, StartRows{s});
  cuda::for_each(pixels, device, stream, Paint{s});
  cuda::wait(device, stream);
}

}  // namespace fastmargin
