#include "suppress/suppress.h"

#include "bindings/calls.h"

namespace fastmargin {

void define_suppress(py::module_& m) {
  m.def(
      "suppress",
      [](Capsule origins, Capsule rays, float overlap, float open_from_y, Capsule fates) {
        without_gil(suppress, input(origins), input(rays), overlap, open_from_y, output(fates));
      },
      "origins"_a, "rays"_a, "overlap"_a, "open_from_y"_a, "fates"_a);
}

}  // namespace fastmargin
