// Any Image as runs of packed 8-bit RGB, so that each CPU kernel has one inner loop.
// Internal linkage gives each instruction set its own copy.
#pragma once

#include <vector>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "common/image.h"

namespace fastmargin {
namespace {

constexpr int64_t kPrefetchBytes = 6144;  // measured; the hardware's reach is too short

// The address need not exist.
FM_INLINE void prefetch([[maybe_unused]] const void* base, [[maybe_unused]] int64_t ahead) {
#ifdef __AVX2__
  _mm_prefetch(reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(base) + ahead),
               _MM_HINT_T0);
#endif
}

template <class T>
FM_INLINE void interleave(const uint8_t* __restrict from, int64_t pixel_stride,
                          int64_t channel_stride, int64_t pixels, T* __restrict to) {
  for (int64_t x = 0; x < pixels; ++x) {
    for (int c = 0; c < 3; ++c)
      to[3 * x + c] = load<T>(from + x * pixel_stride + c * channel_stride);
  }
}

// Copies part of a row as R, G, B, R, ... in its stored type T. The usual layouts are named so
// that the compiler sees constant strides, and vectorises them.
template <class T>
void copy_row(const Image& image, int64_t y, int64_t x, int64_t pixels, T* to) {
  constexpr int64_t kItem = sizeof(T);
  const uint8_t* from = image.at(y, x);
  const int64_t pixel = image.pixel_stride, channel = image.channel_stride;
  if (pixel == 3 * kItem && channel == kItem) {
    std::memcpy(to, from, 3 * kItem * pixels);
  } else if (pixel == 3 * kItem && channel == -kItem) {  // BGR
    interleave(from, 3 * kItem, -kItem, pixels, to);
  } else if (pixel == 4 * kItem && channel == kItem) {  // RGBA
    interleave(from, 4 * kItem, kItem, pixels, to);
  } else if (pixel == 4 * kItem && channel == -kItem) {  // BGRA
    interleave(from, 4 * kItem, -kItem, pixels, to);
  } else if (pixel == kItem) {  // planar
    interleave(from, kItem, channel, pixels, to);
  } else {
    interleave(from, pixel, channel, pixels, to);
  }
}

class RowReader {
 public:
  RowReader(const Image& image, int64_t max_pixels)
      : image_(image),
        bytes_(image.packed() ? 0 : 3 * max_pixels),
        words_(image.wide && !has_packed_words(image) ? 3 * max_pixels : 0) {}

  // Valid until the next call.
  const uint8_t* read(int64_t y, int64_t x, int64_t pixels) {
    if (image_.packed()) return image_.at(y, x);
    if (image_.wide) {
      samples_ = image_.at(y, x);
      if (!words_.empty()) {
        copy_row(image_, y, x, pixels, words_.data());
        samples_ = reinterpret_cast<const uint8_t*>(words_.data());
      }
      narrow(image_, samples_, 3 * pixels, bytes_.data());
    } else {
      copy_row(image_, y, x, pixels, bytes_.data());
    }
    return bytes_.data();
  }

  // The 16-bit samples behind the last read, of a wide image. They may be misaligned.
  const uint8_t* samples() const { return samples_; }

 private:
  static bool has_packed_words(const Image& image) {
    return image.pixel_stride == 6 && image.channel_stride == 2;
  }

  static void narrow(const Image image, const uint8_t* __restrict from, int64_t count,
                     uint8_t* __restrict to) {
    constexpr int64_t kRun = 128;
    const auto convert = [&](int64_t i) { to[i] = image.narrow(load<uint16_t>(from + 2 * i)); };
    int64_t done = 0;
    for (; done + kRun <= count; done += kRun) {
      for (int64_t line = 0; line < 2 * kRun; line += 64)
        prefetch(from, 2 * done + line + kPrefetchBytes);
      for (int64_t i = 0; i < kRun; ++i) convert(done + i);
    }
    for (; done < count; ++done) convert(done);
  }

  Image image_;
  std::vector<uint8_t> bytes_;
  std::vector<uint16_t> words_;
  const uint8_t* samples_ = nullptr;
};

}  // namespace
}  // namespace fastmargin
