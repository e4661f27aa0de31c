// What each cell looks like: sums of colour and of detail over a lattice of its pixels.
#pragma once

#include "scan/scan.h"

namespace fastmargin {

// Detail is the size of a second difference, |2 p[i] - p[i - step] - p[i + step]|, with neighbours
// clamped to the cell. The fine step is `step_px`, and the coarse step four times that, rounded.
enum TextureSum {
  kSamples,                // lattice points that are foreground; no other adds to any sum
  kColour,                 // R, G, B
  kClipped = kColour + 3,  // points with a channel of 254 or more
  kCoarse,                 // R, G, B; across plus down
  kFine = kCoarse + 3,     // across, down; of all three channels
  kTextureSums = kFine + 2
};

// Adds to `sums`, a dense int64 array of cell rows x cell columns x kTextureSums on the window's
// device. The window must be whole cells. A `sign` of -1 takes it back out.
void texture(const Array& window, const PixelFormat& format, const Placement& placement,
             int64_t patch_size, int64_t threshold, double step_px, const Array& sums, int sign,
             const Context& context);

}  // namespace fastmargin
