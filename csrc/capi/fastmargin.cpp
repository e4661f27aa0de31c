// C structs in, status codes out. The kernels check their own contracts; this file checks only what
// C++ types and DLPack would have guaranteed.
#include "fastmargin.h"

#include <algorithm>
#include <cstdio>
#include <new>

#include "common/grid.h"
#include "gather/gather.h"
#include "region_means/region_means.h"
#include "scan/scan.h"

using namespace fastmargin;

namespace {

// Of fixed size, so that reporting a lack of memory needs none.
thread_local char last_error[512];

fm_status report(fm_status status, const char* message) noexcept {
  std::snprintf(last_error, sizeof last_error, "%s", message);
  return status;
}

template <class Call>
fm_status guarded(Call call) noexcept {
  try {
    call();
    return report(FM_OK, "");
  } catch (const InputError& error) {
    return report(FM_INPUT_ERROR, error.what());
  } catch (const DeviceError& error) {
    return report(FM_DEVICE_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return report(FM_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    return report(FM_INTERNAL_ERROR, error.what());
  } catch (...) {
    return report(FM_INTERNAL_ERROR, "an exception of unknown type");
  }
}

template <class T>
T& non_null(const char* name, T* pointer) {
  require(pointer != nullptr, name, " must not be NULL");
  return *pointer;
}

DType dtype_of(const char* name, const fm_array& array) {
  constexpr std::pair<int32_t, DType> kTypes[] = {
      {FM_BOOL, DType::kBool},       {FM_UINT8, DType::kUInt8},     {FM_UINT16, DType::kUInt16},
      {FM_INT64, DType::kInt64},     {FM_FLOAT16, DType::kFloat16}, {FM_BFLOAT16, DType::kBFloat16},
      {FM_FLOAT32, DType::kFloat32}, {FM_FLOAT64, DType::kFloat64}};
  for (const auto& [code, dtype] : kTypes) {
    if (array.dtype == code) return dtype;
  }
  fail(name, " has the unknown dtype ", array.dtype);
}

Device device_of(const char* name, const fm_array& array) {
  if (array.memory == FM_HOST && array.device == 0) return kHost;
  if (array.memory == FM_CUDA && array.device >= 0) return array.device;
  fail(name, " must be in FM_HOST memory with device 0, or FM_CUDA memory with a device's ordinal");
}

Array view(const char* name, const fm_array* pointer) {
  static_assert(FM_MAX_DIMS == kMaxDims);
  const fm_array& from = non_null(name, pointer);
  require(from.ndim >= 1 && from.ndim <= kMaxDims, name, " must have 1 to ", kMaxDims,
          " dimensions, not ", from.ndim);
  Array array{from.data, dtype_of(name, from), device_of(name, from), from.ndim};
  const bool dense = std::count(from.strides, from.strides + from.ndim, 0) == from.ndim;
  const int64_t item = item_size(array.dtype);
  bool aligned = reinterpret_cast<uintptr_t>(from.data) % item == 0;
  uint64_t step = item;  // unsigned, so that a shape too large for any kernel wraps harmlessly
  for (int axis = from.ndim - 1; axis >= 0; --axis) {
    require(from.shape[axis] >= 0, name, " has a negative size");
    array.shape[axis] = from.shape[axis];
    array.strides[axis] = dense ? static_cast<int64_t>(step) : from.strides[axis];
    aligned = aligned && array.strides[axis] % item == 0;
    step *= from.shape[axis];
  }
  const bool empty = std::count(from.shape, from.shape + from.ndim, 0) > 0;
  require(from.data || empty, name, " has NULL data");
  require(aligned || array.device == kHost, name, " must be aligned, since it is on a GPU");
  return array;
}

std::optional<Array> optional_view(const char* name, const fm_array* pointer) {
  return pointer ? std::optional(view(name, pointer)) : std::nullopt;
}

std::pair<Array, PixelFormat> image_view(const char* name, const fm_image* pointer) {
  const fm_image& image = non_null(name, pointer);
  require(image.channel_order == FM_RGB || image.channel_order == FM_BGR,
          "channel_order must be FM_RGB or FM_BGR, not ", image.channel_order);
  return {view(name, &image.pixels), {image.channel_order == FM_BGR, image.white_level}};
}

}  // namespace

const char* fm_version() { return FASTMARGIN_VERSION; }

const char* fm_last_error() { return last_error; }

fm_status fm_cell_count(int64_t length, int64_t patch_size, int64_t* count) {
  return guarded([&] { non_null("count", count) = cells(length, patch_size).parts; });
}

fm_status fm_cell_edges(int64_t length, int64_t patch_size, int64_t* edges, int64_t edge_count) {
  return guarded([&] {
    const Partition side = cells(length, patch_size);
    non_null("edges", edges);
    require(edge_count == side.parts + 1, "edge_count must be ", side.parts + 1, ", not ",
            edge_count);
    for (int64_t k = 0; k < edge_count; ++k) edges[k] = side.edge(k);
  });
}

fm_status fm_scan(const fm_image* window, const fm_placement* placement, int64_t patch_size,
                  int32_t threshold, int32_t sign, const fm_array* counts, const fm_array* sums,
                  const fm_array* levels, int32_t threads, void* stream) {
  return guarded([&] {
    const auto [pixels, format] = image_view("window", window);
    const fm_placement& at = non_null("placement", placement);
    const ScanTotals totals{view("counts", counts), optional_view("sums", sums),
                            optional_view("levels", levels), sign};
    scan(pixels, format, {at.y, at.x, at.image_height, at.image_width}, patch_size, threshold,
         totals, {threads, stream});
  });
}

fm_status fm_gather(const fm_image* image, const fm_box* boxes, int64_t box_count,
                    const fm_normalization* normalization, const fm_array* out, int32_t threads,
                    void* stream) {
  return guarded([&] {
    const auto [pixels, format] = image_view("image", image);
    const fm_array table{const_cast<fm_box*>(boxes), FM_INT64, FM_HOST, 0, 2, {box_count, 5}, {}};
    const auto& [mean, deviation] = non_null("normalization", normalization);
    gather(pixels, format, view("boxes", &table),
           {{mean[0], mean[1], mean[2]}, {deviation[0], deviation[1], deviation[2]}},
           view("out", out), {threads, stream});
  });
}

fm_status fm_region_means(const fm_array* heat, int64_t height, int64_t width, int64_t patch_size,
                          float threshold, const fm_array* means, const fm_array* important,
                          int32_t threads, void* stream) {
  return guarded([&] {
    region_means(view("heat", heat), height, width, patch_size, threshold, view("means", means),
                 view("important", important), {threads, stream});
  });
}
