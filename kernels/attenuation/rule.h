#pragma once

#include "attenuation/attenuation.h"
#include "attenuation/lanes.h"

namespace fastmargin {

// What is done to each A-scan. Lengths are in samples, and levels are linear intensities.
struct Rule {
  FitMethod method;
  bool details;  // the fit's range and quality are wanted
  int depth;
  int half_thickness;  // of the thinnest thing that counts as tissue
  int guard;           // from the surface to the first sample fitted
  int speckle;         // samples so far apart are independent
  int window;          // the fixed range, which is odd, or the least adaptive one
  int needed;          // nothing further below the surface is wanted
  float noise, cut;    // only signal above the cut is fitted
  float step_um;       // in tissue
  const float* sensitivity;

  // From the slope of the logarithm, a sample.
  template <class F>
  FM_INLINE F per_mm(F slope) const {
    return slope * (-500.f / step_um);
  }
};

// A smoothed sample where the volume has no data.
constexpr float kMissing = -1;

}  // namespace fastmargin
