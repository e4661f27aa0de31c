// What the methods share, and the fixed one. Each step is a sweep along z over the planes.
#pragma once

#include "attenuation/rule.h"

namespace fastmargin {

constexpr int kPlanes = 4;

// The working values of A-scans, which the results replace.
template <class L>
struct Planes {
  L signal;        // smoothed; then what a method needs; then mu
  L logs;          // of the corrected signal; then R squared
  L counts;        // a sample's place in its range, from 1, or 0 outside any; then the range in um
  L levels;        // what a line from above expects at the next sample
  int begin, end;  // nothing outside these depths is fitted
};

// Takes the logarithm, and finds the runs of samples that may be fitted: those in [top, bottom)
// that have data, where most samples nearby are above the cut. Unlike a mean, such a vote does not
// carry a bright layer over its edge. Intensities are taken relative to `unit`, which keeps the
// logarithms small, and so their sums exact, whatever the scanner's gain.
template <class L, class F>
FM_INLINE void mark_runs(const Rule& rule, const Planes<L>& planes, F top, F bottom, F unit) {
  const int reach = rule.window / 4;
  const auto vote = [&](int z) {
    return z >= 0 && z < rule.depth ? (planes.signal[z] > rule.cut ? all<F>(1) : F{}) : F{};
  };
  const float background = rule.method == FitMethod::kFixed ? 0 : rule.noise;
  const F scale = 1.f / greater(unit, all<F>(kTiny));
  F votes{}, count{};
  for (int z = planes.begin - reach; z < planes.begin + reach; ++z) votes += vote(z);
  for (int z = planes.begin; z < planes.end; ++z) {
    votes += vote(z + reach);
    const F signal = planes.signal[z], here = all<F>(z);
    F corrected = greater(signal - background, all<F>(0.25f * rule.noise)) * scale;
    if (rule.sensitivity) corrected = corrected / rule.sensitivity[z];
    const auto valid = (votes > static_cast<float>(reach)) & (here >= top) & (here < bottom) &
                       (signal >= 0.f) & (corrected > kTiny) & (corrected < kHuge);
    planes.logs[z] = valid ? logarithm(corrected) : F{};
    planes.counts[z] = count = valid ? count + 1.f : F{};
    votes -= vote(z - reach);
  }
}

// The sum of the squared distances of n samples from their middle.
template <class F>
FM_INLINE F spread_of(F n) {
  return n * (n * n - 1.f) * (1.f / 12);
}

template <class F>
FM_INLINE F share_of(F part, F whole) {
  return lesser(part / greater(whole, all<F>(kTiny)), all<F>(1));
}

// Sums over a window that slides down. They start afresh at each multiple of its length, from the
// level there, so rounding does not build up with depth.
template <bool kDetails, class L, class F = typename L::Value>
FM_INLINE void fit_fixed(const Rule& rule, const Planes<L>& planes) {
  const int window = rule.window, half = window / 2;
  const float length = static_cast<float>(window), per_spread = 1 / spread_of(length);
  const F none = not_a_number<F>();
  const auto log_at = [&](int z) {
    return z >= planes.begin && z < planes.end ? planes.logs[z] : F{};
  };

  for (int first = planes.begin / window * window; first < planes.end; first += window) {
    const F level = log_at(first);
    F sum{}, moment{}, squares{};
    for (int k = -half; k <= half; ++k) {
      const F value = log_at(first + k) - level;
      sum += value;
      moment += static_cast<float>(k) * value;
      if (kDetails) squares += value * value;
    }
    for (int z = first; z < lesser(first + window, planes.end); ++z) {
      if (z >= planes.begin) {
        const auto whole = (z + half < planes.end ? planes.counts[z + half] : F{}) >= length;
        const F slope = moment * per_spread;
        planes.signal[z] = whole ? rule.per_mm(slope) : none;
        if (kDetails) {
          planes.counts[z] = whole ? share_of(slope * moment, squares - sum * sum / length) : none;
        }
      }
      const F leaving = log_at(z - half) - level, entering = log_at(z + half + 1) - level;
      sum += entering - leaving;
      moment += static_cast<float>(half) * leaving + static_cast<float>(half + 1) * entering - sum;
      if (kDetails) squares += entering * entering - leaving * leaving;
    }
  }
  for (int z = planes.begin; kDetails && z < planes.end; ++z) {
    const F quality = planes.logs[z] = planes.counts[z];
    planes.counts[z] = quality >= 0.f ? all<F>(length * rule.step_um) : none;
  }
}

}  // namespace fastmargin
