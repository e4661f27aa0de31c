// Stands in for kernels/common/launch.cuh, so that the .cu files run on the host. No kernel shares
// memory or synchronises within a block, so any order of its threads is a legal schedule.
#pragma once

#include <memory>

#include "common/array.h"
#include "common/numeric.h"
#include "common/thread_pool.h"

#define FM_DEVICE inline
#define FM_UNROLL
#define FM_UNROLL_BY_4

namespace fastmargin::cuda {

// A test may raise this, so that a launch's threads really race.
inline int host_threads = 1;

inline void atomic_add(int64_t* total, int64_t value) {
  __atomic_fetch_add(total, value, __ATOMIC_RELAXED);
}

inline uint64_t fetch_add(uint64_t* word, uint64_t value) {
  return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
}

template <class T>
T load_relaxed(const T* word) {
  return __atomic_load_n(word, __ATOMIC_RELAXED);
}

template <class T>
void store_relaxed(T* word, T value) {
  __atomic_store_n(word, value, __ATOMIC_RELAXED);
}

inline uint64_t fetch_max(uint64_t* word, uint64_t value) {
  uint64_t old = load_relaxed(word);
  while (old < value && !__atomic_compare_exchange_n(word, &old, value, true, __ATOMIC_RELAXED,
                                                     __ATOMIC_RELAXED)) {
  }
  return old;
}

template <class T>
std::shared_ptr<T[]> allocate(int64_t count, Device, void*) {
  return std::shared_ptr<T[]>(new T[count]);
}

inline void wait(Device, void*) {}

template <class T>
T download(const T* from, Device, void*) {
  return *from;
}

template <class Body>
void for_each(int64_t count, Device, void*, const Body& body) {
  static_assert(sizeof(count) + sizeof(Body) <= 4096, "a launch takes at most 4 KB of arguments");
  parallel_for(count, host_threads, [&](int64_t i) { body(count - 1 - i); });
}

}  // namespace fastmargin::cuda
