// All that the kernels use of CUDA. tests/native has a host twin of this file, which lets the
// .cu files run under the sanitizers where there is no GPU.
#pragma once

#include <cuda_runtime.h>

#include "common/array.h"
#include "common/error.h"
#include "common/numeric.h"

#define FM_DEVICE __device__ __forceinline__
#define FM_UNROLL _Pragma("unroll")
#define FM_UNROLL_BY_4 _Pragma("unroll 4")

namespace fastmargin::cuda {

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // so that the next call does not report it again
  fail<DeviceError>("CUDA: ", cudaGetErrorString(status));
}

// Makes a device current, and gives the caller's back.
class DeviceScope {
 public:
  explicit DeviceScope(Device device) : device_(device) {
    check(cudaGetDevice(&previous_));
    if (previous_ != device_) check(cudaSetDevice(device_));
  }
  ~DeviceScope() {
    if (previous_ != device_) cudaSetDevice(previous_);
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  Device device_, previous_ = 0;
};

// CUDA adds only unsigned 64-bit words, which in two's complement is the same.
FM_DEVICE void atomic_add(int64_t* total, int64_t value) {
  atomicAdd(reinterpret_cast<unsigned long long*>(total), static_cast<unsigned long long>(value));
}

constexpr int kBlockThreads = 256;

template <class Body>
__global__ void __launch_bounds__(kBlockThreads)
    for_each_kernel(const int64_t count, const __grid_constant__ Body body) {
  const int64_t index = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  if (index < count) body(index);
}

// Queues body(0) ... body(count - 1) on the stream, a thread each.
template <class Body>
void for_each(int64_t count, Device device, void* stream, const Body& body) {
  if (count == 0) return;
  const int64_t blocks = ceil_div(count, kBlockThreads);
  require(blocks <= INT32_MAX, "the input is too large for one CUDA launch");
  const DeviceScope scope(device);
  for_each_kernel<<<static_cast<unsigned>(blocks), kBlockThreads, 0,
                    static_cast<cudaStream_t>(stream)>>>(count, body);
  check(cudaGetLastError());
}

}  // namespace fastmargin::cuda
