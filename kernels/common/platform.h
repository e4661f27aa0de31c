// Every call that depends on the operating system or the processor.
#pragma once

#include <cstdint>

namespace fastmargin {

// In rising order: a processor that has one has all before it.
enum class Isa { kBaseline, kAvx2, kAvx512 };

Isa best_isa();
int usable_cores();
int64_t process_id();

// glibc keeps freed memory for reuse by the thread that allocated it, even once that has ended.
void return_freed_memory();

}  // namespace fastmargin
