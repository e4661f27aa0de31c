#include "common/array.h"

#include <cmath>
#include <utility>

#include "common/error.h"

namespace fastmargin {
namespace {

struct TypeInfo {
  const char* name;
  int64_t size;
};

// In the order of DType.
constexpr TypeInfo kTypes[] = {{"bool", 1},    {"uint8", 1},    {"uint16", 2},  {"int64", 8},
                               {"float16", 2}, {"bfloat16", 2}, {"float32", 4}, {"float64", 8}};

std::string sizes_text(const int64_t* begin, const int64_t* end) {
  std::string text = "(";
  for (const int64_t* size = begin; size != end; ++size) {
    text += (size == begin ? "" : ", ") + std::to_string(*size);
  }
  return text + ")";
}

// The address of the array's lowest byte, and that past its highest.
std::pair<uintptr_t, uintptr_t> span_of(const Array& array) {
  auto begin = reinterpret_cast<uintptr_t>(array.data), end = begin + item_size(array.dtype);
  for (int axis = 0; axis < array.ndim; ++axis) {
    (array.strides[axis] < 0 ? begin : end) += (array.shape[axis] - 1) * array.strides[axis];
  }
  return {begin, end};
}

bool overlap(const std::optional<Array>& a, const std::optional<Array>& b) {
  if (!a || !b || is_empty(*a) || is_empty(*b)) return false;
  const auto first = span_of(*a), second = span_of(*b);
  return first.first < second.second && second.first < first.second;
}

}  // namespace

int64_t item_size(DType dtype) { return kTypes[static_cast<int>(dtype)].size; }

const char* dtype_name(DType dtype) { return kTypes[static_cast<int>(dtype)].name; }

std::string shape_text(const Array& array) {
  return sizes_text(array.shape, array.shape + array.ndim);
}

Array checked(const char* name, Array array) {
  constexpr double kMostBytes = 0x1p56;
  const int64_t item = item_size(array.dtype);
  const bool empty = is_empty(array);
  bool aligned = reinterpret_cast<uintptr_t>(array.data) % item == 0;
  double bytes = static_cast<double>(item), span = 0;
  for (int axis = 0; axis < array.ndim; ++axis) {
    const int64_t size = array.shape[axis];
    require(size >= 0, name, " has a negative size");
    if (empty || size == 1) array.strides[axis] = 0;
    aligned &= array.strides[axis] % item == 0;
    bytes *= std::max(static_cast<double>(size), 1.0);
    span += std::abs(static_cast<double>(array.strides[axis])) * static_cast<double>(size);
  }
  require(std::max(bytes, span) <= kMostBytes, name, " has sizes or strides past any memory");
  require(array.data || empty, name, " has NULL data");
  // A misaligned access would end the CUDA context, for every library in the process.
  require(aligned || array.device == kHost, name, " must be aligned, since it is on a GPU");
  return array;
}

void require_apart(std::initializer_list<std::optional<Array>> outputs,
                   std::initializer_list<std::optional<Array>> inputs) {
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    const auto meets = [&](const std::optional<Array>& other) { return overlap(*output, other); };
    require(std::none_of(inputs.begin(), inputs.end(), meets), "an output overlaps an input");
    require(std::none_of(outputs.begin(), output, meets), "two outputs overlap");
  }
}

void require_dense(const char* name, const Array& array, std::initializer_list<int64_t> shape,
                   DType dtype, Device device) {
  if (!std::equal(shape.begin(), shape.end(), array.shape, array.shape + array.ndim)) {
    fail(name, " must have shape ", sizes_text(shape.begin(), shape.end()), ", not ",
         shape_text(array));
  }
  require(array.dtype == dtype, name, " must be ", dtype_name(dtype), ", not ",
          dtype_name(array.dtype));
  require(array.device == device, name, " must be on the same device as the input");
  if (is_empty(array)) return;
  int64_t step = item_size(dtype);
  require(reinterpret_cast<uintptr_t>(array.data) % step == 0, name, " must be aligned");
  for (int axis = array.ndim - 1; axis >= 0; --axis) {
    require(array.shape[axis] == 1 || array.strides[axis] == step, name, " must be contiguous");
    step *= array.shape[axis];
  }
}

}  // namespace fastmargin
