// The adaptive method cuts each run into homogeneous ranges, by binary segmentation: a range is
// split where two lines fit it best, if they fit better than speckle alone would make them. One
// sweep down and one up try every split of every range, so a round costs the same however many
// there are. The depth-resolved method takes its tail from the last range.
#pragma once

#include "attenuation/fit_math.h"

namespace fastmargin {

constexpr int kMaxRounds = 5;  // each can double the number of ranges

// What a boundary must gain, in units of the speckle's variance, and what more if the signal jumps
// there. Preferring lines that meet places a mere change of slope several times more exactly.
constexpr float kBendCost = 18, kJumpCost = 6;
constexpr float kLeastVariance = 1e-4f;  // keeps rounding from splitting a signal without speckle

// The least-squares line through the samples so far. Unlike sums of powers, this recursion loses
// no precision on a long range.
template <class F>
struct GrowingLine {
  F level{}, slope{}, residual{};  // at the latest sample; a sample; the sum of squares

  // `value` is sample n of its range, from 1.
  FM_INLINE void add(F value, F n) {
    const auto first = n <= 1.f;
    const F scale = 1.f / greater(n * (n + 1.f), all<F>(1));
    const F expected = level + slope, error = value - expected;
    level = first ? value : expected + (4.f * n - 2.f) * scale * error;
    slope = first ? F{} : slope + 6.f * scale * error;
    residual = first ? F{} : residual + (n - 1.f) * (n - 2.f) * scale * error * error;
  }
};

// The variance that speckle gives a long mean of the logarithm, times its length. Second
// differences of block sums are blind to the slope and allow for correlated samples, and their
// geometric mean is hardly moved by the few that straddle a boundary.
template <class L, class F = typename L::Value>
FM_INLINE F speckle_variance(const Rule& rule, const Planes<L>& planes) {
  const int block = rule.speckle;
  const float span = 3.f * block, least = kLeastVariance * 6 * block;
  F sum{}, logs{}, count{};
  for (int z = planes.begin; z < planes.end; ++z) {
    const F n = planes.counts[z];
    sum = n <= 1.f ? planes.logs[z] : sum + planes.logs[z];
    planes.levels[z] = sum;
    planes.signal[z] = F{};  // no split is proposed yet
    if (z - 3 * block < planes.begin || z % 2) continue;
    const F bend = (sum - planes.levels[z - 3 * block]) -
                   3.f * (planes.levels[z - block] - planes.levels[z - 2 * block]);
    logs = n > span ? logs + logarithm(bend * bend + least) : logs;
    count = n > span ? count + 1.f : count;
  }
  // A squared normal variable's geometric mean is 1 / 3.56 of its mean.
  return exponential(logs / greater(count, all<F>(1))) * (3.56f / (6 * block));
}

// What a sweep down does to the boundaries, once it has made the splits proposed.
enum class Edit {
  kNone,
  kForgetOdd,
  kForgetEven,
  kLengthen  // put each off until the range above it is as long as a fit must be
};

// Fits a line from the top of each range to each of its samples, and calls keep(z, line, n).
// The signal's plane holds the proposals.
template <class L, class Keep, class F = typename L::Value>
FM_INLINE void sweep_down(const Rule& rule, const Planes<L>& planes, Edit edit, const Keep& keep) {
  GrowingLine<F> line;
  F n{}, upper{}, owed{}, turn = all<F>(edit == Edit::kForgetOdd ? -1 : 1);
  for (int z = planes.begin; z < planes.end; ++z) {
    const F old = planes.counts[z];
    upper = old == 1.f ? planes.signal[z] : upper;
    F above = (old == 1.f) | (old == upper + 1.f) ? F{} : n;
    if (edit == Edit::kLengthen) {
      owed = n == 0.f ? F{} : (above < n ? all<F>(1) : owed);
      above = (owed > 0.f) & (n >= static_cast<float>(rule.window)) ? F{} : n;
      owed = above < n ? F{} : owed;
    } else if (edit != Edit::kNone) {
      turn = above < n ? -turn : turn;
      above = turn > 0.f ? n : above;
    }
    planes.counts[z] = n = old == 0.f ? F{} : above + 1.f;
    line.add(planes.logs[z], n);
    keep(z, line, n);
  }
}

// From the residuals and levels that a sweep down left, leaves at the top of each range the length
// of the upper part of its best split, or 0 for none. Says whether there is any. Parts may be
// shorter than a fit: a misplaced boundary would otherwise shield the true one beside it.
template <class L, class F>
FM_INLINE bool propose_splits(const Rule& rule, const Planes<L>& planes, F variance) {
  const float shortest = static_cast<float>(greater(3, rule.window / 8));
  const F bend_cost = kBendCost * variance, jump_cost = kJumpCost * variance;
  GrowingLine<F> line;
  F n{}, below{}, best{}, upper{}, longest{};
  for (int z = planes.end - 1; z >= planes.begin; --z) {
    const F place = planes.counts[z], above = place - 1.f;
    const auto last = below <= 1.f;
    n = last ? all<F>(1) : n + 1.f;
    best = last ? all<F>(kHuge) : best;
    line.add(planes.logs[z], n);

    const int before = greater(z - 1, planes.begin);
    const F gap = line.level - planes.levels[before];
    const F to_meet = gap * gap * (n * above / (4.f * (n + place)));
    const F cost = line.residual + planes.signal[before] + lesser(to_meet, jump_cost);
    const auto better = (lesser(n, above) >= shortest) & (cost < best);
    best = better ? cost : best;
    upper = better ? above : upper;

    const F proposal = (place == 1.f) & (line.residual - best > bend_cost) ? upper : F{};
    planes.signal[z] = proposal;
    longest = greater(longest, proposal);
    below = place;
  }
  return Lanes<F>::any(longest > 0.f);
}

template <class L, class F>
FM_INLINE bool split_round(const Rule& rule, const Planes<L>& planes, Edit edit, F variance) {
  sweep_down(rule, planes, edit, [&](int z, const GrowingLine<F>& line, F) {
    planes.signal[z] = line.residual;
    planes.levels[z] = line.level + line.slope;
  });
  return propose_splits(rule, planes, variance);
}

// Leaves proposals for the last sweep down. A round that changes nothing can be repeated to no
// effect, so a lane's result does not depend on how many rounds its neighbours need.
template <class L, class F = typename L::Value>
FM_INLINE void find_ranges(const Rule& rule, const Planes<L>& planes) {
  const F variance = speckle_variance(rule, planes);
  int rounds = 0;
  while (rounds < kMaxRounds && split_round(rule, planes, Edit::kNone, variance)) ++rounds;
  if (rounds < 2) return;
  // An early split was placed with other boundaries still inside its range. Each is now placed
  // again between its neighbours, or dropped.
  split_round(rule, planes, Edit::kForgetOdd, variance);
  split_round(rule, planes, Edit::kForgetEven, variance);
}

template <bool kDetails, class L, class F = typename L::Value>
FM_INLINE void fit_adaptive(const Rule& rule, const Planes<L>& planes) {
  sweep_down(rule, planes, Edit::kLengthen, [&](int z, const GrowingLine<F>& line, F n) {
    if (kDetails) {
      const F explained = line.slope * line.slope * spread_of(n);
      planes.logs[z] = share_of(explained, explained + line.residual);
    }
    planes.signal[z] = line.slope;
  });
  const F none = not_a_number<F>();
  F below{}, mu = none, range_um = none, quality = none;
  for (int z = planes.end - 1; z >= planes.begin; --z) {
    const F n = planes.counts[z];
    const auto last = below <= 1.f, fitted = n >= static_cast<float>(rule.window);
    planes.signal[z] = mu = last ? (fitted ? rule.per_mm(planes.signal[z]) : none) : mu;
    if (kDetails) {
      planes.logs[z] = quality = last ? (fitted ? planes.logs[z] : none) : quality;
      planes.counts[z] = range_um = last ? (fitted ? n * rule.step_um : none) : range_um;
    }
    below = n;
  }
}

// Vermeer's estimate, in each run from the end of its deepest range that decays. The light from
// beyond is that range's line, continued.
template <class L, class F = typename L::Value>
FM_INLINE void fit_depth_resolved(const Rule& rule, const Planes<L>& planes) {
  sweep_down(rule, planes, Edit::kLengthen, [&](int z, const GrowingLine<F>& line, F n) {
    const F growth = exponential(-line.slope) - 1.f;
    const auto decays = (n >= static_cast<float>(rule.window)) & (growth > 1e-5f);
    planes.signal[z] = decays ? exponential(line.level) / growth : F{};
  });
  F below{}, beyond{};
  for (int z = planes.end - 1; z >= planes.begin; --z) {
    const F n = planes.counts[z], intensity = exponential(planes.logs[z]);
    beyond = (below <= 1.f) & (beyond == 0.f) ? planes.signal[z] : beyond;
    const auto valid = (n > 0.f) & (beyond > 0.f) & (beyond < kHuge);
    // The logarithm of 1 + share, for which the sum itself is too coarse where the share is small.
    const F share = intensity / beyond;
    const F step = share < 1e-3f ? share - 0.5f * share * share : logarithm(1.f + share);
    planes.signal[z] = valid ? rule.per_mm(-step) : not_a_number<F>();
    beyond = valid ? beyond + intensity : F{};
    below = n;
  }
}

}  // namespace fastmargin
