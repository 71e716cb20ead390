#include "runtime/model/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "core/support/parallel.h"
#include "core/target/target.h"

namespace graphc {
namespace {

// A count that one thread waits for. The next kernel usually comes sooner than a sleeper could
// wake, so it spins first, and then offers its core to others for a while.
class alignas(128) Counter {
 public:
  void add_one() {
    ++value_;
    if (is_asleep_) syscall(SYS_futex, &value_, FUTEX_WAKE_PRIVATE, 1);
  }

  void wait_for(uint32_t wanted) {
    constexpr int kSpins = 256;
    constexpr std::chrono::milliseconds kAwake(1);
    for (int spin = 0; spin < kSpins; ++spin, rest_processor()) {
      if (value_ == wanted) return;
    }
    const auto bedtime = std::chrono::steady_clock::now() + kAwake;
    for (; std::chrono::steady_clock::now() < bedtime; sched_yield()) {
      if (value_ == wanted) return;
    }
    is_asleep_ = true;
    for (uint32_t seen = value_; seen != wanted; seen = value_) {
      syscall(SYS_futex, &value_, FUTEX_WAIT_PRIVATE, seen, nullptr);
    }
    is_asleep_ = false;
  }

 private:
  std::atomic<uint32_t> value_ = 0;
  std::atomic<bool> is_asleep_ = false;
};

}  // namespace

class ThreadPool::Team {
 public:
  Team() = default;
  Team(const Team&) = delete;
  ~Team() {
    work_ = nullptr;
    for (Worker& worker : workers_) worker.jobs.add_one();
  }

  void aim_at(int threads) { wanted_ = threads; }

  // Threads start when a kernel first has enough work for them.
  int count() {
    if (wanted_ == 0) wanted_ = usable_cores();
    try {
      while (std::ssize(workers_) + 1 < wanted_) {
        std::list<Worker> added(1);
        added.front().thread = std::jthread(&Team::serve, this, std::ref(added.front().jobs),
                                            static_cast<int>(workers_.size()) + 1);
        workers_.splice(workers_.end(), added);
      }
    } catch (const std::system_error&) {
      wanted_ = static_cast<int>(workers_.size()) + 1;  // No result depends on their number.
    }
    return wanted_;
  }

  void run(int threads, HostThreads::Work work, const void* job) {
    if (threads <= 1) return work(job, 0, 1);
    work_ = work;
    job_ = job;
    threads_ = threads;
    auto worker = workers_.begin();
    for (int thread = 1; thread < threads; ++thread) (worker++)->jobs.add_one();
    work(job, 0, threads);
    finished_.wait_for(started_ += threads - 1);
  }

  char* workspaces(int threads) {
    if (threads > workspace_count_) {
      constexpr size_t kPageBytes = 4096;
      void* larger = std::aligned_alloc(kPageBytes, threads * HostThreads::kWorkspaceBytes);
      if (larger == nullptr) throw std::bad_alloc();
      workspaces_.reset(larger);
      workspace_count_ = threads;
    }
    return static_cast<char*>(workspaces_.get());
  }

 private:
  struct Worker {
    Counter jobs;
    std::jthread thread;
  };

  void serve(Counter& jobs, int thread) {
    for (uint32_t next = 1;; ++next) {
      jobs.wait_for(next);
      if (work_ == nullptr) return;
      work_(job_, thread, threads_);
      finished_.add_one();
    }
  }

  Counter finished_;
  HostThreads::Work work_ = nullptr;
  const void* job_ = nullptr;
  int threads_ = 0;
  uint32_t started_ = 0;
  int wanted_ = 0;
  int workspace_count_ = 0;
  std::unique_ptr<void, void (*)(void*)> workspaces_{nullptr, std::free};
  std::list<Worker> workers_;  // Last, so that they have ended before the rest goes.
};

namespace {

using Teams = std::list<ThreadPool::Team>;

// Never destroyed: callers may still free models from their own static destructors.
struct Shared {
  static Shared& instance() {
    static Shared* const shared = [] {
      auto* made = new Shared;
      pthread_atfork([] { instance().mutex.lock(); }, [] { instance().mutex.unlock(); },
                     [] { instance().start_child(); });
      return made;
    }();
    return *shared;
  }

  // Their threads did not come along, so they can be neither used nor joined.
  void start_child() {
    abandoned.splice(abandoned.end(), idle);
    mutex.unlock();
  }

  std::mutex mutex;
  int users = 0;
  Teams idle;
  Teams abandoned;
};

thread_local ThreadPool::Team* borrowed = nullptr;

}  // namespace

const HostThreads ThreadPool::kFunctions = {
    [] { return borrowed->count(); },
    [](int threads, HostThreads::Work work, const void* job) { borrowed->run(threads, work, job); },
    [](int threads) { return borrowed->workspaces(threads); }};

ThreadPool::ThreadPool() {
  const std::lock_guard lock(Shared::instance().mutex);
  ++Shared::instance().users;
}

ThreadPool::~ThreadPool() {
  Shared& shared = Shared::instance();
  Teams unneeded;
  const std::lock_guard lock(shared.mutex);
  if (--shared.users == 0) unneeded.swap(shared.idle);
}

ThreadPool::Loan::Loan(const ThreadPool& /*pool*/, int threads) : outer_(borrowed) {
  Shared& shared = Shared::instance();
  const std::lock_guard lock(shared.mutex);
  if (shared.idle.empty()) shared.idle.emplace_back();
  team_.splice(team_.end(), shared.idle, shared.idle.begin());
  borrowed = &team_.front();
  borrowed->aim_at(threads);
}

ThreadPool::Loan::~Loan() {
  borrowed = outer_;
  const std::lock_guard lock(Shared::instance().mutex);
  Shared::instance().idle.splice(Shared::instance().idle.begin(), team_);
}

}  // namespace graphc
