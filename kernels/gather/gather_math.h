#pragma once

#include "gather/gather.h"

namespace fastmargin {

struct Box {
  int64_t y, x, height, width, orientation;
};

// The box as an image of its own. Mirroring and transposing only change strides.
FM_INLINE Image crop(Image image, const Box& box) {
  const bool mirror_x = box.orientation & 1, mirror_y = box.orientation & 2;
  const bool transpose = box.orientation & 4;
  image.data =
      image.at(box.y + (mirror_y ? box.height - 1 : 0), box.x + (mirror_x ? box.width - 1 : 0));
  const int64_t down = mirror_y ? -image.row_stride : image.row_stride;
  const int64_t across = mirror_x ? -image.pixel_stride : image.pixel_stride;
  image.row_stride = transpose ? across : down;
  image.pixel_stride = transpose ? down : across;
  image.height = transpose ? box.width : box.height;
  image.width = transpose ? box.height : box.width;
  return image;
}

// The triangle filter of output pixel `index` when `from` pixels become `to`. Positions are counted
// in units of 1 / (2 to) source pixels, in which every weight is an exact integer.
struct Taps {
  int32_t begin, end;  // source pixels of non-zero weight
  int32_t centre, radius, unit;

  FM_INLINE Taps(int64_t index, int64_t from, int64_t to)
      : centre(static_cast<int32_t>((2 * index + 1) * from)),
        radius(static_cast<int32_t>(2 * greater(from, to))),
        unit(static_cast<int32_t>(to)) {
    begin = greater(0, centre - radius + unit) / (2 * unit);
    end = lesser(static_cast<int32_t>(from), (centre + radius + unit - 1) / (2 * unit));
  }

  FM_INLINE float weight(int32_t pixel) const {
    const int32_t distance = (2 * pixel + 1) * unit - centre;
    return static_cast<float>(radius - greater(distance, -distance));
  }

  FM_INLINE float inverse_total() const {
    float total = 0;
    for (int32_t pixel = begin; pixel < end; ++pixel) total += weight(pixel);
    return 1 / total;
  }
};

struct GatherOp {
  Image image;
  const Box* boxes;  // host memory
  int64_t count;
  float scale[4], shift[4];  // zero for the fourth channel
  void* out;
  DType out_type;
  int64_t out_height, out_width, out_channels;

  // `sum` is filtered down the columns first, then along the row, each in rising order.
  FM_INLINE float normalize(float sum, float inverse_total, int channel) const {
    return sum * inverse_total * scale[channel] + shift[channel];
  }
};

// Calls run with a value of the output's element type.
template <class Run>
void with_output_type(const GatherOp& op, Run run) {
  if (op.out_type == DType::kFloat32) return run(float{});
  if (op.out_type == DType::kBFloat16) return run(BFloat16{});
  run(Float16{});
}

}  // namespace fastmargin
