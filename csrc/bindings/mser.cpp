#include "bindings/calls.h"

namespace fastmargin {

void define_mser(py::module_&) {}

}  // namespace fastmargin
