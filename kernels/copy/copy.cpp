#include "copy/copy.h"

#include "common/dispatch.h"

namespace fastmargin {

void copy_image(const Array& image, bool bgr, const Array& out, const Context& context) {
  const Image from = as_image(image, {bgr}), to = as_image(out, {});
  const int64_t item = item_size(image.dtype);
  require(image.device == kHost && out.device == kHost, "both images must be in host memory");
  require(to.height == from.height && to.width == from.width && out.dtype == image.dtype,
          "out must have the image's shape and type");
  require(to.channel_stride == item && (to.width == 1 || to.pixel_stride == 3 * item) &&
              (to.height == 1 || to.row_stride >= 3 * item * to.width) &&
              to.row_stride % item == 0 && reinterpret_cast<uintptr_t>(out.data) % item == 0,
          "out must have aligned, packed rows");
  require_apart({out}, {image});
  dispatch_cpu(CopyOp{from, static_cast<uint8_t*>(out.data), to.row_stride}, context.threads);
}

}  // namespace fastmargin
