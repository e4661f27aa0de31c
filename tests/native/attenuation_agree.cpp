// Runs the OCT kernel on seeded volumes through every instruction set and through its CUDA code
// executed on the host, and requires the same bytes from all. The Python tests establish that the
// bytes are right.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "agree.h"
#include "attenuation/attenuation.h"
#include "check.h"

namespace fastmargin {
namespace {

int64_t fitted_voxels = 0;

// Layers under an uneven surface and a coverslip, with speckle and a noise floor of 1.
std::vector<double> random_a_scan(int64_t depth, bool with_gaps) {
  std::exponential_distribution<double> speckle;
  std::vector<double> light(depth);
  const int64_t surface = between(0, 30) ? between(20, 26) : between(0, depth);
  const bool missing = with_gaps && between(0, 15) == 0;
  double level = 2000;
  for (int64_t z = 0; z < depth; ++z) {
    if (z >= surface) level *= z % 53 == 0 ? 4 : (z % 67 == 0 ? 0.1 : 0.98);
    light[z] = (1 + (z >= surface || z == 8 ? level : 0)) * speckle(engine);
    if (missing || (with_gaps && between(0, 999) == 0)) light[z] = NAN;
  }
  return light;
}

template <class T>
void put(void* address, double value) {
  const auto stored = static_cast<T>(value);
  std::memcpy(address, &stored, sizeof stored);
}

// Of any type, with z innermost or as a stack of B-scans, and with any axis reversed.
Buffer random_volume(int64_t height, int64_t width, int64_t depth, bool decibels) {
  constexpr DType kTypes[] = {DType::kFloat32, DType::kFloat32, DType::kFloat64, DType::kUInt16,
                              DType::kUInt8};
  const DType dtype = kTypes[between(0, 4)];
  Buffer volume(dtype, {height, width, depth});
  Array& view = volume.array;
  if (between(0, 3) == 0) {
    view.strides[1] = item_size(dtype);
    view.strides[2] = width * item_size(dtype);
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (between(0, 5)) continue;
    view.data = static_cast<uint8_t*>(view.data) + (view.shape[axis] - 1) * view.strides[axis];
    view.strides[axis] = -view.strides[axis];
  }
  const bool with_gaps = item_size(dtype) >= 4 && between(0, 1);
  for (int64_t a_scan = 0; a_scan < height * width; ++a_scan) {
    const std::vector<double> light = random_a_scan(depth, with_gaps && a_scan % 97 < 20);
    for (int64_t z = 0; z < depth; ++z) {
      const double value = decibels ? 10 * std::log10(light[z]) : light[z];
      void* at = static_cast<uint8_t*>(view.data) + a_scan / width * view.strides[0] +
                 a_scan % width * view.strides[1] + z * view.strides[2];
      if (dtype == DType::kFloat32) put<float>(at, value);
      if (dtype == DType::kFloat64) put<double>(at, value);
      if (dtype == DType::kUInt16) put<uint16_t>(at, std::clamp(value, 0.0, 65535.0));
      if (dtype == DType::kUInt8) put<uint8_t>(at, std::clamp(value, 0.0, 255.0));
    }
  }
  return volume;
}

bool attenuation_agrees(int number) {
  const bool large = number % 30 == 0;  // enough for several threads
  const int64_t height = large ? 36 : between(1, 6), width = large ? 20 : between(1, 40);
  const int64_t depth = large ? 200 : between(1, 300);
  const int64_t first = large ? 0 : between(0, height - 1);
  const int64_t rows = large ? height : between(1, height - first);
  const bool decibels = between(0, 1);
  const Buffer volume = random_volume(height, width, depth, decibels);
  constexpr double kSpacings[] = {20, 20, 20, 60, 12, 5};
  const std::array<double, 3> voxel_um{kSpacings[between(0, 4)], kSpacings[between(0, 5)],
                                       between(20, 80) / 10.0};
  const double noise = between(0, 5) ? 1 : 0;
  const auto method = static_cast<FitMethod>(between(0, 2));
  const bool with_mu = between(0, 3), with_layers = between(0, 1), calibrated = between(0, 1);
  const bool details = with_mu && method != FitMethod::kDepthResolved && between(0, 1);
  const int64_t rows_at_once = between(1, rows);
  Buffer sensitivity(DType::kFloat32, {depth});
  for (int64_t z = 0; z < depth; ++z) put<float>(&sensitivity.bytes[4 * z], 1 / (1 + 0.01 * z));

  return back_ends_agree([&](Device device, const Context& context) {
    Buffer surface(DType::kInt64, {rows, width}), mu(DType::kFloat32, {rows, width, depth});
    Buffer range(DType::kFloat32, {rows, width, depth}), fit(DType::kFloat32, {rows, width, depth});
    Buffer light(DType::kFloat32, {2, rows, width}), layers(DType::kFloat32, {2, rows, width});
    Buffer workspace(DType::kFloat32, {attenuation_workspace(rows_at_once, width, depth)});
    std::fill(workspace.bytes.begin(), workspace.bytes.end(), 0x42);
    FitSettings settings{method};
    if (calibrated) settings.sensitivity = sensitivity.on(device);
    OctOutputs outputs{surface.on(device)};
    if (with_mu) outputs.mu = mu.on(device);
    if (details) outputs.range_um = range.on(device);
    if (details) outputs.r_squared = fit.on(device);
    if (with_layers) outputs.en_face = EnFace{{20, 200}, 40, light.on(device), layers.on(device)};
    attenuation({volume.on(device), decibels, voxel_um, noise, first, rows}, settings, outputs,
                workspace.on(device), context);
    const auto* values = static_cast<const float*>(mu.array.data);
    fitted_voxels +=
        std::count_if(values, values + rows * width * depth, [](float value) { return value > 0; });
    return joined({&surface, &mu, &range, &fit, &light, &layers});
  });
}

}  // namespace
}  // namespace fastmargin

int main() {
  using namespace fastmargin;
  constexpr int kCases = 120;
  int failures = 0;
  for (int i = 0; i < kCases; ++i) {
    if (attenuation_agrees(i)) continue;
    std::printf("attenuation: case %d differs between back ends\n", i);
    ++failures;
  }
  CHECK(fitted_voxels > 100000);  // volumes of NaN would agree too
  std::printf("%d cases, up to %s: %d differ\n", kCases, isa_name(best_isa()), failures);
  return failures != 0;
}
