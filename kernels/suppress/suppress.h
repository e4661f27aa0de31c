// Greedy suppression of star-convex polygons: each is kept unless it shares more than `overlap` of
// the smaller one's area with one that was kept before it.
//
// Areas are those of the stardist package, so that the same polygons survive: vertices are cut to
// whole pixels, and the points where edges cross are rounded to whole pixels.
#pragma once

#include "common/array.h"

namespace fastmargin {

enum class Fate : uint8_t { kSuppressed, kKept, kUndecided };

constexpr int kMaxRays = 128;
constexpr float kMaxRayLength = 1024;
constexpr float kMaxOrigin = 1 << 22;

// `origins` is count x 2 (x, y) and `rays` is count x rays, both float32, with the best first. Ray
// k of n points at the angle 2 pi k / n from x towards y. `fates` is uint8. All are dense, on the
// host.
//
// For an image that arrives from the top down: polygons yet to come lie wholly at or below
// `open_from_y`, which is infinite if none will. A fate that they could change is kUndecided. Given
// again with those that follow, the undecided get the fates that one call on all would give.
void suppress(const Array& origins, const Array& rays, float overlap, float open_from_y,
              const Array& fates);

}  // namespace fastmargin
