#include "runtime/model/thread_pool.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>
#include <vector>

#include "core/support/parallel.h"
#include "test/support/catch.h"

namespace graphc {
namespace {

// Gives how often each of eight threads took part.
std::array<int, 8> take_part(const ThreadPool& pool) {
  std::array<int, 8> turns = {};
  const HostThreads& threads = ThreadPool::kFunctions;
  for (int run = 0; run < 200; ++run) {
    const ThreadPool::Loan loan(pool, 1 + run % 4);
    int* const counts = turns.data();
    const auto count = [](const void* job, int thread, int) {
      ++(*static_cast<int* const*>(job))[thread];
    };
    threads.run(threads.count(), count, &counts);
    if (run % 50 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(3));  // they sleep too
  }
  return turns;
}

TEST_CASE("runs on several threads each get as many threads as they ask for") {
  const ThreadPool pool;
  std::array<std::array<int, 8>, 3> results = {};
  {
    std::vector<std::jthread> callers;
    callers.reserve(results.size());
    for (auto& result : results) callers.emplace_back([&] { result = take_part(pool); });
  }
  for (const auto& result : results) CHECK(result == std::array{200, 150, 100, 50, 0, 0, 0, 0});
}

TEST_CASE("runs that leave their threads open share the cores") {
  const ThreadPool pool;
  const auto threads_of_another_run = [&] {
    int threads = 0;
    std::jthread([&] {
      const ThreadPool::Loan loan(pool, 0);
      threads = ThreadPool::kFunctions.count();
    }).join();
    return threads;
  };
  {
    const ThreadPool::Loan loan(pool, 0);
    CHECK(threads_of_another_run() == std::max(usable_cores() / 2, 1));
    CHECK(ThreadPool::kFunctions.count() == usable_cores());
  }
  CHECK(threads_of_another_run() == usable_cores());
}

TEST_CASE("a team of many threads runs each part once, and has finished all when it returns") {
  const ThreadPool pool;
  const ThreadPool::Loan loan(pool, 80);
  const HostThreads& threads = ThreadPool::kFunctions;
  REQUIRE(threads.count() == 80);
  for (const int used : {80, 2, 9, 10, 73, 74, 1, 17, 80}) {
    std::vector<int> turns(80);
    int* const counts = turns.data();
    const auto count = [](const void* job, int thread, int all) {
      if (thread == all - 1) std::this_thread::sleep_for(std::chrono::milliseconds(2));
      (*static_cast<int* const*>(job))[thread] += all;
    };
    threads.run(used, count, &counts);
    std::vector<int> expected(used, used);
    expected.resize(80);
    CHECK(turns == expected);
  }
}

std::atomic<bool> is_stalled;

TEST_CASE("a run does not wait for a thread that has no core") {
  const ThreadPool pool;
  const ThreadPool::Loan loan(pool, 2);
  const HostThreads& threads = ThreadPool::kFunctions;
  REQUIRE(threads.count() == 2);
  static std::atomic<pthread_t> second;
  const auto wait_for_the_second = [](const void*, int thread, int) {
    if (thread == 1) second = pthread_self();
    while (second == pthread_t{}) std::this_thread::yield();
  };
  threads.run(2, wait_for_the_second, nullptr);
  const pthread_t worker = second.exchange({});
  REQUIRE(worker != pthread_self());

  const auto before = std::signal(SIGUSR1, [](int) {
    for (is_stalled = true; is_stalled;) sched_yield();
  });
  pthread_kill(worker, SIGUSR1);
  while (!is_stalled) std::this_thread::yield();
  const auto note_the_second = [](const void*, int thread, int) {
    if (thread == 1) second = pthread_self();
  };
  threads.run(2, note_the_second, nullptr);
  CHECK(second.exchange({}) == pthread_self());

  is_stalled = false;
  threads.run(2, wait_for_the_second, nullptr);
  CHECK(second == worker);
  std::signal(SIGUSR1, before);
}

}  // namespace
}  // namespace graphc
