#pragma once

#include <pybind11/pybind11.h>

#include "common/array.h"

namespace fastmargin {

// Views the tensor in a DLPack capsule without consuming it: the memory stays valid while the
// capsule lives, and the capsule releases it.
Array input(const pybind11::capsule& capsule);

// The same, refusing a tensor that is read-only or a copy.
Array output(const pybind11::capsule& capsule);

}  // namespace fastmargin
