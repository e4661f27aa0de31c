// What the bindings of every op share.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "bindings/dlpack.h"

namespace fastmargin {

namespace py = pybind11;
using namespace pybind11::literals;

using Capsule = const py::capsule&;

// Arguments are evaluated first, while the GIL is still held.
template <class Op, class... Args>
void without_gil(Op op, const Args&... args) {
  const py::gil_scoped_release release;
  op(args...);
}

inline Context context(int threads, uintptr_t stream) {
  return {threads, reinterpret_cast<void*>(stream)};
}

inline std::optional<Array> optional_output(const std::optional<py::capsule>& capsule) {
  return capsule ? std::optional(output(*capsule)) : std::nullopt;
}

void define_attenuation(py::module_& m);
void define_mser(py::module_& m);
void define_suppress(py::module_& m);

}  // namespace fastmargin
