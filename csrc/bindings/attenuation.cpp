#include "bindings/calls.h"

namespace fastmargin {

void define_attenuation(py::module_&) {}

}  // namespace fastmargin
