// The surface is the top of the first thing that is both bright and thick. A window or a coverslip
// may be brighter than tissue, but its reflections are thin.
#pragma once

#include "attenuation/rule.h"

namespace fastmargin {

template <class F>
struct Survey {
  F peak, peak_at;  // the highest level that lasts as long as tissue must, and where it starts
  F brightest;
  F end;  // no sample from here on is above the cut
};

// The top of a scan is left out of the peak, since the zero-delay artefact there can be thick.
template <class L, class F = typename L::Value>
FM_INLINE Survey<F> survey(const Rule& rule, L signal) {
  const int block = rule.half_thickness;
  Survey<F> found{F{}, F{}, all<F>(kMissing), F{}};
  F before{};
  for (int top = 0; top < rule.depth; top += block) {
    const int end = lesser(top + block, rule.depth);
    F least = signal[top], most = least;
    for (int z = top + 1; z < end; ++z) {
      least = lesser(least, signal[z]);
      most = greater(most, signal[z]);
    }
    found.brightest = greater(found.brightest, most);
    found.end = most > rule.cut ? all<F>(end) : found.end;
    if (top < 4 * block || end < top + block) continue;
    const F level = lesser(least, before);
    found.peak_at = level > found.peak ? all<F>(top - block) : found.peak_at;
    found.peak = greater(found.peak, level);
    before = least;
  }
  return found;
}

// Where, in [from, until), the first thick run above the threshold starts, or kNoTissue. A dark
// sample undoes three bright ones, so speckle does not end a run, and a gap under glass does. A
// run from the top of the scan counts only if it lasts until `peak_at`.
template <class L, class F>
FM_INLINE F first_thick_run(const Rule& rule, L signal, F threshold, F from, F until, F peak_at) {
  const F thick = all<F>(2 * rule.half_thickness);
  F score{}, start{}, found = all<F>(kNoTissue);
  const int end = lesser(rule.depth, Lanes<F>::at_least(until));
  for (int z = Lanes<F>::at_most(from); z < end; ++z) {
    const F here = all<F>(z);
    start = score == 0.f ? here : start;
    const F vote = (signal[z] > threshold) & (here >= from) ? all<F>(1) : all<F>(-3);
    score = lesser(greater(score + vote, F{}), thick);
    const auto open = (found < 0.f) & (here < until);
    found = open & (score == thick) & ((start >= thick) | (here >= peak_at)) ? start : found;
    if (z % 16 == 0 && !Lanes<F>::any(open)) break;
  }
  return found;
}

// A depth index, kNoTissue or kNoData. A low threshold finds even dim tissue. It also trips on the
// blur above bright tissue, so the edge is then found again, at a third of the tissue's own level.
template <class L, class F>
FM_INLINE F find_surface(const Rule& rule, L signal, const Survey<F>& seen) {
  const F depth = all<F>(rule.depth), noise = all<F>(rule.noise);
  const F low = greater(lesser(4.f * noise, 0.5f * (noise + seen.peak)), 4e-3f * seen.peak);
  const F until = seen.peak > greater(1.3f * rule.noise, kTiny) ? depth : F{};
  const F rough = first_thick_run(rule, signal, low, F{}, until, seen.peak_at);

  const float half = static_cast<float>(rule.half_thickness);
  const F from = rough < 0.f ? depth : rough;
  const F last = rough < 0.f ? F{} : lesser(rough + 3 * half, depth);
  F logs{}, count{};
  for (int z = Lanes<F>::at_most(from), end = Lanes<F>::at_least(last); z < end; ++z) {
    const auto inside = (all<F>(z) >= from + half) & (all<F>(z) < last);
    logs = inside ? logs + logarithm(greater(signal[z], low)) : logs;
    count = inside ? count + 1.f : count;
  }
  const F high = greater(low, exponential(logs / greater(count, all<F>(1))) * (1.f / 3));
  const F fine =
      first_thick_run(rule, signal, high, from, rough < 0.f ? F{} : rough + 6 * half, F{});
  return seen.brightest < 0.f ? all<F>(kNoData) : (fine < 0.f ? rough : fine);
}

}  // namespace fastmargin
