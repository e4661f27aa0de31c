#include "common/array.h"

#include <algorithm>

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

}  // namespace

int64_t item_size(DType dtype) { return kTypes[static_cast<int>(dtype)].size; }

const char* dtype_name(DType dtype) { return kTypes[static_cast<int>(dtype)].name; }

std::string shape_text(const Array& array) {
  return sizes_text(array.shape, array.shape + array.ndim);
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
  if (std::count(shape.begin(), shape.end(), 0) > 0) return;
  int64_t step = item_size(dtype);
  require(reinterpret_cast<uintptr_t>(array.data) % step == 0, name, " must be aligned");
  for (int axis = array.ndim - 1; axis >= 0; --axis) {
    require(array.shape[axis] == 1 || array.strides[axis] == step, name, " must be contiguous");
    step *= array.shape[axis];
  }
}

}  // namespace fastmargin
