// Makes each allocation of a call throw in turn, on whichever thread makes it. libfastmargin must
// answer with a status, leak nothing, and then work.
#include <fastmargin.h>

#include <atomic>
#include <cstring>
#include <new>
#include <stdexcept>
#include <vector>

#include "check.h"

namespace {

std::atomic<int64_t> allocations_left{-1};  // the one that finds zero throws
void (*throw_instead)();

void each_failure_is_reported(void (*thrower)(), fm_status expected, const char* message) {
  constexpr int64_t kSide = 1200;  // enough for two threads
  std::vector<uint8_t> pixels(kSide * kSide * 3, 200);
  const fm_image image{
      {pixels.data(), FM_UINT8, FM_HOST, 0, 3, {kSide, kSide, 3}, {}}, FM_RGB, 255};
  const fm_placement whole{0, 0, kSide, kSide};
  throw_instead = thrower;

  for (int64_t spared = 0;; ++spared) {
    int64_t count = 0;
    const fm_array counts{&count, FM_INT64, FM_HOST, 0, 2, {1, 1}, {}};
    allocations_left = spared;
    const fm_status status =
        fm_scan(&image, &whole, kSide, 5, 1, &counts, nullptr, nullptr, 2, nullptr);
    const bool thrown = allocations_left.exchange(-1) < 0;
    if (!thrown) {
      CHECK(spared > 0 && status == FM_OK && count == kSide * kSide);
      return;
    }
    CHECK(status == expected && std::strcmp(fm_last_error(), message) == 0);
  }
}

}  // namespace

void* operator new(std::size_t size) {
  if (allocations_left-- == 0) throw_instead();
  return std::malloc(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

int main() {
  each_failure_is_reported([] { throw std::bad_alloc(); }, FM_OUT_OF_MEMORY, "out of host memory");
  each_failure_is_reported([] { throw std::logic_error("a bug"); }, FM_INTERNAL_ERROR, "a bug");
  each_failure_is_reported([] { throw 1; }, FM_INTERNAL_ERROR, "an exception of unknown type");
}
