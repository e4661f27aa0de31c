// Runs MSER on seeded images through every instruction set, and through its CUDA code on racing
// host threads, and requires the same bytes from all. The two build their trees in unrelated ways.
#include <algorithm>
#include <cstdio>

#include "agree.h"
#include "common/launch.cuh"
#include "mser/mser.h"

namespace fastmargin {
namespace {

int64_t regions_found = 0;

// Cones and plateaus under noise, stored with gaps, and with any axis reversed.
Buffer random_gray(const std::vector<int64_t>& shape) {
  std::vector<int64_t> stored = shape;
  const int64_t gap = between(0, 3) ? 1 : 3;
  stored.back() *= gap;
  Buffer gray(DType::kUInt8, stored);
  const int64_t width = stored.back(), noise = between(0, 1) ? between(0, 3) : between(0, 255);
  const int64_t period = between(2, 150), slope = between(0, 9), base = between(0, 255);
  for (int64_t i = 0; i < static_cast<int64_t>(gray.bytes.size()); ++i) {
    const int64_t distance =
        std::abs(i / width % period - period / 2) + std::abs(i % width / gap % period - period / 2);
    gray.bytes[i] = static_cast<uint8_t>(
        std::clamp<int64_t>(base + between(0, noise) - distance * slope / 2, 0, 255));
  }
  Array& view = gray.array;
  view.shape[view.ndim - 1] /= gap;
  view.strides[view.ndim - 1] *= gap;
  for (int axis = 0; axis < view.ndim; ++axis) {
    if (between(0, 5)) continue;
    view.data = static_cast<uint8_t*>(view.data) + (view.shape[axis] - 1) * view.strides[axis];
    view.strides[axis] = -view.strides[axis];
  }
  return gray;
}

bool mser_agrees(const std::vector<int64_t>& shape) {
  const Buffer gray = random_gray(shape);
  const bool dark = between(0, 1), with_table = between(0, 5);
  const int64_t min_area = between(0, 20);
  const mser::Settings settings{
      between(0, 12), min_area, min_area + (between(0, 3) ? between(0, 600) : INT32_MAX),
      static_cast<float>(between(1, 40)) / 4, static_cast<float>(between(0, 9)) / 10};
  cuda::host_threads = static_cast<int>(between(1, 4));
  return back_ends_agree([&](Device device, const Context& context) {
    Buffer mask(DType::kBool, shape), table(DType::kInt64, {0, mser::kColumns});
    const uint8_t litter = device == kHost ? 0x11 : 0x22;
    std::fill(mask.bytes.begin(), mask.bytes.end(), litter);
    const auto make_table = [&](int64_t regions) -> std::optional<Array> {
      if (device != kHost) regions_found += regions;
      if (!with_table) return std::nullopt;
      table = Buffer(DType::kInt64, {regions, mser::kColumns});
      std::fill(table.bytes.begin(), table.bytes.end(), litter);
      return table.on(device);
    };
    if (between(0, 1)) {
      mser::find(gray.on(device), dark, settings, mask.on(device), make_table, context);
    } else {
      mser::select(mser::build_tree(gray.on(device), dark, context), settings, mask.on(device),
                   make_table, context);
    }
    return joined({&mask, &table});
  });
}

// Most are small or thin. Every 25th has seams both ways, and work for several threads.
std::vector<int64_t> shape_of_case(int i) {
  if (i % 25 == 0) return {between(513, 540), between(257, 280)};
  switch (i % 4) {
    case 0:
      return {between(1, 4), between(1, 30), between(1, 70)};
    case 1:
      return {between(1, 5), between(250, 800)};
    case 2:
      return {between(250, 1100), between(1, 4)};
    default:
      return {between(1, 50), between(1, 140)};
  }
}

}  // namespace
}  // namespace fastmargin

int main() {
  using namespace fastmargin;
  constexpr int kCases = 150;
  int failures = 0;
  for (int i = 0; i < kCases; ++i) {
    if (mser_agrees(shape_of_case(i))) continue;
    std::printf("mser: case %d differs between back ends\n", i);
    ++failures;
  }
  std::printf("%d cases with %lld regions, up to %s: %d differ\n", kCases,
              static_cast<long long>(regions_found), isa_name(best_isa()), failures);
  return failures != 0 || regions_found < 10 * kCases;
}
