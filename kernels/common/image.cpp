#include "common/image.h"

#include "common/error.h"
#include "common/grid.h"

namespace fastmargin {

Image as_image(const Array& array, const PixelFormat& format) {
  if (array.ndim != 3 || array.shape[2] != 3) {
    fail("the image must have shape (height, width, 3), not ", shape_text(array));
  }
  require(array.dtype == DType::kUInt8 || array.dtype == DType::kUInt16,
          "the image must be uint8 or uint16, not ", dtype_name(array.dtype));
  for (const int64_t side : {array.shape[0], array.shape[1]}) {
    require(side >= 1 && side <= kMaxSide, "the image's sides must be 1 to ", kMaxSide, " px, not ",
            side);
  }
  require(format.white_level >= 255 && format.white_level <= 65535,
          "white_level must be 255 to 65535, not ", format.white_level);

  Image image;
  image.data = static_cast<const uint8_t*>(array.data) + (format.bgr ? 2 * array.strides[2] : 0);
  image.height = array.shape[0];
  image.width = array.shape[1];
  image.row_stride = array.strides[0];
  image.pixel_stride = array.strides[1];
  image.channel_stride = format.bgr ? -array.strides[2] : array.strides[2];
  image.wide = array.dtype == DType::kUInt16;
  const int64_t gain = ((int64_t{255} << 24) + format.white_level / 2) / format.white_level;
  image.white_level = static_cast<uint16_t>(format.white_level);
  image.gain_high = static_cast<uint16_t>(gain >> 16);
  image.gain_low = static_cast<uint16_t>(gain);
  return image;
}

}  // namespace fastmargin
