// All that the kernels use of CUDA. tests/native has a host twin of this file, which lets the
// .cu files run under the sanitizers where there is no GPU.
#pragma once

#include <cuda_runtime.h>

#include <map>
#include <memory>
#include <mutex>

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

// These give the word's old value. Like the two below, they order no other access.
FM_DEVICE uint64_t fetch_add(uint64_t* word, uint64_t value) {
  return atomicAdd(reinterpret_cast<unsigned long long*>(word), value);
}

FM_DEVICE uint64_t fetch_max(uint64_t* word, uint64_t value) {
  return atomicMax(reinterpret_cast<unsigned long long*>(word), value);
}

// For a word that other threads of the launch may write.
template <class T>
FM_DEVICE T load_relaxed(const T* word) {
  return *static_cast<const volatile T*>(word);
}

template <class T>
FM_DEVICE void store_relaxed(T* word, T value) {
  *static_cast<volatile T*>(word) = value;
}

// A pool of our own, since the default one gives all its memory back at every wait.
inline cudaMemPool_t memory_pool(Device device) {
  static std::mutex mutex;
  static std::map<Device, cudaMemPool_t> pools;
  const std::lock_guard lock(mutex);
  cudaMemPool_t& pool = pools[device];
  if (pool) return pool;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device;
  check(cudaMemPoolCreate(&pool, &properties));
  uint64_t kept_bytes = 256 << 20;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
  return pool;
}

// Uninitialised. Wait for the work that uses it before letting it go: cudaFree does not wait for
// a pool's memory. No graph can hold that wait, so a capture is refused before it is spoilt.
template <class T>
std::shared_ptr<T[]> allocate(int64_t count, Device device, void* stream) {
  if (count == 0) return nullptr;
  const DeviceScope scope(device);
  cudaStreamCaptureStatus capture;
  check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &capture));
  require(capture == cudaStreamCaptureStatusNone,
          "this operation waits for its stream, so it cannot be captured in a CUDA graph");
  void* data = nullptr;
  check(cudaMallocFromPoolAsync(&data, count * sizeof(T), memory_pool(device),
                                static_cast<cudaStream_t>(stream)));
  const auto release = [device](T* done) {
    try {
      const DeviceScope owner(device);
      cudaFree(done);
    } catch (const DeviceError&) {
      // CUDA has shut down or failed, and taken the memory with it.
    }
  };
  return {static_cast<T*>(data), release};
}

inline void wait(Device device, void* stream) {
  const DeviceScope scope(device);
  check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)));
}

// Waits for the stream, and gives the value that its work left on the device.
template <class T>
T download(const T* from, Device device, void* stream) {
  const DeviceScope scope(device);
  T value;
  check(cudaMemcpyAsync(&value, from, sizeof value, cudaMemcpyDeviceToHost,
                        static_cast<cudaStream_t>(stream)));
  wait(device, stream);
  return value;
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
  cudaGetLastError();  // a release that failed must not be taken for this launch's failure
  for_each_kernel<<<static_cast<unsigned>(blocks), kBlockThreads, 0,
                    static_cast<cudaStream_t>(stream)>>>(count, body);
  check(cudaGetLastError());
}

}  // namespace fastmargin::cuda
