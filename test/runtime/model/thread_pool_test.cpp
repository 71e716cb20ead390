#include "runtime/model/thread_pool.h"

#include <array>
#include <thread>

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

}  // namespace
}  // namespace graphc
