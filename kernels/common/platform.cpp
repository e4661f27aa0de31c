#include "common/platform.h"

#include <algorithm>
#include <thread>

#ifdef _WIN32
#define NOMINMAX
#include <windows.h>
#else
#include <sched.h>
#include <unistd.h>
#endif
#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace fastmargin {

Isa best_isa() {
#if !defined(FASTMARGIN_X86)
  return Isa::kBaseline;
#elif defined(_WIN32)
  // Windows does not report the AVX-512 subsets, and AVX2 already saturates memory.
  return IsProcessorFeaturePresent(PF_AVX2_INSTRUCTIONS_AVAILABLE) ? Isa::kAvx2 : Isa::kBaseline;
#else
  if (!__builtin_cpu_supports("avx2")) return Isa::kBaseline;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return avx512 ? Isa::kAvx512 : Isa::kAvx2;
#endif
}

int usable_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

void return_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

int64_t process_id() {
#ifdef _WIN32
  return GetCurrentProcessId();
#else
  return getpid();
#endif
}

}  // namespace fastmargin
