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
  uint16_t white_level;
  uint16_t gain_high, gain_low;  // 255 / white_level, with 24 fractional bits

  FM_INLINE const uint8_t* at(int64_t y, int64_t x) const {
    return data + y * row_stride + x * pixel_stride;
  }

  // Whether rows are already runs of 8-bit R, G, B.
  FM_INLINE bool packed() const { return !wide && pixel_stride == 3 && channel_stride == 1; }

  // The sample as stored.
  FM_INLINE uint16_t raw(const uint8_t* pixel, int channel) const {
    const uint8_t* sample = pixel + channel * channel_stride;
    return wide ? load<uint16_t>(sample) : *sample;
  }

  // Every step fits 16 bits, so a vector takes twice as many samples.
  FM_INLINE uint8_t narrow(uint16_t raw16) const {
    const uint16_t held = lesser(raw16, white_level);
    const auto carry = static_cast<uint16_t>(uint32_t{held} * gain_low >> 16);
    return static_cast<uint8_t>(static_cast<uint16_t>(held * gain_high + carry + 128) >> 8);
  }

  // What shows the scale of 16-bit samples. White itself does not: it is also a fill and a marker.
  FM_INLINE bool is_bright(uint16_t raw16) const {
    return (raw16 > static_cast<uint16_t>(white_level / 4)) & (raw16 < white_level);
  }
  FM_INLINE bool is_past_white(uint16_t raw16) const { return raw16 > white_level; }

  FM_INLINE uint32_t to_8_bits(uint16_t sample) const { return wide ? narrow(sample) : sample; }
};

// Throws unless `array` is H x W x 3, of uint8 or uint16.
Image as_image(const Array& array, const PixelFormat& format);

}  // namespace fastmargin
