#include "attenuation/attenuation.h"

#include <cmath>

#include "attenuation/attenuation_math.h"
#include "common/dispatch.h"

namespace fastmargin {
namespace {

constexpr double kSigmaUm = 20, kReachUm = 50;
constexpr double kLeastLateralUm = kReachUm / kMaxReach, kLeastAxialUm = 0.1, kMostUm = 1e4;
constexpr int64_t kMaxDepth = 1 << 16, kMaxAcross = 1 << 24;

// In air.
constexpr double kThinnestTissueUm = 30;  // reflections from glass are thinner
constexpr double kSurfaceGuardUm = 14;    // the surface's own reflection, and its blur
constexpr double kSpeckleUm = 20;         // samples further apart have independent speckle

// Times the noise: 5 and 12 dB. The fixed fit subtracts none, so it must stop sooner.
constexpr double kCut = 3.16, kFixedCut = 16;

void require_within(const char* name, double value, double least, double most) {
  require(value >= least && value <= most, name, " must be from ", least, " to ", most, ", not ",
          value);
}

int samples(double length_um, double step_um, int least) {
  return greater(least, static_cast<int>(std::lround(length_um / step_um)));
}

Taps gaussian(double voxel_um, int64_t length) {
  Taps taps{static_cast<int>(lesser(smoothing_reach(voxel_um), length - 1)), {}};
  double total = 0;
  const auto bell = [&](int k) { return std::exp(-0.5 * std::pow(k * voxel_um / kSigmaUm, 2)); };
  for (int k = -taps.reach; k <= taps.reach; ++k) total += bell(k);
  for (int k = 0; k <= taps.reach; ++k) taps.weights[k] = static_cast<float>(bell(k) / total);
  return taps;
}

Source source_of(const OctScan& scan) {
  const Array& array = scan.intensity;
  require(array.ndim == 3, "the volume must be (y, x, z), not of shape ", shape_text(array));
  const auto [height, width, depth, _] = array.shape;
  require(lesser(height, lesser(width, depth)) >= 1 && greater(height, width) <= kMaxAcross &&
              depth <= kMaxDepth,
          "the volume must have sides of 1 to ", kMaxAcross, " and a depth of 1 to ", kMaxDepth,
          ", not shape ", shape_text(array));
  require(array.dtype == DType::kFloat32 || array.dtype == DType::kFloat64 ||
              array.dtype == DType::kUInt8 || array.dtype == DType::kUInt16,
          "the volume must be float32, float64, uint8 or uint16, not ", dtype_name(array.dtype));
  return {static_cast<const uint8_t*>(array.data),
          height,
          width,
          array.strides[0],
          array.strides[1],
          array.strides[2],
          array.dtype,
          scan.decibels};
}

Rule rule_of(const OctScan& scan, const FitSettings& settings) {
  const double air_um = scan.voxel_um[2];
  require_within("the voxel's depth in um", air_um, kLeastAxialUm, kMostUm);
  require_within("the noise", scan.noise, 0, 1e36);
  require_within("refractive_index", settings.refractive_index, 1, 4);
  require_within("window_um", settings.window_um, 1, kMostUm);
  const double step_um = air_um / settings.refractive_index;
  const bool fixed = settings.method == FitMethod::kFixed;

  Rule rule{};
  rule.method = settings.method;
  rule.depth = static_cast<int>(scan.intensity.shape[2]);
  rule.noise = static_cast<float>(scan.noise);
  rule.cut = greater(static_cast<float>(scan.noise * (fixed ? kFixedCut : kCut)), kTiny);
  rule.half_thickness = static_cast<int>(std::ceil(kThinnestTissueUm / 2 / air_um));
  rule.guard = samples(kSurfaceGuardUm, air_um, 1);
  rule.speckle = samples(kSpeckleUm, air_um, 1);
  rule.window = fixed ? 2 * samples(settings.window_um / 2 - step_um / 2, step_um, 1) + 1
                      : greater(3, static_cast<int>(std::ceil(settings.window_um / step_um)));
  rule.needed = rule.depth;
  rule.step_um = static_cast<float>(step_um);
  return rule;
}

float* dense_floats(const char* name, const std::optional<Array>& array,
                    std::initializer_list<int64_t> shape, Device device) {
  if (!array) return nullptr;
  require_dense(name, *array, shape, DType::kFloat32, device);
  return static_cast<float*>(array->data);
}

void add_layers(AttenuationOp& op, const EnFace& en_face, Device device) {
  const auto count = static_cast<int64_t>(en_face.depths_um.size());
  require(count >= 1 && count <= kMaxLayers, "give 1 to ", kMaxLayers, " depths, not ", count);
  require_within("thickness_um", en_face.thickness_um, 0, kMostUm);
  Layers& layers = op.layers;
  layers.count = static_cast<int>(count);
  layers.thickness = samples(en_face.thickness_um, op.rule.step_um, 1);
  int deepest = 0;
  for (int k = 0; k < count; ++k) {
    const double depth_um = en_face.depths_um[k];
    require_within("a layer's depth in um", depth_um, en_face.thickness_um / 2, 10 * kMostUm);
    layers.tops[k] = samples(depth_um - en_face.thickness_um / 2, op.rule.step_um, 0);
    deepest = greater(deepest, layers.tops[k] + layers.thickness);
  }
  const std::initializer_list<int64_t> shape{count, op.rows, op.source.width};
  layers.intensity = dense_floats("the en face intensity", en_face.intensity, shape, device);
  layers.mu = dense_floats("the en face attenuation", en_face.mu, shape, device);
  if (op.rule.method == FitMethod::kFixed && !op.mu) op.rule.needed = deepest + op.rule.window;
}

void add_workspace(AttenuationOp& op, const std::optional<Array>& workspace, Device device) {
  require(workspace.has_value(), "a GPU needs a workspace");
  const int64_t size = workspace->shape[0];
  op.workspace = dense_floats("the workspace", workspace, {size}, device);
  require(reinterpret_cast<uintptr_t>(op.workspace) % 16 == 0,
          "the workspace must be aligned to 16 bytes");
  const int64_t row = attenuation_workspace(1, op.source.width, op.rule.depth);
  require(size >= row, "the workspace must hold at least ", row, " floats, not ", size);
  op.rows_at_once = size / row;
}

}  // namespace

int64_t smoothing_reach(double voxel_um) {
  require_within("the voxel's width in um", voxel_um, kLeastLateralUm, kMostUm);
  // The slack keeps a spacing that was stored as a float, such as 10.0000001, from losing a tap.
  return static_cast<int64_t>(kReachUm / voxel_um + 1e-3);
}

int64_t attenuation_workspace(int64_t rows, int64_t width, int64_t depth) {
  require_within("rows", static_cast<double>(rows), 1, kMaxAcross);
  require_within("the width", static_cast<double>(width), 1, kMaxAcross);
  require_within("the depth", static_cast<double>(depth), 1, kMaxDepth);
  const int64_t row = ceil_div(width, kWarp) * kWarp * depth * kPlanes;
  require(rows <= INT64_MAX / row, "the workspace would be too large");
  return rows * row;
}

void attenuation(const OctScan& scan, const FitSettings& settings, const OctOutputs& outputs,
                 const std::optional<Array>& workspace, const Context& context) {
  const Device device = scan.intensity.device;
  AttenuationOp op{};
  op.source = source_of(scan);
  op.rule = rule_of(scan, settings);
  op.along_y = gaussian(scan.voxel_um[0], op.source.height);
  op.along_x = gaussian(scan.voxel_um[1], op.source.width);
  require(scan.first_row >= 0 && scan.rows >= 1 && scan.rows <= op.source.height - scan.first_row,
          "the volume has no ", scan.rows, " rows from row ", scan.first_row);
  op.first_row = scan.first_row;
  op.rows = scan.rows;

  const int64_t width = op.source.width, depth = op.rule.depth;
  op.rule.sensitivity = dense_floats("the sensitivity", settings.sensitivity, {depth}, device);
  require_dense("the surface", outputs.surface, {op.rows, width}, DType::kInt64, device);
  op.surface = static_cast<int64_t*>(outputs.surface.data);
  op.mu = dense_floats("mu", outputs.mu, {op.rows, width, depth}, device);
  op.range_um = dense_floats("range_um", outputs.range_um, {op.rows, width, depth}, device);
  op.r_squared = dense_floats("r_squared", outputs.r_squared, {op.rows, width, depth}, device);
  op.rule.details = op.range_um || op.r_squared;
  require(op.mu || !op.rule.details, "the fit's range and quality come only with mu");
  require(settings.method != FitMethod::kDepthResolved || !op.rule.details,
          "the depth-resolved method has no fitting range or quality");
  if (outputs.en_face) add_layers(op, *outputs.en_face, device);
  if (device != kHost) add_workspace(op, workspace, device);
  const std::optional<Array> none;
  const auto& layers = outputs.en_face;
  require_apart({outputs.surface, outputs.mu, outputs.range_um, outputs.r_squared,
                 layers ? layers->intensity : none, layers ? layers->mu : none, workspace},
                {scan.intensity, settings.sensitivity});
  dispatch(op, device, context);
}

}  // namespace fastmargin
