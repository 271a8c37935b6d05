#include "parallel.h"

#ifndef _WIN32
#include <pthread.h>
#include <sched.h>
#endif

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace toco {
namespace {

constexpr int kMaxThreads = 64;
constexpr int kMaxDefaultThreads = 8;  // memory bandwidth runs out before more would help
constexpr Size kMinPieceBytes = 32 << 10;
constexpr Size kPiecesPerShare = 16;
constexpr std::chrono::microseconds kSpinTime{100};  // about what it costs to sleep and be woken

// Each thread starts on its own share, which keeps threads off each other's pages and cache lines, then helps with
// the other shares, so that a thread which is late delays nobody.
class Job {
 public:
  Job(Size count, Size bytes, RangeFunction function, const void* context)
      : function_(function), context_(context), share_count_(thread_count()) {
    piece_ = ceil_div(count, std::min(bytes / kMinPieceBytes, share_count_ * kPiecesPerShare));
    const Size length = ceil_div(count, share_count_);
    for (int i = 0; i < share_count_; ++i) {
      shares_[i].next.store(i * length, std::memory_order_relaxed);
      shares_[i].end = std::min(count, (i + 1) * length);
    }
  }

  void work(int thread) {
    for (int i = 0; i < share_count_; ++i) {
      Share& share = shares_[(thread + i) % share_count_];
      for (Size begin; (begin = share.next.fetch_add(piece_)) < share.end;) {
        function_(context_, begin, std::min(begin + piece_, share.end));
      }
    }
  }

 private:
  struct alignas(64) Share {
    std::atomic<Size> next;
    Size end;
  };

  RangeFunction function_;
  const void* context_;
  int share_count_;
  Size piece_;
  Share shares_[kMaxThreads];
};

class Pool {
 public:
  Pool() {
    try {
      for (int thread = 1; thread < thread_count(); ++thread) workers_.emplace_back(&Pool::serve, this, thread);
    } catch (const std::exception&) {
      // The shares of threads that the system refuses fall to the others.
    }
  }

  void run(Job& job) {
    keep_workers_off_this_processor();
    job_ = &job;
    ++jobs_posted_;
    notify(posted_);
    job.work(0);
    job_ = nullptr;
    wait(left_, [&] { return workers_inside_ == 0; });
  }

 private:
  // Linux, above all in a virtual machine, tends to wake a worker on the caller's processor, where they take turns.
  void keep_workers_off_this_processor() {
#ifdef __linux__
    const int processor = sched_getcpu();
    if (processor < 0 || processor == avoided_processor_) return;
    avoided_processor_ = processor;
    cpu_set_t others;
    if (sched_getaffinity(0, sizeof others, &others) != 0 || CPU_COUNT(&others) < 2) return;
    CPU_CLR(processor, &others);
    for (std::thread& worker : workers_) pthread_setaffinity_np(worker.native_handle(), sizeof others, &others);
#endif
  }

  void serve(int thread) {
    for (unsigned seen = 0;;) {
      wait(posted_, [&] { return jobs_posted_ != seen; });
      seen = jobs_posted_;
      ++workers_inside_;  // before reading job_, so that `run` cannot return while the job is in use
      if (Job* job = job_) job->work(thread);
      if (--workers_inside_ == 0) notify(left_);
    }
  }

  template <typename Condition>
  void wait(std::condition_variable& signal, Condition holds) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (!holds()) {
      if (std::chrono::steady_clock::now() > deadline) {
        std::unique_lock lock(mutex_);
        return signal.wait(lock, holds);
      }
    }
  }

  void notify(std::condition_variable& signal) {
    {
      const std::lock_guard after_any_waiter_has_checked(mutex_);
    }
    signal.notify_all();
  }

  std::vector<std::thread> workers_;
  [[maybe_unused]] int avoided_processor_ = -1;
  std::atomic<Job*> job_{nullptr};
  std::atomic<unsigned> jobs_posted_{0};
  std::atomic<int> workers_inside_{0};
  std::mutex mutex_;
  std::condition_variable posted_, left_;
};

Pool* pool = nullptr;  // made on first use and never destroyed: its threads last as long as the process
std::atomic<bool> pool_taken{false};

#ifndef _WIN32
// A forked child has none of the pool's threads, and may have inherited its mutex locked.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  pool = nullptr;
  pool_taken = false;
});
#endif

int usable_processors() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

int thread_count() {
  // Not a guarded static, whose lock a fork could catch held.
  static std::atomic<int> count{0};
  if (count == 0) {
    const char* text = std::getenv("TOCO_PY_KERNEL_THREADS");
    const long requested = text ? std::strtol(text, nullptr, 10) : 0;
    count = requested > 0 ? static_cast<int>(std::min<long>(requested, kMaxThreads))
                          : std::clamp(usable_processors(), 1, kMaxDefaultThreads);
  }
  return count;
}

void run_on_pool(Size count, Size bytes, RangeFunction function, const void* context) {
  // A nested or concurrent call finds the processors busy already.
  if (thread_count() == 1 || pool_taken.exchange(true)) return function(context, 0, count);
  struct Release {
    ~Release() { pool_taken = false; }
  } release;
  if (!pool) pool = new Pool;
  Job job(count, bytes, function, context);
  pool->run(job);
}

}  // namespace toco
