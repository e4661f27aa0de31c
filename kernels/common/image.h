// A colour image of any strides and either depth, read as 8-bit RGB.
#pragma once

#include "common/array.h"
#include "common/numeric.h"

namespace fastmargin {

struct PixelFormat {
  bool bgr = false;
  int64_t white_level = 65535;  // the 16-bit value that maps to 255
};

struct Image {
  const uint8_t* data;  // the first pixel's red
  int64_t height, width;
  int64_t row_stride, pixel_stride, channel_stride;  // bytes
  bool wide;                                         // 16 bits a sample
  uint32_t white_level;
  uint32_t gain;  // 255 / white_level, with 24 fractional bits

  FM_INLINE const uint8_t* at(int64_t y, int64_t x) const {
    return data + y * row_stride + x * pixel_stride;
  }

  // Whether rows are already runs of 8-bit R, G, B.
  FM_INLINE bool packed() const { return !wide && pixel_stride == 3 && channel_stride == 1; }

  // The sample as stored.
  FM_INLINE uint32_t raw(const uint8_t* pixel, int channel) const {
    const uint8_t* sample = pixel + channel * channel_stride;
    return wide ? load<uint16_t>(sample) : *sample;
  }

  FM_INLINE uint32_t narrow(uint32_t raw16) const {
    return (lesser(raw16, white_level) * gain + (1u << 23)) >> 24;
  }

  // What shows the scale of 16-bit samples. White itself does not: it is also a fill and a marker.
  FM_INLINE bool is_bright(uint32_t raw16) const {
    return (raw16 > white_level / 4) & (raw16 < white_level);
  }
  FM_INLINE bool is_past_white(uint32_t raw16) const { return raw16 > white_level; }

  FM_INLINE uint32_t to_8_bits(uint32_t sample) const { return wide ? narrow(sample) : sample; }
};

// Throws unless `array` is H x W x 3, of uint8 or uint16.
Image as_image(const Array& array, const PixelFormat& format);

}  // namespace fastmargin
