// The mean, over each cell, of a small map upsampled bilinearly to the image's size (half-pixel
// centres, clamped edges), and whether it reaches a threshold. The large map is never built.
#pragma once

#include "common/array.h"

namespace fastmargin {

// `heat` is 2-D float32 or float64, of any strides. `means` (float32) and `important` (bool) are
// dense, cell rows x cell columns, on its device. A NaN in the map makes the cells near it NaN.
void region_means(const Array& heat, int64_t height, int64_t width, int64_t patch_size,
                  float threshold, const Array& means, const Array& important,
                  const Context& context);

}  // namespace fastmargin
