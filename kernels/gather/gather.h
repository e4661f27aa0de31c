// Crops patches, resamples them with an antialiased bilinear filter, normalises them, and writes
// them as a network's input.
#pragma once

#include <array>

#include "common/image.h"

namespace fastmargin {

// Bounds on a side before and after resampling, which keep the filter's positions within 32 bits.
constexpr int64_t kMaxBoxSide = 1 << 16, kMaxOutputSide = 1 << 12;

// out = (value / 255 - mean) / std, for R, G and B.
struct Normalization {
  std::array<float, 3> mean, std;
};

// `boxes` is dense int64 on the host, N x 5: y, x, height, width and orientation. Of orientation,
// bit 0 mirrors left and right, bit 1 mirrors top and bottom, and bit 2 then transposes.
// `out` is dense, on the image's device: N x height x width x (3 or 4) of float32, bfloat16 or
// float16. A fourth channel is zero. Every back end writes the same bits.
void gather(const Array& image, const PixelFormat& format, const Array& boxes,
            const Normalization& normalization, const Array& out, const Context& context);

}  // namespace fastmargin
