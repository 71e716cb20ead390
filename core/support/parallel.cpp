#include "core/support/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#include "core/support/cpu_quota.h"

namespace graphc {
namespace {

int cores_in_affinity_mask() {
  cpu_set_t cores[8];  // Linux has at most 8,192, and refuses a mask that is too short for its own.
  if (sched_getaffinity(0, sizeof(cores), cores) == 0) return CPU_COUNT_S(sizeof(cores), cores);
  return static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
}

}  // namespace

int usable_cores() {
  // More threads would spend the quota early in each period, and all would then be stopped.
  static const std::optional<int> quota = cpu_quota();
  const int cores = cores_in_affinity_mask();
  return std::min(cores, quota.value_or(cores));
}

void run_in_parallel(size_t count, int threads, const std::function<void(size_t)>& job) {
  std::vector<std::exception_ptr> errors(count);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < count; index = next++) {
      try {
        job(index);
      } catch (...) {
        errors[index] = std::current_exception();
        next = count;
      }
    }
  };
  {
    const size_t workers = std::min<size_t>(threads > 0 ? threads : usable_cores(), count);
    std::vector<std::jthread> others;
    try {
      while (others.size() + 1 < workers) others.emplace_back(work);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do
    }
    work();
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace graphc
