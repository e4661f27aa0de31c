// Runs each op on seeded shapes and strides, through every instruction set and through its CUDA
// code executed on the host, and requires the same bytes from all. Buffers have no slack, so the
// address sanitizer sees any stray access. The Python tests establish that the bytes are right.
#include <algorithm>
#include <cstdio>
#include <vector>

#include "agree.h"
#include "common/grid.h"
#include "gather/gather.h"
#include "max_pool/max_pool.h"
#include "region_means/region_means.h"
#include "scan/scan.h"
#include "texture/texture.h"

namespace fastmargin {
namespace {

// Packed, padded, with alpha or planar; 8 or 16 bits; any axis reversed.
Buffer random_image(int64_t height, int64_t width) {
  const DType dtype = between(0, 2) ? DType::kUInt8 : DType::kUInt16;
  const int64_t layout = between(0, 4);
  const int64_t stored_width = layout == 1 ? ceil_div(width, 4) * 4 : width;
  Buffer image = layout == 2 ? Buffer(dtype, {3, height, width})
                             : Buffer(dtype, {height, stored_width, layout == 3 ? 4 : 3});
  for (uint8_t& byte : image.bytes) byte = static_cast<uint8_t>(engine());
  Array& view = image.array;
  if (layout == 2) std::rotate(view.strides, view.strides + 1, view.strides + 3);
  view.shape[0] = height;
  view.shape[1] = width;
  view.shape[2] = 3;
  for (int axis = 0; axis < 3; ++axis) {
    if (between(0, 5)) continue;
    view.data = static_cast<uint8_t*>(view.data) + (view.shape[axis] - 1) * view.strides[axis];
    view.strides[axis] = -view.strides[axis];
  }
  return image;
}

PixelFormat random_format() { return {between(0, 3) == 0, between(30000, 65535)}; }

bool scan_agrees() {
  const int64_t height = between(1, 300), width = between(1, between(0, 29) ? 90 : 20000);
  const Buffer window = random_image(height, width);
  const int64_t y = between(0, 50), x = between(0, 50);
  const Placement at{y, x, y + height + between(0, 50), x + width + between(0, 50)};
  const int64_t patch_size = between(1, 120), threshold = between(60, 180);
  const int sign = between(0, 1) ? 1 : -1;
  const int64_t bins = between(0, std::min(at.image_height, at.image_width));
  const PixelFormat format = random_format();
  return back_ends_agree([&](Device device, const Context& context) {
    Buffer counts(DType::kInt64, {cells(at.image_height, patch_size).parts,
                                  cells(at.image_width, patch_size).parts});
    Buffer sums(DType::kInt64, {bins, bins, 3}), levels(DType::kInt64, {2});
    ScanTotals totals{counts.on(device), std::nullopt, levels.on(device), sign};
    if (bins) totals.sums = sums.on(device);
    scan(window.on(device), format, at, patch_size, threshold, totals, context);
    return joined({&counts, &sums, &levels});
  });
}

bool texture_agrees() {
  const int64_t height = between(1, 120), width = between(1, 120), patch_size = between(30, 600);
  const int64_t threshold = between(60, 180);
  const Buffer image = random_image(height, width);
  const PixelFormat format = random_format();
  return back_ends_agree([&](Device device, const Context& context) {
    Buffer sums(DType::kInt64,
                {cells(height, patch_size).parts, cells(width, patch_size).parts, kTextureSums});
    texture(image.on(device), format, {0, 0, height, width}, patch_size, threshold,
            patch_size / 99.0, sums.on(device), -1, context);
    return sums.bytes;
  });
}

DType random_float_type() {
  constexpr DType kTypes[] = {DType::kFloat32, DType::kBFloat16, DType::kFloat16};
  return kTypes[between(0, 2)];
}

bool gather_agrees() {
  const int64_t height = between(1, 90), width = between(1, 90);
  const int64_t count = between(0, between(0, 9) ? 3 : 140);
  const Buffer image = random_image(height, width);
  Buffer boxes(DType::kInt64, {count, 5});
  for (int64_t i = 0; i < count; ++i) {
    const int64_t y = between(0, height - 1), x = between(0, width - 1);
    const int64_t box[] = {y, x, between(1, height - y), between(1, width - x), between(0, 7)};
    std::memcpy(&boxes.bytes[i * sizeof box], box, sizeof box);
  }
  const std::vector<int64_t> shape{count, between(1, 40), between(1, 40), between(3, 4)};
  const DType dtype = random_float_type();
  const PixelFormat format = random_format();
  return back_ends_agree([&](Device device, const Context& context) {
    Buffer out(dtype, shape);
    std::fill(out.bytes.begin(), out.bytes.end(), device == kHost ? 0x11 : 0x22);
    gather(image.on(device), format, boxes.array, {{0.4f, 0.5f, 0.6f}, {0.2f, 0.3f, 0.25f}},
           out.on(device), context);
    return out.bytes;
  });
}

bool region_means_agree() {
  Buffer heat(DType::kFloat32, {between(1, 30), between(1, 30)});
  std::generate_n(static_cast<float*>(heat.array.data), heat.bytes.size() / sizeof(float),
                  [] { return static_cast<float>(between(0, 1000)) / 1000; });
  const int64_t scale = between(0, 1) ? 1 : 30000;
  const int64_t height = between(1, 500 * scale), width = between(1, 500 * scale);
  const int64_t patch_size = between(4 * scale, 200 * scale);
  const std::vector<int64_t> shape{cells(height, patch_size).parts, cells(width, patch_size).parts};
  return back_ends_agree([&](Device device, const Context& context) {
    Buffer means(DType::kFloat32, shape), important(DType::kBool, shape);
    region_means(heat.on(device), height, width, patch_size, 0.5f, means.on(device),
                 important.on(device), context);
    return joined({&means, &important});
  });
}

bool max_pool_agrees() {
  const DType dtype = random_float_type();
  const int64_t batch = between(1, 3), height = between(1, 20), width = between(1, 20);
  const int64_t channels = 8 * between(1, 10);
  Buffer in(dtype, {batch, height, width, channels});
  for (uint8_t& byte : in.bytes) byte = static_cast<uint8_t>(engine());
  return back_ends_agree([&](Device device, const Context& context) {
    Buffer out(dtype, {batch, ceil_div(height, 2), ceil_div(width, 2), channels});
    relu_max_pool(in.on(device), out.on(device), context);
    return out.bytes;
  });
}

}  // namespace
}  // namespace fastmargin

int main() {
  using namespace fastmargin;
  const std::pair<const char*, bool (*)()> ops[] = {{"scan", scan_agrees},
                                                    {"texture", texture_agrees},
                                                    {"gather", gather_agrees},
                                                    {"region_means", region_means_agree},
                                                    {"max_pool", max_pool_agrees}};
  constexpr int kCases = 300;
  int failures = 0;
  for (const auto& [name, agrees] : ops) {
    for (int i = 0; i < kCases; ++i) {
      if (agrees()) continue;
      std::printf("%s: case %d differs between back ends\n", name, i);
      ++failures;
    }
  }
  std::printf("%d cases an op, up to %s: %d differ\n", kCases, isa_name(best_isa()), failures);
  return failures != 0;
}
