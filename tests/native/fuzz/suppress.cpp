#include "suppress/suppress.h"

#include "capi/calls.h"
#include "cases.h"

namespace fuzz {
namespace {

// Crowded polygons. Short or missing rays make outlines that touch and cross themselves.
Case suppress() {
  const int64_t count = between(0, 30), ray_count = one_of({3, 4, 8, 32, one_in(4) ? 128 : 5});
  const double centre = one_of({0, 0, -500, 4194000}), longest = one_of({2, 4, 12, 60, 1024});
  const bool gappy = one_in(2);
  Argument origins(kDense, FM_FLOAT32, {count, 2}), rays(kDense, FM_FLOAT32, {count, ray_count});
  for (int64_t i = 0; i < origins.size(); ++i) origins.set(i, centre + between(-40, 40) / 4.0);
  for (int64_t i = 0; i < rays.size(); ++i) {
    rays.set(i, gappy && one_in(2) ? 0 : longest * between(0, 1000) / 1000);
  }
  if (count) origins.set(0, mostly(centre)), rays.set(0, mostly(longest));
  return {{origins, rays, {kOutput, FM_UINT8, {count}}},
          [overlap = mostly(between(0, 10) / 10.f),
           open_from_y = mostly<float>(one_in(3) ? centre + 10 : INFINITY)](const Arrays& a, int) {
            using fastmargin::view;
            return fastmargin::guarded([&] {
              fastmargin::suppress(view("origins", a[0]), view("rays", a[1]), overlap, open_from_y,
                                   view("fates", a[2]));
            });
          }};
}

const Op kOp{"suppress", 100, suppress, Op::kHostOnly};

}  // namespace
}  // namespace fuzz
