#include "runtime/sim/machine/grid_runner.h"

#include <algorithm>
#include <cfenv>
#include <deque>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include "core/support/parallel.h"
#include "runtime/sim/machine/block_runner.h"
#include "runtime/sim/machine/global_races.h"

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

// The host threads of one launch, each with a runner of its own.
class Crew {
 public:
  Crew(const Launch& launch, size_t threads, std::vector<std::unique_ptr<BlockRunner>>& runners)
      : launch_(launch),
        runners_(runners),
        grid_{{volume(launch.grid), [this](size_t spinning) { grow_to(threads_ + spinning); }}},
        threads_(threads) {}

  void run() {
    BlockRunner& own = next_runner();
    try {
      grow_to(threads_);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do
    }
    work(own);
    for (size_t joined = 0;; ++joined) {
      std::unique_lock lock(mutex_);
      if (joined == helpers_.size()) break;
      std::thread& helper = helpers_[joined];
      lock.unlock();
      helper.join();
    }
  }

  // A race between blocks comes first, since it may be what led to another fault.
  void report_faults() {
    std::vector<const GlobalLog*> logs;
    for (BlockRunner* runner : prepared_) logs.push_back(&runner->global_log());
    const std::optional<GlobalRace> race = find_global_race(launch_, logs, faulty_block_);
    for (BlockRunner* runner : prepared_) runner->global_log().clear();
    if (race && (race->is_between_blocks || !fault_)) throw Failure(race->failure);
    if (fault_) std::rethrow_exception(fault_);
  }

  void add_counts_to(GraphcSimCounters& total) const {
    for (const BlockRunner* runner : prepared_) add(total, runner->counters());
    total.contractible_launches += launch_.kernel->is_contractible;
  }

 private:
  BlockRunner& next_runner() {
    if (runners_.size() == runners_taken_) runners_.push_back(std::make_unique<BlockRunner>());
    return *runners_[runners_taken_++];
  }

  void grow_to(size_t threads) {
    const std::lock_guard lock(mutex_);
    while (helpers_.size() + 1 < std::min<uint64_t>(threads, volume(launch_.grid))) {
      helpers_.emplace_back(&Crew::work, this, std::ref(next_runner()));
    }
  }

  void work(BlockRunner& runner) {
    const DefaultFloatEnvironment environment;
    bool is_prepared = false;
    while (const std::optional<uint64_t> block = grid_.queue.next()) {
      try {
        if (!std::exchange(is_prepared, true)) {
          runner.prepare(launch_, grid_);
          const std::lock_guard lock(mutex_);
          prepared_.push_back(&runner);
        }
        runner.run(*block);
      } catch (const BlockQueue::Abandoned&) {  // NOLINT(bugprone-empty-catch): see fault_
      } catch (...) {
        grid_.queue.fail(*block);
        const std::lock_guard lock(mutex_);
        if (*block < faulty_block_) {
          faulty_block_ = *block;
          fault_ = std::current_exception();
        }
      }
      grid_.queue.finish(*block);
    }
  }

  const Launch& launch_;
  std::vector<std::unique_ptr<BlockRunner>>& runners_;
  GridState grid_;
  size_t threads_;

  std::mutex mutex_;
  size_t runners_taken_ = 0;
  std::deque<std::thread> helpers_;
  std::vector<BlockRunner*> prepared_;
  uint64_t faulty_block_ = UINT64_MAX;
  std::exception_ptr fault_;
};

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
  // Blocks that spun may have left many more.
  runners_.resize(std::min(runners_.size(), std::max<size_t>(threads, usable_cores())));
  Crew crew(launch, threads, runners_);
  crew.run();
  crew.report_faults();
  crew.add_counts_to(counters);
}

}  // namespace graphc::sim
