// fastmargin._core: DLPack capsules in, GIL released. fastmargin.ops is its only caller.
#include "bindings/calls.h"
#include "common/dispatch.h"
#include "common/grid.h"
#include "copy/copy.h"
#include "gather/gather.h"
#include "max_pool/max_pool.h"
#include "region_means/region_means.h"
#include "scan/scan.h"
#include "texture/texture.h"

namespace fastmargin {
namespace {

using Pair = std::pair<int64_t, int64_t>;

#ifdef FASTMARGIN_WITH_CUDA
constexpr bool kWithCuda = true;
#else
constexpr bool kWithCuda = false;
#endif

void translate(std::exception_ptr thrown) {
  const auto raise = [](const char* type, const std::exception& error) {
    py::set_error(py::module_::import("fastmargin.errors").attr(type), error.what());
  };
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    raise("InputError", error);
  } catch (const DeviceError& error) {
    raise("DeviceError", error);
  }
}

void define(py::module_& m) {
  py::register_local_exception_translator(translate);

  m.attr("WITH_CUDA") = kWithCuda;
  m.def("supported_isas", supported_isas);
  m.def("active_isa", [] { return isa_name(active_isa()); });
  m.def("set_isa", set_isa, "name"_a);
  m.def("return_freed_memory", return_freed_memory, py::call_guard<py::gil_scoped_release>());

  m.def(
      "cell_count", [](int64_t length, int64_t size) { return cells(length, size).parts; },
      "length"_a, "patch_size"_a);

  m.def(
      "edges",
      [](int64_t length, int64_t parts) {
        require(parts >= 1 && parts <= length && length <= kMaxSide, "cannot cut ", length,
                " px into ", parts, " parts");
        std::vector<int64_t> edges(parts + 1);
        for (int64_t k = 0; k <= parts; ++k) edges[k] = Partition{length, parts}.edge(k);
        return edges;
      },
      "length"_a, "parts"_a);

  m.def(
      "scan",
      [](Capsule window, bool bgr, int64_t white_level, Pair origin, Pair size, int64_t patch_size,
         int64_t threshold, Capsule counts, const std::optional<py::capsule>& sums,
         const std::optional<py::capsule>& levels, int sign, int threads, uintptr_t stream) {
        without_gil(
            scan, input(window), PixelFormat{bgr, white_level},
            Placement{origin.first, origin.second, size.first, size.second}, patch_size, threshold,
            ScanTotals{output(counts), optional_output(sums), optional_output(levels), sign},
            context(threads, stream));
      },
      "window"_a, "bgr"_a, "white_level"_a, "origin"_a, "size"_a, "patch_size"_a, "threshold"_a,
      "counts"_a, "sums"_a, "levels"_a, "sign"_a, "threads"_a, "stream"_a);

  m.attr("TEXTURE_SUMS") = int{kTextureSums};
  m.def(
      "texture",
      [](Capsule window, bool bgr, int64_t white_level, Pair origin, Pair size, int64_t patch_size,
         int64_t threshold, double step_px, Capsule sums, int sign, int threads, uintptr_t stream) {
        without_gil(texture, input(window), PixelFormat{bgr, white_level},
                    Placement{origin.first, origin.second, size.first, size.second}, patch_size,
                    threshold, step_px, output(sums), sign, context(threads, stream));
      },
      "window"_a, "bgr"_a, "white_level"_a, "origin"_a, "size"_a, "patch_size"_a, "threshold"_a,
      "step_px"_a, "sums"_a, "sign"_a, "threads"_a, "stream"_a);

  m.attr("MAX_PATCH_SIDE") = kMaxOutputSide;
  m.def(
      "gather",
      [](Capsule image, bool bgr, int64_t white_level, Capsule boxes, std::array<float, 3> mean,
         std::array<float, 3> deviation, Capsule out, int threads, uintptr_t stream) {
        without_gil(gather, input(image), PixelFormat{bgr, white_level}, input(boxes),
                    Normalization{mean, deviation}, output(out), context(threads, stream));
      },
      "image"_a, "bgr"_a, "white_level"_a, "boxes"_a, "mean"_a, "std"_a, "out"_a, "threads"_a,
      "stream"_a);

  m.def(
      "region_means",
      [](Capsule heat, Pair size, int64_t patch_size, float threshold, Capsule means,
         Capsule important, int threads, uintptr_t stream) {
        without_gil(region_means, input(heat), size.first, size.second, patch_size, threshold,
                    output(means), output(important), context(threads, stream));
      },
      "heat"_a, "size"_a, "patch_size"_a, "threshold"_a, "means"_a, "important"_a, "threads"_a,
      "stream"_a);

  m.def(
      "relu_max_pool",
      [](Capsule maps, Capsule out, int threads, uintptr_t stream) {
        without_gil(relu_max_pool, input(maps), output(out), context(threads, stream));
      },
      "maps"_a, "out"_a, "threads"_a, "stream"_a);

  m.def(
      "copy_image",
      [](Capsule image, bool bgr, Capsule out, int threads) {
        without_gil(copy_image, input(image), bgr, output(out), context(threads, 0));
      },
      "image"_a, "bgr"_a, "out"_a, "threads"_a);

  define_attenuation(m);
  define_mser(m);
  define_suppress(m);
}

}  // namespace
}  // namespace fastmargin

PYBIND11_MODULE(_core, m) { fastmargin::define(m); }
