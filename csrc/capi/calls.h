// C structs in, status codes out. The kernels check their own contracts; this file checks only what
// C++ types and DLPack would have guaranteed.
#pragma once

#include <algorithm>
#include <cstdio>
#include <new>
#include <optional>

#include "common/array.h"
#include "common/error.h"
#include "fastmargin.h"

namespace fastmargin {

// Of fixed size, so that reporting a lack of memory needs none.
inline thread_local char last_error[512];

inline fm_status report(fm_status status, const char* message) noexcept {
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

inline DType dtype_of(const char* name, const fm_array& array) {
  constexpr std::pair<int32_t, DType> kTypes[] = {
      {FM_BOOL, DType::kBool},       {FM_UINT8, DType::kUInt8},     {FM_UINT16, DType::kUInt16},
      {FM_INT64, DType::kInt64},     {FM_FLOAT16, DType::kFloat16}, {FM_BFLOAT16, DType::kBFloat16},
      {FM_FLOAT32, DType::kFloat32}, {FM_FLOAT64, DType::kFloat64}};
  for (const auto& [code, dtype] : kTypes) {
    if (array.dtype == code) return dtype;
  }
  fail(name, " has the unknown dtype ", array.dtype);
}

inline Device device_of(const char* name, const fm_array& array) {
  if (array.memory == FM_HOST && array.device == 0) return kHost;
  if (array.memory == FM_CUDA && array.device >= 0) return array.device;
  fail(name, " must be in FM_HOST memory with device 0, or FM_CUDA memory with a device's ordinal");
}

inline Array view(const char* name, const fm_array* pointer) {
  static_assert(FM_MAX_DIMS == kMaxDims);
  const fm_array& from = non_null(name, pointer);
  require(from.ndim >= 1 && from.ndim <= kMaxDims, name, " must have 1 to ", kMaxDims,
          " dimensions, not ", from.ndim);
  Array array{from.data, dtype_of(name, from), device_of(name, from), from.ndim};
  const bool dense = std::count(from.strides, from.strides + from.ndim, 0) == from.ndim;
  uint64_t step = item_size(array.dtype);  // unsigned, since a shape yet to be refused may wrap it
  for (int axis = from.ndim - 1; axis >= 0; --axis) {
    array.shape[axis] = from.shape[axis];
    array.strides[axis] = dense ? static_cast<int64_t>(step) : from.strides[axis];
    step *= from.shape[axis];
  }
  return checked(name, array);
}

inline std::optional<Array> optional_view(const char* name, const fm_array* pointer) {
  return pointer ? std::optional(view(name, pointer)) : std::nullopt;
}

}  // namespace fastmargin
