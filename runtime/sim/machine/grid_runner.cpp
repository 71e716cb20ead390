#include "runtime/sim/machine/grid_runner.h"

#include <sched.h>

#include <algorithm>
#include <cfenv>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include "runtime/sim/machine/block_runner.h"

namespace graphc::sim {
namespace {

// Below this many instructions in all warps, loops aside, starting a thread costs more than it
// saves.
constexpr double kWorthAThread = 4000;

// The caller may have turned on flushing to zero, or another rounding mode.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

size_t usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::max(1u, std::thread::hardware_concurrency());
}

void add(GraphcSimCounters& total, const GraphcSimCounters& part) {
  total.global_load_bytes += part.global_load_bytes;
  total.global_store_bytes += part.global_store_bytes;
  total.global_sectors += part.global_sectors;
  total.global_ideal_sectors += part.global_ideal_sectors;
  total.shared_wavefronts += part.shared_wavefronts;
  total.shared_ideal_wavefronts += part.shared_ideal_wavefronts;
  total.tensor_core_flops += part.tensor_core_flops;
  total.scalar_flops += part.scalar_flops;
  total.warp_instructions += part.warp_instructions;
}

}  // namespace

GridRunner::GridRunner() = default;
GridRunner::~GridRunner() = default;

size_t GridRunner::thread_count(const Launch& launch) const {
  const uint64_t blocks = volume(launch.grid);
  if (threads_ > 0) return std::min<uint64_t>(threads_, blocks);
  const double warps =
      static_cast<double>(blocks) * static_cast<double>(volume(launch.block)) / kLanes;
  if (warps * static_cast<double>(launch.kernel->code.size()) < kWorthAThread) return 1;
  return std::min<uint64_t>(usable_cores(), blocks);
}

void GridRunner::run(const Launch& launch, GraphcSimCounters& counters) {
  const size_t threads = thread_count(launch);
  while (runners_.size() < threads) runners_.push_back(std::make_unique<BlockRunner>());

  std::atomic<uint64_t> next_block = 0;
  std::atomic<uint64_t> first_faulty = volume(launch.grid);
  std::mutex mutex;
  std::exception_ptr fault;
  GraphcSimCounters total = counters;
  const auto work = [&](BlockRunner* runner) {
    const DefaultFloatEnvironment environment;
    uint64_t block = 0;
    try {
      runner->prepare(launch);
      while ((block = next_block++) < first_faulty) runner->run(block, first_faulty);
      const std::lock_guard lock(mutex);
      add(total, runner->counters());
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (block < first_faulty) {
        first_faulty = block;
        fault = std::current_exception();
      }
    }
  };

  std::vector<std::thread> helpers;
  helpers.reserve(threads);
  try {
    for (size_t i = 1; i < threads; ++i) helpers.emplace_back(work, runners_[i].get());
  } catch (const std::system_error&) {
    threads_ = static_cast<int>(helpers.size()) + 1;  // the host allows no more
  }
  work(runners_[0].get());
  for (std::thread& helper : helpers) helper.join();
  if (fault) std::rethrow_exception(fault);
  counters = total;
}

}  // namespace graphc::sim
