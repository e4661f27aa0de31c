// The tissue's surface and its attenuation coefficient, from an OCT volume, in one pass: lateral
// smoothing, the surface, correction for the system's sensitivity, the logarithm and the fit.
// docs/oct.md states the methods.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "common/array.h"

namespace fastmargin {

enum class FitMethod { kFixed, kAdaptive, kDepthResolved };

// The surface of an A-scan that has none.
constexpr int64_t kNoTissue = -1, kNoData = -2;

struct OctScan {
  Array intensity;  // (y, x, z): float32, float64, uint8 or uint16, of any strides. NaN is no data.
  bool decibels;
  std::array<double, 3> voxel_um;  // depth in air
  double noise;                    // the mean linear intensity where there is no signal, or 0
  // The rows to compute. Those around them are read for smoothing: given `smoothing_reach` of them
  // on each side, a slab has the bits that it has in the whole volume.
  int64_t first_row, rows;
};

struct FitSettings {
  FitMethod method = FitMethod::kAdaptive;
  double refractive_index = 1.38;
  double window_um = 100;              // in tissue: the fixed range, or the least adaptive one
  std::optional<Array> sensitivity{};  // z, dense float32: confocal function times roll-off
};

// Means over layers that follow the surface. A mean of under half of a layer's samples is NaN.
struct EnFace {
  std::vector<double> depths_um;  // of the layers' middles below the surface, in tissue
  double thickness_um;
  Array intensity, mu;  // (depths, rows, x), float32. The intensity is linear, and not smoothed.
};

// All dense, on the scan's device. What is absent is not computed.
struct OctOutputs {
  Array surface;  // (rows, x), int64
  // (rows, x, z), float32, NaN where there is no valid fit: per mm, the length of the range fitted,
  // and the share of the variance that the line explains. Depth-resolved has only the first.
  std::optional<Array> mu{}, range_um{}, r_squared{};
  std::optional<EnFace> en_face{};
};

// How many neighbours on each side the smoothing reads, along an axis of this spacing.
int64_t smoothing_reach(double voxel_um);

// The floats of workspace with which a GPU takes `rows` rows at once.
int64_t attenuation_workspace(int64_t rows, int64_t width, int64_t depth);

// On a GPU, `workspace` is dense 1-D float32, aligned to 16 bytes, with room for one row or more.
// The host needs none.
void attenuation(const OctScan& scan, const FitSettings& settings, const OctOutputs& outputs,
                 const std::optional<Array>& workspace, const Context& context);

}  // namespace fastmargin
