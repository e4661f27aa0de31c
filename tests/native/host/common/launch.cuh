// Stands in for kernels/common/launch.cuh, so that the .cu files run on the host. No kernel shares
// memory or synchronises within a block, so any order of its threads is a legal schedule.
#pragma once

#include "common/array.h"
#include "common/numeric.h"

#define FM_DEVICE inline
#define FM_UNROLL
#define FM_UNROLL_BY_4

namespace fastmargin::cuda {

inline void atomic_add(int64_t* total, int64_t value) { *total += value; }

template <class Body>
void for_each(int64_t count, Device, void*, const Body& body) {
  static_assert(sizeof(count) + sizeof(Body) <= 4096, "a launch takes at most 4 KB of arguments");
  while (count-- > 0) body(count);
}

}  // namespace fastmargin::cuda
