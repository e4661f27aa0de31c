#include "gather/gather.h"

#include <cmath>

#include "common/dispatch.h"
#include "gather/gather_math.h"

namespace fastmargin {
namespace {

void check_box(const Box& box, int64_t index, const Image& image) {
  require(
      box.height >= 1 && box.height <= kMaxBoxSide && box.width >= 1 && box.width <= kMaxBoxSide,
      "box ", index, " must have sides of 1 to ", kMaxBoxSide, " px");
  require(box.y >= 0 && box.y <= image.height - box.height && box.x >= 0 &&
              box.x <= image.width - box.width,
          "box ", index, " reaches outside the image");
  require(box.orientation >= 0 && box.orientation < 8, "box ", index,
          " must have an orientation of 0 to 7");
}

}  // namespace

void gather(const Array& image, const PixelFormat& format, const Array& boxes,
            const Normalization& normalization, const Array& out, const Context& context) {
  GatherOp op{};
  op.image = as_image(image, format);
  op.count = boxes.shape[0];
  require_dense("boxes", boxes, {op.count, 5}, DType::kInt64, kHost);
  op.boxes = static_cast<const Box*>(boxes.data);
  for (int64_t i = 0; i < op.count; ++i) check_box(op.boxes[i], i, op.image);

  op.out = out.data;
  op.out_type = out.dtype;
  op.out_height = out.shape[1];
  op.out_width = out.shape[2];
  op.out_channels = out.shape[3] == 4 ? 4 : 3;
  require(
      out.dtype == DType::kFloat32 || out.dtype == DType::kBFloat16 || out.dtype == DType::kFloat16,
      "out must be float32, bfloat16 or float16, not ", dtype_name(out.dtype));
  require_dense("out", out, {op.count, op.out_height, op.out_width, op.out_channels}, out.dtype,
                image.device);
  for (const int64_t side : {op.out_height, op.out_width}) {
    require(side >= 1 && side <= kMaxOutputSide, "out must have sides of 1 to ", kMaxOutputSide);
  }

  for (int c = 0; c < 3; ++c) {
    const float mean = normalization.mean[c], deviation = normalization.std[c];
    // These bounds keep every output within the range of float16.
    require(std::abs(mean) <= 10 && deviation >= 1e-3f && std::isfinite(deviation),
            "mean must be within 10 of zero, and std finite and at least 0.001, on the scale where "
            "white is 1");
    op.scale[c] = 1 / (255 * deviation);
    op.shift[c] = -mean / deviation;
  }
  require_apart({out}, {image, boxes});
  dispatch(op, image.device, context);
}

}  // namespace fastmargin
