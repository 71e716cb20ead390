#include "runtime/sim/machine/block_runner.h"

#include <algorithm>

#include "runtime/sim/machine/fault_text.h"

namespace graphc::sim {
namespace {

using Status = WarpScheduler::Status;

// A warp may give up polling and go on, so a few denials prove no deadlock.
constexpr int kMostIdleRounds = 10'000;

// After so many strong reads with no change in between, a block may be waiting for another.
constexpr int kMostIdleReads = 2048;

bool varies_by_lane(const Preset& preset) {
  return preset.source == Preset::Source::kThreadIndex || preset.source == Preset::Source::kLane ||
         preset.source == Preset::Source::kLaneMask;
}

// See Flow::kBlockBarrier.
uint32_t barrier_operand(WarpScheduler& scheduler, int operand) {
  const Warp& warp = scheduler.warp();
  return warp.lanes(scheduler.instruction().operands[operand])[first_lane(warp.live)];
}

}  // namespace

void BlockRunner::prepare(const Launch& launch, GridState& grid) {
  const Kernel& kernel = *launch.kernel;
  const size_t warp_count = round_up(volume(launch.block), kLanes) / kLanes;
  state_.launch = &launch;
  state_.grid = &grid;
  state_.counters = {};
  state_.global_log.start_launch(launch);
  state_.last_regions.assign(kernel.sites.size(), nullptr);
  state_.local.resize(warp_count * kLanes * kernel.local_bytes);
  std::vector<ByteRange> shared = kernel.shared_variables;
  if (launch.dynamic_shared_bytes > 0) {
    shared.push_back({kernel.dynamic_shared_address, launch.dynamic_shared_bytes});
  }
  state_.shared.configure(std::move(shared), kernel.has_async_proxy);

  registers_.resize(std::max(registers_.size(), warp_count * kernel.slot_count));
  warps_.resize(warp_count);
  for (size_t index = 0; index < warp_count; ++index) {
    Warp& warp = warps_[index].warp();
    warp.registers = &registers_[index * kernel.slot_count];
    warp.block = &state_;
    warp.index = static_cast<int>(index);
    for (const Preset& preset : kernel.presets) fill_preset(preset, warp);
  }
  block_presets_.clear();
  for (const Preset& preset : kernel.presets) {
    if (preset.source == Preset::Source::kBlockIndex) block_presets_.push_back(preset);
  }
}

uint64_t BlockRunner::preset_value(const Preset& preset, int thread) const {
  const Launch& launch = *state_.launch;
  switch (preset.source) {
    case Preset::Source::kConstant: return preset.value;
    case Preset::Source::kParameter: {
      uint64_t value = 0;
      std::memcpy(&value, &launch.parameters[preset.value], preset.width == Width::k64 ? 8 : 4);
      return value;
    }
    case Preset::Source::kDynamicSharedAddress: return launch.kernel->dynamic_shared_address;
    case Preset::Source::kDynamicSharedBytes: return launch.dynamic_shared_bytes;
    case Preset::Source::kThreadIndex: return coordinates(thread, launch.block)[preset.value];
    case Preset::Source::kBlockSize: return launch.block[preset.value];
    case Preset::Source::kBlockIndex: return block_index_[preset.value];
    case Preset::Source::kGridSize: return launch.grid[preset.value];
    case Preset::Source::kLane: return thread % kLanes;
    case Preset::Source::kWarp: return thread / kLanes;
    case Preset::Source::kLaneMask: {
      const Mask self = kLaneBit[thread % kLanes];
      const Mask lower = self - 1;
      return (preset.value & 1 ? lower : 0) | (preset.value & 2 ? self : 0) |
             (preset.value & 4 ? ~(lower | self) : 0);
    }
  }
  return 0;
}

void BlockRunner::fill_preset(const Preset& preset, const Warp& warp) const {
  const auto fill = [&](auto* lanes) {
    const int first_thread = warp.index * kLanes;
    std::fill_n(lanes, kLanes, preset_value(preset, first_thread));
    if (!varies_by_lane(preset)) return;
    for (int lane = 1; lane < kLanes; ++lane) {
      lanes[lane] = preset_value(preset, first_thread + lane);
    }
  };
  if (preset.width == Width::k64) {
    fill(warp.lanes<uint64_t>(preset.slot));
  } else {
    fill(warp.lanes<uint32_t>(preset.slot));
  }
}

void BlockRunner::run(uint64_t block) {
  block_index_ = coordinates(block, state_.launch->grid);
  state_.shared.start_block();
  state_.shared.ordering().start_block(block);
  state_.mbarriers.start_block();
  state_.releases.start_block();
  state_.global_log.start_block();
  state_.has_turn = false;
  state_.idle_reads = 0;
  state_.clock = 0;
  state_.spare_registers = 0;
  std::fill(state_.local.begin(), state_.local.end(), kPoisonByte);
  uint64_t threads_left = volume(state_.launch->block);
  for (WarpScheduler& scheduler : warps_) {
    for (const Preset& preset : block_presets_) fill_preset(preset, scheduler.warp());
    scheduler.start(threads_left >= kLanes ? kAllLanes : kLaneBit[threads_left] - 1);
    threads_left -= kLanes;
  }

  WarpScheduler* current = nullptr;
  int idle_rounds = 0;
  try {
    while (state_.grid->queue.is_wanted(block)) {
      const uint64_t changes = state_.mbarriers.changes();
      bool can_go_on = false;
      WarpScheduler* polling = nullptr;
      for (WarpScheduler& scheduler : warps_) {
        current = &scheduler;
        if (scheduler.status() == Status::kRunnable) scheduler.run();
        if (!scheduler.is_polling()) {
          can_go_on |= scheduler.status() == Status::kRunnable;
        } else if (polling == nullptr) {
          polling = &scheduler;
        }
      }
      WarpScheduler* stuck = nullptr;
      for (WarpScheduler& scheduler : warps_) {
        if (scheduler.status() != Status::kAtBarrier) continue;
        current = &scheduler;
        can_go_on |= release_barrier(scheduler);
        if (stuck == nullptr) stuck = &scheduler;
      }
      if (can_go_on || state_.mbarriers.changes() != changes) idle_rounds = 0;
      if (can_go_on && state_.idle_reads >= kMostIdleReads) pass_turn();
      if (can_go_on) continue;
      if (polling != nullptr) {
        if (++idle_rounds < kMostIdleRounds) continue;
        current = polling;
        throw LaneFault(polling->point_at_poll(), CUDA_ERROR_LAUNCH_FAILED,
                        "deadlock: every warp that is left waits{}", describe_polls());
      }
      if (stuck == nullptr) return;
      current = stuck;
      throw LaneFault(first_lane(stuck->warp().live), CUDA_ERROR_LAUNCH_FAILED,
                      "deadlock: too few threads reach barrier {}", barrier_operand(*stuck, 1));
    }
  } catch (const LaneFault& fault) {
    throw fault_at(*state_.launch, block, current->warp().thread(fault.lane()),
                   current->instruction().line, fault.code(), fault.what());
  }
}

void BlockRunner::pass_turn() {
  state_.idle_reads = 0;
  state_.global_log.start_stretch(state_.grid->queue.pass_turn(state_.shared.ordering().block()));
}

bool BlockRunner::release_barrier(WarpScheduler& first) {
  const uint32_t barrier = barrier_operand(first, 1);
  const uint32_t thread_count = barrier_operand(first, 2);
  Mask unfinished = 0;
  Mask arrived = 0;
  uint32_t votes = 0;
  uint32_t voters = 0;
  for (WarpScheduler& scheduler : warps_) {
    const Warp& warp = scheduler.warp();
    if (scheduler.status() != Status::kDone) unfinished |= kLaneBit[warp.index];
    if (scheduler.status() != Status::kAtBarrier || barrier_operand(scheduler, 1) != barrier) {
      continue;
    }
    if (thread_count == 0 && &scheduler.instruction() != &first.instruction()) {
      throw LaneFault(first_lane(first.warp().live), CUDA_ERROR_LAUNCH_FAILED,
                      "deadlock: the thread waits at this barrier, and warp {} at that of line {}",
                      warp.index, scheduler.instruction().line);
    }
    if (thread_count != 0 && std::popcount(arrived) * uint32_t{kLanes} >= thread_count) continue;
    arrived |= kLaneBit[warp.index];
    votes += std::popcount(warp.predicate(scheduler.instruction().operands[3]) & warp.live);
    voters += std::popcount(warp.live);
  }
  if (thread_count == 0 ? arrived != unfinished
                        : std::popcount(arrived) * uint32_t{kLanes} < thread_count) {
    return false;
  }

  if (arrived == unfinished) {
    state_.shared.synchronize_block();
  } else {
    state_.shared.ordering().synchronize_warps(arrived);
  }
  for_each_lane(arrived, [&](int index) {
    WarpScheduler& scheduler = warps_[index];
    const Instruction& instruction = scheduler.instruction();
    const bool counts_against = instruction.immediate != 0;
    std::fill_n(scheduler.warp().lanes(instruction.operands[0]), kLanes,
                counts_against ? voters - votes : votes);
    scheduler.leave_barrier();
  });
  return true;
}

std::string BlockRunner::describe_polls() const {
  const auto wanting = std::ranges::count_if(
      warps_, [](const WarpScheduler& scheduler) { return scheduler.warp().wants_registers; });
  std::string phases = state_.mbarriers.describe_awaited();
  if (wanting == 0) return phases;
  return fmt::format("; {} warps ask setmaxnreg for registers that none gives up{}", wanting,
                     phases);
}

}  // namespace graphc::sim
