// The CUDA code runs on racing host threads, and builds its tree in an unrelated way to the CPU's.
#include "cases.h"

namespace fuzz {
namespace {

// Most are small or thin. A few have seams both ways, and work for several threads.
Shape any_shape() {
  if (one_in(60)) return {between(513, 540), between(257, 280)};
  return one_of<Shape>({{between(0, 4), between(1, 30), between(1, 70)},
                        {between(1, 5), between(250, 800)},
                        {between(250, 1100), between(1, 4)},
                        {between(1, 50), between(1, 140)},
                        {between(1, 3), between(1, 3)}});
}

// Cones and plateaus under noise.
Argument image(const Shape& shape) {
  Argument gray(kStrided, FM_UINT8, shape);
  const int64_t width = shape.back(), noise = between(0, one_of({3, 255}));
  const int64_t period = between(2, 150), slope = between(0, 9), base = between(0, 255);
  for (int64_t i = 0; i < gray.size(); ++i) {
    const int64_t distance =
        std::abs(i / width % period - period / 2) + std::abs(i % width % period - period / 2);
    gray.set(i, base + between(0, noise) - distance * slope / 2);
  }
  return gray;
}

Case mser() {
  const Argument gray = image(any_shape());
  const int64_t least = between(0, 20), rows = careless ? between(0, 200) : gray.size();
  const fm_mser_settings settings{mostly(between(0, 12)), mostly(least),
                                  mostly(least + (one_in(4) ? INT32_MAX : between(0, 600))),
                                  mostly(between(1, 40) / 4.f), mostly(between(0, 9) / 10.f)};
  return {
      {gray,
       {kOutput, FM_BOOL, gray.shape},
       Argument(kTotals, FM_INT64, one_in(5) ? Shape{} : Shape{rows, FM_REGION_COLUMNS})
           .randomised()},
      [settings, polarity = mostly<int32_t>(one_in(2))](const Arrays& a, int threads) {
        int64_t count = 0;
        fm_status status;
        if (careless || one_in(2)) {  // a tree no longer needs its image, so a mask may cover it
          status = fm_mser(a[0], polarity, &settings, a[1], a[2], &count, threads, nullptr);
        } else {
          fm_component_tree* tree = nullptr;
          fm_component_tree_build(a[0], polarity, &tree, threads, nullptr);
          status = fm_component_tree_mser(tree, &settings, a[1], a[2], &count, threads, nullptr);
          fm_component_tree_free(tree);
        }
        found += count;
        return status;
      }};
}

const Op kOp{"mser", 200, mser, Op::kHostAndCuda, 5000};

}  // namespace
}  // namespace fuzz
