// The ops of the whole-surface pipeline. Those that C lacks are called through their own fronts.
#include "capi/calls.h"
#include "cases.h"
#include "copy/copy.h"
#include "max_pool/max_pool.h"
#include "texture/texture.h"

namespace fuzz {
namespace {

using fastmargin::guarded;
using fastmargin::view;

Argument image(int64_t height, int64_t width) {
  return Argument(kStrided, one_in(3) ? FM_UINT16 : FM_UINT8, {height, width, 3}).randomised();
}

// With no pixels yet.
fm_image format() {
  return {{}, mostly<int32_t>(one_in(4)), mostly<int32_t>(between(one_in(2) ? 255 : 30000, 65535))};
}

// One cell, where the true grid is refused or too large to hold.
Shape grid(int64_t height, int64_t width, int64_t patch_size) {
  int64_t rows = 1, cols = 1;
  fm_cell_count(height, patch_size, &rows);
  fm_cell_count(width, patch_size, &cols);
  return rows * cols <= 1 << 18 ? Shape{rows, cols} : Shape{1, 1};
}

Case scan() {
  int64_t height = between(1, 100), width = between(1, 90);
  if (one_in(40)) height = between(1, 3), width = between(16000, 34000);  // several stripes
  if (one_in(60)) height = between(520, 600), width = 500;                // several threads
  const int64_t y = between(0, 50), x = between(0, 50), below = between(0, 50);
  const fm_placement at{mostly(y), mostly(x), mostly(y + height + below),
                        mostly(x + width + between(0, 50))};
  const int64_t patch_size = mostly(between(width > 400 ? 8 : 1, one_in(3) ? 600 : 40));
  const int64_t side = std::min<int64_t>(one_in(2) ? 3 : 150, y + height);
  const Shape bins{between(1, side), between(1, std::min(side, x + width)), 3};
  return {{image(height, width),
           {kTotals, FM_INT64, grid(at.image_height, at.image_width, patch_size)},
           {kTotals, FM_INT64, one_in(3) ? Shape{} : bins},
           {kTotals, FM_INT64, one_in(4) ? Shape{} : Shape{2}}},
          [=, window = format(), threshold = mostly<int32_t>(between(60, 180)),
           sign = mostly(one_of({1, -1}))](const Arrays& a, int threads) mutable {
            window.pixels = *a[0];
            return fm_scan(&window, &at, patch_size, threshold, sign, a[1], a[2], a[3], threads,
                           nullptr);
          }};
}

Case texture() {
  const int64_t height = between(1, 100), width = between(1, 100), side = between(50, 300);
  const int64_t patch_size = one_in(2) ? side : mostly(side);
  const fastmargin::Placement at{mostly<int64_t>(0), mostly<int64_t>(0), mostly(height), width};
  Shape sums = grid(at.image_height, width, patch_size);
  if (sums[0] * sums[1] > 100) sums = {1, 1};  // a cell takes as long whatever its size
  sums.push_back(fastmargin::kTextureSums);
  return {{image(height, width), {kTotals, FM_INT64, sums}},
          [=, given = format(), threshold = mostly(between(60, 180)), step_px = mostly(side / 49.0),
           sign = mostly(one_of({1, -1}))](const Arrays& a, int threads) {
            return guarded([&] {
              fastmargin::texture(
                  view("window", a[0]), {given.channel_order == FM_BGR, given.white_level}, at,
                  patch_size, threshold, step_px, view("sums", a[1]), sign, {threads});
            });
          }};
}

Case gather() {
  const int64_t height = between(1, 70), width = between(1, 70);
  const bool many = one_in(12);  // for several launches
  const int64_t count = between(0, many ? 140 : 3), side = many ? 4 : one_in(40) ? 130 : 24;
  Argument boxes(kPointer, FM_INT64, {count, 5});
  for (int64_t i = 0; i < count; ++i) {
    const int64_t y = between(0, height - 1), x = between(0, width - 1);
    int64_t box[] = {y, x, between(1, height - y), between(1, width - x), between(0, 7)};
    int64_t& field = box[between(0, 4)];
    field = mostly(field);
    std::memcpy(&boxes.values[i * sizeof box], box, sizeof box);
  }
  const fm_normalization normalization{{0.4f, mostly(0.5f), 0.6f}, {0.2f, 0.3f, mostly(0.25f)}};
  return {{image(height, width),
           boxes,
           {kOutput,
            one_of({FM_FLOAT32, FM_BFLOAT16, FM_FLOAT16}),
            {count, between(1, side), between(1, side), between(3, 4)}}},
          [=, source = format()](const Arrays& a, int threads) mutable {
            source.pixels = *a[0];
            return fm_gather(&source, static_cast<const fm_box*>(a[1]->data), count, &normalization,
                             a[2], threads, nullptr);
          }};
}

Case region_means() {
  Argument heat(kStrided, one_of({FM_FLOAT32, FM_FLOAT64}), {between(1, 30), between(1, 30)});
  for (int64_t i = 0; i < heat.size(); ++i) heat.set(i, between(0, 1000) / 1000.0);
  heat.set(between(0, heat.size() - 1), mostly(0.5));
  const int64_t scale = one_of({1, 30000}), patch_size = mostly(between(10 * scale, 200 * scale));
  const int64_t height = mostly(between(1, 500 * scale)), width = mostly(between(1, 500 * scale));
  const Shape shape = grid(height, width, patch_size);
  return {{heat, {kOutput, FM_FLOAT32, shape}, {kOutput, FM_BOOL, shape}},
          [=, threshold = mostly(0.5f)](const Arrays& a, int threads) {
            return fm_region_means(a[0], height, width, patch_size, threshold, a[1], a[2], threads,
                                   nullptr);
          }};
}

Case max_pool() {
  const int32_t dtype = one_of({FM_FLOAT32, FM_BFLOAT16, FM_FLOAT16, FM_UINT8});
  const int64_t batch = between(0, 3), height = between(0, 12), width = between(0, 12);
  const int64_t channels = 16 / item_size(dtype) * between(0, 9) + (careless && one_in(8));
  return {{Argument(kDense, dtype, {batch, height, width, channels}).randomised(),
           {kOutput, dtype, {batch, (height + 1) / 2, (width + 1) / 2, channels}}},
          [](const Arrays& a, int threads) {
            return guarded([&] { relu_max_pool(view("in", a[0]), view("out", a[1]), {threads}); });
          }};
}

Case copy() {
  const Argument from = image(between(1, 30), between(1, 90));
  return {
      {from, {kOutput, from.dtype, from.shape}}, [bgr = one_in(2)](const Arrays& a, int threads) {
        return guarded([&] { copy_image(view("image", a[0]), bgr, view("out", a[1]), {threads}); });
      }};
}

const Op kOps[] = {{"scan", 300, scan},         {"texture", 100, texture},
                   {"gather", 300, gather},     {"region_means", 200, region_means},
                   {"max_pool", 200, max_pool}, {"copy", 200, copy, Op::kHostOnly}};

}  // namespace
}  // namespace fuzz
