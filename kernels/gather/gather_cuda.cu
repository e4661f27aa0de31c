#include <algorithm>

#include "common/dispatch.h"
#include "common/launch.cuh"
#include "gather/gather_math.h"

namespace fastmargin {
namespace {

// Boxes travel in the launch's 4 KB of arguments, which saves a copy and a buffer's lifetime.
constexpr int64_t kBoxesPerLaunch = 64;

// A thread makes one output pixel.
template <class T, bool kPacked>
struct GatherPixel {
  GatherOp op;
  T* out;  // the first of these boxes' patches
  Box boxes[kBoxesPerLaunch];

  FM_DEVICE void operator()(int64_t thread) const {
    const int64_t line = thread / op.out_width;
    Image source = crop(op.image, boxes[line / op.out_height]);
    if (kPacked) {  // as constants, these remove a branch and a multiplication from every load
      source.wide = false;
      source.channel_stride = 1;
    }
    const Taps down(line % op.out_height, source.height, op.out_height);
    const Taps across(thread % op.out_width, source.width, op.out_width);

    float sum[3] = {};
    for (int32_t x = across.begin; x < across.end; ++x) {
      float column[3] = {};
      for (int32_t y = down.begin; y < down.end; ++y) {
        const uint8_t* pixel = source.at(y, x);
        FM_UNROLL
        for (int c = 0; c < 3; ++c) {
          column[c] += down.weight(y) * static_cast<float>(source.to_8_bits(source.raw(pixel, c)));
        }
      }
      FM_UNROLL
      for (int c = 0; c < 3; ++c) sum[c] += across.weight(x) * column[c];
    }

    const float inverse = down.inverse_total() * across.inverse_total();
    T* to = out + thread * op.out_channels;
    FM_UNROLL
    for (int c = 0; c < 3; ++c) to[c] = round_to<T>(op.normalize(sum[c], inverse, c));
    if (op.out_channels == 4) to[3] = T{};
  }
};

template <class T, bool kPacked>
void launch(const GatherOp& op, Device device, void* stream) {
  const int64_t pixels = op.out_height * op.out_width;
  for (int64_t first = 0; first < op.count; first += kBoxesPerLaunch) {
    const int64_t count = std::min(kBoxesPerLaunch, op.count - first);
    GatherPixel<T, kPacked> body{
        op, static_cast<T*>(op.out) + first * pixels * op.out_channels, {}};
    std::copy_n(op.boxes + first, count, body.boxes);
    cuda::for_each(count * pixels, device, stream, body);
  }
}

}  // namespace

template <>
void run_cuda(const GatherOp& op, Device device, void* stream) {
  with_output_type(op, [&](auto type) {
    using T = decltype(type);
    (op.image.packed() ? launch<T, true> : launch<T, false>)(op, device, stream);
  });
}

}  // namespace fastmargin
