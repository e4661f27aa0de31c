// For tests that require the same bytes from every instruction set and from the CUDA code.
#pragma once

#include <functional>
#include <random>
#include <vector>

#include "common/dispatch.h"

namespace fastmargin {

using Bytes = std::vector<uint8_t>;

inline std::mt19937_64 engine(2024);

inline int64_t between(int64_t low, int64_t high) { return low + engine() % (high - low + 1); }

struct Buffer {
  Bytes bytes;
  Array array;

  Buffer(DType dtype, const std::vector<int64_t>& shape) {
    array.dtype = dtype;
    array.ndim = static_cast<int>(shape.size());
    int64_t size = item_size(dtype);
    for (int axis = array.ndim - 1; axis >= 0; --axis) {
      array.shape[axis] = shape[axis];
      array.strides[axis] = size;
      size *= shape[axis];
    }
    bytes.resize(size);
    array.data = bytes.data();
  }

  Array on(Device device) const {
    Array view = array;
    view.device = device;
    return view;
  }
};

inline Bytes joined(std::initializer_list<const Buffer*> buffers) {
  Bytes all;
  for (const Buffer* buffer : buffers) {
    all.insert(all.end(), buffer->bytes.begin(), buffer->bytes.end());
  }
  return all;
}

inline bool back_ends_agree(const std::function<Bytes(Device, const Context&)>& run) {
  const Bytes from_cuda = run(0, {});
  for (const std::string& isa : supported_isas()) {
    set_isa(isa);
    if (run(kHost, {static_cast<int>(between(1, 5))}) != from_cuda) return false;
  }
  return true;
}

}  // namespace fastmargin
