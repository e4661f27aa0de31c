#include "bindings/dlpack.h"

#include <string_view>

#include "common/error.h"

namespace fastmargin {
namespace {

// The binary layout of DLPack 1.x (https://dmlc.github.io/dlpack), as far as a borrower reads it.
struct Tensor {
  void* data;
  int32_t device_type, device_id;
  int32_t ndim;
  uint8_t type_code, type_bits;
  uint16_t type_lanes;
  const int64_t* shape;
  const int64_t* strides;  // in elements; null if contiguous
  uint64_t byte_offset;
};

struct VersionedTensor {
  uint32_t major, minor;
  void* manager;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  Tensor tensor;
};

constexpr uint64_t kReadOnlyFlag = 1, kCopiedFlag = 2;
enum DeviceType { kCpu = 1, kCuda = 2, kCudaPinned = 3, kCudaManaged = 13 };
enum TypeCode { kInt = 0, kUInt = 1, kFloat = 2, kBFloat = 4, kBoolean = 6 };

DType element_type(const Tensor& tensor) {
  constexpr struct {
    int code;
    DType dtype;
  } kKnown[] = {{kBoolean, DType::kBool},  {kUInt, DType::kUInt8},    {kUInt, DType::kUInt16},
                {kInt, DType::kInt64},     {kFloat, DType::kFloat16}, {kBFloat, DType::kBFloat16},
                {kFloat, DType::kFloat32}, {kFloat, DType::kFloat64}};
  for (const auto& known : kKnown) {
    if (tensor.type_code == known.code && tensor.type_bits == 8 * item_size(known.dtype) &&
        tensor.type_lanes == 1) {
      return known.dtype;
    }
  }
  fail("no operation takes this array's element type");
}

Device device_of(const Tensor& tensor) {
  if (tensor.device_type == kCpu || tensor.device_type == kCudaPinned) return kHost;
  if (tensor.device_type == kCuda || tensor.device_type == kCudaManaged) return tensor.device_id;
  fail("the array is neither in host memory nor on a CUDA device");
}

const VersionedTensor& open(const pybind11::capsule& capsule) {
  require(capsule.name() && capsule.name() == std::string_view("dltensor_versioned"),
          "the array's library is too old to export DLPack 1");
  const auto& versioned = *capsule.get_pointer<VersionedTensor>();
  require(versioned.major == 1, "the array uses DLPack ", versioned.major, ", not 1");
  return versioned;
}

}  // namespace

Array input(const pybind11::capsule& capsule) {
  const Tensor& tensor = open(capsule).tensor;
  require(tensor.ndim <= kMaxDims, "no operation takes an array of ", tensor.ndim, " dimensions");
  Array array;
  array.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  array.dtype = element_type(tensor);
  array.device = device_of(tensor);
  array.ndim = tensor.ndim;
  // Unsigned, because some CuPy releases divide a negative stride as unsigned. The wrapping product
  // gives the true stride back.
  const auto item = static_cast<uint64_t>(item_size(array.dtype));
  uint64_t dense = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    const uint64_t stride = tensor.strides ? static_cast<uint64_t>(tensor.strides[axis]) : dense;
    array.shape[axis] = tensor.shape[axis];
    array.strides[axis] = static_cast<int64_t>(stride * item);
    dense *= static_cast<uint64_t>(tensor.shape[axis]);
  }
  return checked("an array", array);
}

Array output(const pybind11::capsule& capsule) {
  const uint64_t flags = open(capsule).flags;
  require(!(flags & kReadOnlyFlag), "an output array is read-only");
  require(!(flags & kCopiedFlag), "an output array's library exported a copy of it");
  return input(capsule);
}

}  // namespace fastmargin
