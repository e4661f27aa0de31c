#include "attenuation/attenuation.h"

#include "bindings/calls.h"
#include "common/error.h"

namespace fastmargin {
namespace {

using Optional = const std::optional<py::capsule>&;
using LayerArguments = std::tuple<std::vector<double>, double, py::capsule, py::capsule>;

FitMethod method_named(const std::string& name) {
  if (name == "fixed") return FitMethod::kFixed;
  if (name == "adaptive") return FitMethod::kAdaptive;
  if (name == "depth-resolved") return FitMethod::kDepthResolved;
  fail("method must be fixed, adaptive or depth-resolved, not '", name, "'");
}

std::optional<EnFace> en_face_of(const std::optional<LayerArguments>& layers) {
  if (!layers) return std::nullopt;
  const auto& [depths_um, thickness_um, intensity, mu] = *layers;
  return EnFace{depths_um, thickness_um, output(intensity), output(mu)};
}

}  // namespace

void define_attenuation(py::module_& m) {
  m.def("smoothing_reach", smoothing_reach, "voxel_um"_a);
  m.def("attenuation_workspace", attenuation_workspace, "rows"_a, "width"_a, "depth"_a);
  m.def(
      "attenuation",
      [](Capsule volume, bool decibels, std::array<double, 3> voxel_um, double noise,
         int64_t first_row, int64_t rows, const std::string& method, double refractive_index,
         double window_um, Optional sensitivity, Capsule surface, Optional mu, Optional range_um,
         Optional r_squared, const std::optional<LayerArguments>& en_face, Optional workspace,
         int threads, uintptr_t stream) {
        without_gil(attenuation, OctScan{input(volume), decibels, voxel_um, noise, first_row, rows},
                    FitSettings{method_named(method), refractive_index, window_um,
                                sensitivity ? std::optional(input(*sensitivity)) : std::nullopt},
                    OctOutputs{output(surface), optional_output(mu), optional_output(range_um),
                               optional_output(r_squared), en_face_of(en_face)},
                    optional_output(workspace), context(threads, stream));
      },
      "volume"_a, "decibels"_a, "voxel_um"_a, "noise"_a, "first_row"_a, "rows"_a, "method"_a,
      "refractive_index"_a, "window_um"_a, "sensitivity"_a, "surface"_a, "mu"_a, "range_um"_a,
      "r_squared"_a, "en_face"_a, "workspace"_a, "threads"_a, "stream"_a);
}

}  // namespace fastmargin
