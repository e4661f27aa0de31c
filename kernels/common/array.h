// Views of the caller's memory. No operation owns or keeps what a view points to.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>

namespace fastmargin {

enum class DType { kBool, kUInt8, kUInt16, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64 };

// A CUDA device ordinal, or kHost.
using Device = int;
constexpr Device kHost = -1;

constexpr int kMaxDims = 4;

struct Array {
  void* data = nullptr;
  DType dtype = DType::kUInt8;
  Device device = kHost;
  int ndim = 0;
  int64_t shape[kMaxDims] = {};
  int64_t strides[kMaxDims] = {};  // bytes, of either sign
};

// How to run an operation.
struct Context {
  int threads = 0;         // for host arrays; 0 is every core that the process may use
  void* stream = nullptr;  // for device arrays: a cudaStream_t. The call does not wait for it.
};

inline bool is_empty(const Array& array) {
  return std::count(array.shape, array.shape + array.ndim, 0) > 0;
}

int64_t item_size(DType dtype);
const char* dtype_name(DType dtype);
std::string shape_text(const Array& array);

// Every array passes through this on its way to an operation, after which no product of its sizes
// or strides overflows. A stride that leads to no element becomes 0.
Array checked(const char* name, Array array);

// Throws if an output lies within the span of any other array: a kernel that overwrote what it has
// checked could stray outside its arrays.
void require_apart(std::initializer_list<std::optional<Array>> outputs,
                   std::initializer_list<std::optional<Array>> inputs);

// Throws unless `array` is C-contiguous and aligned, with this shape and type, on this device.
void require_dense(const char* name, const Array& array, std::initializer_list<int64_t> shape,
                   DType dtype, Device device);

}  // namespace fastmargin
