// Tasks write plain memory that their caller then reads, so the thread sanitizer sees any ordering
// that the pool fails to give.
#include "common/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <set>
#include <stdexcept>
#include <thread>
#include <vector>

#include "check.h"

namespace fastmargin {
namespace {

constexpr int kThreads = 4;

void each_task_runs_once_on_no_more_threads_than_allowed(int threads) {
  std::vector<int> runs(100);
  std::vector<std::thread::id> runners(runs.size());
  parallel_for(runs.size(), threads, [&](int64_t i) {
    ++runs[i];
    runners[i] = std::this_thread::get_id();
    std::this_thread::yield();
  });
  CHECK(std::all_of(runs.begin(), runs.end(), [](int count) { return count == 1; }));
  CHECK(static_cast<int>(std::set(runners.begin(), runners.end()).size()) <= threads);
}

// The tasks wait for one another, so each is on a thread of its own when the helpers' ones throw.
void a_helpers_exception_reaches_the_caller_after_all_tasks_end() {
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<int> started{0};
  std::vector<int> ended(kThreads);
  bool caught = false;
  try {
    parallel_for(kThreads, kThreads, [&](int64_t i) {
      for (++started; started < kThreads;) std::this_thread::yield();
      ended[i] = 1;
      if (std::this_thread::get_id() != caller) throw std::range_error("from a helper");
    });
  } catch (const std::range_error&) {
    caught = true;
  }
  CHECK(caught && ended == std::vector<int>(kThreads, 1));
}

void one_callers_exception_does_not_disturb_the_others() {
  std::vector<std::thread> callers;
  for (int threads = 1; threads <= kThreads; ++threads) {
    callers.emplace_back([threads] {
      for (int round = 0; round < 50; ++round) {
        each_task_runs_once_on_no_more_threads_than_allowed(threads);
        int caught = 0;
        try {
          parallel_for(100, kThreads, [&](int64_t i) {
            if (i >= round) throw threads;
          });
        } catch (int thrown) {
          caught = thrown;
        }
        CHECK(caught == threads);
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
}

}  // namespace
}  // namespace fastmargin

int main() {
  using namespace fastmargin;
  one_callers_exception_does_not_disturb_the_others();  // first, so that they race to make the pool
  a_helpers_exception_reaches_the_caller_after_all_tasks_end();
  each_task_runs_once_on_no_more_threads_than_allowed(2);
}
