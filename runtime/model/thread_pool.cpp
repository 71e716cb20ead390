#include "runtime/model/thread_pool.h"

#include <linux/futex.h>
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
#include <vector>

#include "core/support/parallel.h"
#include "core/target/target.h"
#include "runtime/model/process_wide.h"

namespace graphc {
namespace {

// A count that one thread waits for. The next kernel usually comes sooner than a sleeper could
// wake, so it stays awake for a while.
class alignas(128) Counter {
 public:
  uint32_t value() const { return value_; }

  void add_one() {
    ++value_;
    if (is_asleep_ && is_asleep_.exchange(false))
      syscall(SYS_futex, &value_, FUTEX_WAKE_PRIVATE, 1);
  }

  // Of those who try this with one value, one succeeds. It wakes nobody.
  bool step_from(uint32_t seen) { return value_.compare_exchange_strong(seen, seen + 1); }

  // Gives the next value. Until `awake` has passed, it calls `pause` between two looks.
  uint32_t wait_past(uint32_t seen, std::chrono::microseconds awake, void (*pause)()) {
    constexpr int kSpins = 256;
    for (int spin = 0; spin < kSpins && value_ == seen; ++spin) rest_processor();
    if (value_ != seen) return value_;
    const auto bedtime = std::chrono::steady_clock::now() + awake;
    while (value_ == seen && std::chrono::steady_clock::now() < bedtime) pause();
    while (value_ == seen) {
      is_asleep_ = true;
      syscall(SYS_futex, &value_, FUTEX_WAIT_PRIVATE, seen, nullptr);
      is_asleep_ = false;
    }
    return value_;
  }

 private:
  std::atomic<uint32_t> value_ = 0;
  std::atomic<bool> is_asleep_ = false;
};

// A thread's part of a kernel, which belongs to whoever takes it first. The count is odd while it
// is on offer.
class Offer {
 public:
  void make() { count_.add_one(); }
  bool take_back() { return take(count_.value()); }

  // Nobody waits for a thread that is in here, so it lets others have its core.
  void wait_and_take() {
    constexpr std::chrono::milliseconds kAwake(1);
    for (uint32_t seen = count_.value(); !take(seen);) {
      seen = count_.wait_past(seen, kAwake, [] { sched_yield(); });
    }
  }

 private:
  bool take(uint32_t seen) { return seen % 2 == 1 && count_.step_from(seen); }

  Counter count_;
};

}  // namespace

// The threads form a tree, with the caller at its root. Each starts a few others and waits for
// them, so a kernel's start and end take time in the logarithm of their number. On a busy machine a
// thread may have no core for milliseconds, so its leader does any part that has not been begun.
class ThreadPool::Team {
 public:
  Team() = default;
  Team(const Team&) = delete;
  ~Team() {
    work_ = nullptr;
    for (const auto& worker : workers_) worker->offer.make();
    // Before any goes, since one may still be waking its leader.
    for (const auto& worker : workers_) worker->thread.join();
  }

  // With 0 threads it takes an equal share of the cores, among this many runs.
  void aim_at(int threads, int runs) {
    wanted_ = threads;
    runs_ = runs;
  }

  // Threads start when a kernel first has enough work for them.
  int count() {
    if (wanted_ == 0) wanted_ = std::max(usable_cores() / runs_, 1);
    try {
      while (std::ssize(workers_) + 1 < wanted_) {
        const int thread = static_cast<int>(workers_.size()) + 1;
        workers_.reserve(thread);
        auto added = std::make_unique<Worker>();
        const int leader = (thread - 1) / kFollowers;
        Followers& peers = leader == 0 ? followers_ : workers_[leader - 1]->followers;
        added->thread = std::thread(&Team::serve, this, std::ref(*added), std::ref(peers), thread);
        workers_.push_back(std::move(added));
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
    take_part(0, followers_);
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
  static constexpr int kFollowers = 8;

  // Those that one thread starts.
  struct Followers {
    bool have_finished() const { return finished.value() == started; }

    // To yield would cost a whole time slice, whereas a sleeper that is woken comes first.
    void wait() {
      constexpr std::chrono::microseconds kAwake(500);
      for (uint32_t seen = finished.value(); seen != started;) {
        seen = finished.wait_past(seen, kAwake, rest_processor);
      }
    }

    Counter finished;
    uint32_t started = 0;
  };

  struct Worker {
    Offer offer;
    Followers followers;
    std::thread thread;
  };

  void take_part(int thread, Followers& followers) {
    const int first = thread * kFollowers + 1;
    const int count = std::clamp(threads_ - first, 0, kFollowers);
    const int end = first + count;
    for (int other = first; other < end; ++other) workers_[other - 1]->offer.make();
    followers.started += count;
    work_(job_, thread, threads_);
    for (int other = first; other < end && !followers.have_finished(); ++other) {
      Worker& late = *workers_[other - 1];
      if (!late.offer.take_back()) continue;
      --followers.started;
      take_part(other, late.followers);
    }
    followers.wait();
  }

  void serve(Worker& self, Followers& peers, int thread) {
    while (true) {
      self.offer.wait_and_take();
      if (work_ == nullptr) return;
      take_part(thread, self.followers);
      peers.finished.add_one();
    }
  }

  Followers followers_;
  HostThreads::Work work_ = nullptr;
  const void* job_ = nullptr;
  int threads_ = 0;
  int wanted_ = 0;
  int runs_ = 1;
  int workspace_count_ = 0;
  std::unique_ptr<void, void (*)(void*)> workspaces_{nullptr, std::free};
  std::vector<std::unique_ptr<Worker>> workers_;  // thread 1 first
};

namespace {

using Teams = std::list<ThreadPool::Team>;

struct SharedTeams {
  // Their threads did not come along, so they can be neither used nor joined.
  void start_child() {
    abandoned.splice(abandoned.end(), idle);
    sharing_runs = 0;
  }

  std::mutex mutex;
  int users = 0;
  int sharing_runs = 0;  // those that have left the number of their threads open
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
  const std::lock_guard lock(process_wide<SharedTeams>().mutex);
  ++process_wide<SharedTeams>().users;
}

ThreadPool::~ThreadPool() {
  SharedTeams& shared = process_wide<SharedTeams>();
  Teams unneeded;
  const std::lock_guard lock(shared.mutex);
  if (--shared.users == 0) unneeded.swap(shared.idle);
}

ThreadPool::Loan::Loan(const ThreadPool& /*pool*/, int threads)
    : outer_(borrowed), shares_cores_(threads == 0 && outer_ == nullptr) {
  SharedTeams& shared = process_wide<SharedTeams>();
  const std::lock_guard lock(shared.mutex);
  if (shared.idle.empty()) shared.idle.emplace_back();
  team_.splice(team_.end(), shared.idle, shared.idle.begin());
  borrowed = &team_.front();
  if (shares_cores_) ++shared.sharing_runs;
  borrowed->aim_at(threads, std::max(shared.sharing_runs, 1));
}

ThreadPool::Loan::~Loan() {
  borrowed = outer_;
  SharedTeams& shared = process_wide<SharedTeams>();
  const std::lock_guard lock(shared.mutex);
  if (shares_cores_ && shared.sharing_runs > 0) --shared.sharing_runs;
  shared.idle.splice(shared.idle.begin(), team_);
}

}  // namespace graphc
