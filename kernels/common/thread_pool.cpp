#include "common/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>

#include "common/error.h"
#include "common/platform.h"

namespace fastmargin {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int64_t kBytesPerThread = 256 << 10;  // about the work that a wake-up costs

struct Job {
  const std::function<void(int64_t)>& task;
  const int64_t count;
  std::atomic<int64_t> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error{};
  int helpers = 0;  // inside run(); guarded by the pool's mutex

  void run() noexcept {
    try {
      for (int64_t i = next++; i < count && !failed; i = next++) task(i);
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }
};

class Pool {
 public:
  const int64_t owner = process_id();

  void run(Job& job, int helpers) {
    std::unique_lock lock(mutex_);
    grow(helpers);
    invitations_.insert(invitations_.end(), helpers, &job);
    lock.unlock();
    for (int i = 0; i < helpers; ++i) invited_.notify_one();

    job.run();

    lock.lock();
    invitations_.erase(std::remove(invitations_.begin(), invitations_.end(), &job),
                       invitations_.end());
    left_.wait(lock, [&] { return job.helpers == 0; });
  }

 private:
  void grow(int size) {
    try {
      for (; size_ < size; ++size_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // At the process's thread limit, the threads that exist do all the work.
    }
  }

  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      invited_.wait(lock, [&] { return !invitations_.empty(); });
      Job& job = *invitations_.front();
      invitations_.pop_front();
      ++job.helpers;
      lock.unlock();
      job.run();
      lock.lock();
      if (--job.helpers == 0) left_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable invited_, left_;
  std::deque<Job*> invitations_;
  int size_ = 0;
};

// Pools are never destroyed: their threads sleep until exit, and a forked child inherits neither
// those threads nor a mutex that it can trust, so it starts afresh.
Pool& pool() {
  static std::atomic<Pool*> current{nullptr};
  Pool* seen = current.load();
  if (seen && seen->owner == process_id()) return *seen;
  auto fresh = std::make_unique<Pool>();
  return current.compare_exchange_strong(seen, fresh.get()) ? *fresh.release() : *seen;
}

}  // namespace

int threads_for(int64_t bytes, int allowed) {
  require(allowed >= 0 && allowed <= kMaxThreads, "threads must be 1 to ", kMaxThreads, ", not ",
          allowed);
  const int64_t worthwhile = bytes / kBytesPerThread;
  if (worthwhile <= 1) return 1;
  return static_cast<int>(std::min<int64_t>(worthwhile, allowed ? allowed : usable_cores()));
}

void parallel_for(int64_t count, int threads, const std::function<void(int64_t)>& task) {
  Job job{task, count};
  const int helpers = static_cast<int>(std::min<int64_t>(threads, count)) - 1;
  if (helpers > 0) {
    pool().run(job, helpers);
  } else {
    job.run();
  }
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace fastmargin
