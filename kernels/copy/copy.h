// Copies a host image of any strides into packed RGB rows, on several threads. One thread cannot
// fill pinned memory as fast as a GPU drains it.
#pragma once

#include "common/image.h"

namespace fastmargin {

// `out` has the image's shape and type, and aligned, packed rows any distance apart.
void copy_image(const Array& image, bool bgr, const Array& out, const Context& context);

struct CopyOp {
  Image image;
  uint8_t* out;
  int64_t out_row_stride;
};

}  // namespace fastmargin
