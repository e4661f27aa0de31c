#pragma once

#include "attenuation/ranges_math.h"
#include "attenuation/surface_math.h"

namespace fastmargin {

constexpr int kMaxReach = 100, kMaxLayers = 64;
constexpr int kWarp = 32;  // a GPU's workspace interleaves so many A-scans

struct Source {
  const uint8_t* data;
  int64_t height, width, y_stride, x_stride, z_stride;
  DType dtype;
  bool decibels;

  FM_INLINE const uint8_t* at(int64_t y, int64_t x) const {
    return data + y * y_stride + x * x_stride;
  }

  FM_INLINE float stored(const uint8_t* address) const {
    if (dtype == DType::kFloat32) return load<float>(address);
    if (dtype == DType::kFloat64) return static_cast<float>(load<double>(address));
    return dtype == DType::kUInt16 ? load<uint16_t>(address) : *address;
  }

  // The linear intensity, or kMissing. A negative one, left by subtracting a background, is 0.
  template <class F>
  FM_INLINE F linear(F value) const {
    if (decibels) return value < 380.f ? power_of_two(value * 0.33219281f) : all<F>(kMissing);
    return value < 1e38f ? greater(value, F{}) : all<F>(kMissing);
  }

  FM_INLINE float sample(const uint8_t* a_scan, int z) const {
    return linear(stored(a_scan + z * z_stride));
  }
};

// Half of a Gaussian. Smoothing adds in rising order of y and then of x, over the samples that have
// data, and divides by the weight of those, so an edge or a gap darkens nothing.
struct Taps {
  int reach;
  float weights[kMaxReach + 1];

  FM_INLINE float operator[](int64_t offset) const {
    return weights[offset < 0 ? -offset : offset];
  }
};

template <class F>
struct Weighted {
  F sum{}, weight{};

  FM_INLINE void add_sample(float tap, F sample) {
    sum += tap * greater(sample, F{});
    weight += sample < 0.f ? F{} : all<F>(tap);
  }

  FM_INLINE void add(float tap, const Weighted& column) {
    sum += tap * column.sum;
    weight += tap * column.weight;
  }

  FM_INLINE F mean(F centre) const { return centre < 0.f ? centre : sum * (1.f / weight); }
};

struct Layers {
  int count, thickness;
  int tops[kMaxLayers];  // below the surface
  float *intensity, *mu;
};

struct AttenuationOp {
  Source source;
  Taps along_y, along_x;
  Rule rule;
  Layers layers;
  int64_t first_row, rows;
  int64_t* surface;
  float *mu, *range_um, *r_squared;
  float* workspace;
  int64_t rows_at_once;

  FM_INLINE bool fits() const { return mu || layers.count; }

  // Writes one A-scan's surface and en face pixels. `fitted` is its mu, from `begin` to `end`.
  template <class L>
  FM_INLINE void store_pixels(int64_t row, int64_t x, int top, L fitted, int begin, int end) const {
    surface[row * source.width + x] = top;
    const uint8_t* a_scan = source.at(first_row + row, x);
    for (int k = 0; k < layers.count; ++k) {
      Weighted<float> light, fit;
      const int from = top + layers.tops[k];
      for (int z = from; top >= 0 && z < lesser(from + layers.thickness, rule.depth); ++z) {
        light.add_sample(1, source.sample(a_scan, z));
        if (z >= begin && z < end && fitted[z] == fitted[z]) fit.add(1, {fitted[z], 1});
      }
      const int64_t pixel = (k * rows + row) * source.width + x;
      const float enough = 0.5f * layers.thickness, none = not_a_number<float>();
      layers.intensity[pixel] = light.weight >= enough ? light.sum / light.weight : none;
      layers.mu[pixel] = fit.weight >= enough ? fit.sum / fit.weight : none;
    }
  }
};

// From the smoothed signal, returns the surface, and if `fits`, leaves the results in the planes.
template <class L, class F = typename L::Value>
FM_INLINE F analyse(const Rule& rule, bool fits, Planes<L>& planes) {
  const Survey<F> seen = survey(rule, planes.signal);
  const F surface = find_surface(rule, planes.signal, seen);
  planes.begin = planes.end = 0;
  if (!fits) return surface;

  const F top = surface < 0.f ? all<F>(rule.depth) : surface + static_cast<float>(rule.guard);
  const F bottom =
      surface < 0.f ? F{} : lesser(seen.end, surface + static_cast<float>(rule.needed));
  planes.end = Lanes<F>::at_least(bottom);
  planes.begin = lesser(Lanes<F>::at_most(top), planes.end);
  mark_runs(rule, planes, top, bottom, seen.peak);
  if (rule.method == FitMethod::kFixed) {
    rule.details ? fit_fixed<true>(rule, planes) : fit_fixed<false>(rule, planes);
    return surface;
  }
  find_ranges(rule, planes);
  if (rule.method == FitMethod::kDepthResolved) {
    fit_depth_resolved(rule, planes);
  } else {
    rule.details ? fit_adaptive<true>(rule, planes) : fit_adaptive<false>(rule, planes);
  }
  return surface;
}

}  // namespace fastmargin
