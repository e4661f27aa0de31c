// A pool of our own: a second OpenMP runtime beside torch's and XGBoost's is a source of crashes,
// and GNU OpenMP hangs after a fork.
#pragma once

#include <cstdint>
#include <functional>

namespace fastmargin {

// How many of the `allowed` threads (0: all cores) are worth waking for work on so many bytes.
int threads_for(int64_t bytes, int allowed);

// Calls task(0) ... task(count - 1), in any order, on at most `threads` threads, the caller's among
// them. Rethrows a task's exception. Safe from several threads at once, and in a forked child.
void parallel_for(int64_t count, int threads, const std::function<void(int64_t)>& task);

}  // namespace fastmargin
