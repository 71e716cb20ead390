#include "runtime/sim/machine/warp_scheduler.h"

#include <algorithm>

#include "runtime/sim/failure.h"

namespace graphc::sim {
namespace {

// Backward branches after which lanes let others run, in case they spin on a flag.
constexpr int kLoopsPerTurn = 4096;

}  // namespace

void WarpScheduler::start(Mask lanes) {
  const Launch& launch = *warp_.block->launch;
  code_ = launch.kernel->code.data();
  warp_.live = lanes;
  warp_.pending_copies.clear();
  warp_.committed_groups = {};
  warp_.reported_copies.clear();
  warp_.products = {.sums = std::vector<SumRegister>(launch.kernel->sum_registers)};
  warp_.early = launch.contested.empty() ? 0 : lanes;
  warp_.register_count = launch.kernel->register_count;
  warp_.wants_registers = false;
  groups_.assign(1, {code_, lanes});
  status_ = Status::kRunnable;
}

void WarpScheduler::leave_barrier() {
  add_group(instruction_ + 1, warp_.live);
  status_ = Status::kRunnable;
}

void WarpScheduler::add_group(const Instruction* next, Mask lanes, Group::State state) {
  if (lanes == 0) return;
  for (Group& group : groups_) {
    if (group.next == next && group.state == state) {
      group.lanes |= lanes;
      return;
    }
  }
  groups_.push_back({next, lanes, state});
}

void WarpScheduler::wake(Group::State state) {
  for (Group& group : groups_) {
    if (group.state == state) group.state = Group::State::kRunnable;
  }
}

bool WarpScheduler::is_polling() const {
  return status_ == Status::kRunnable && std::ranges::all_of(groups_, [](const Group& group) {
           return group.state == Group::State::kPolling || group.state == Group::State::kWaiting;
         });
}

int WarpScheduler::point_at_poll() {
  const Group& group = *std::ranges::find(groups_, Group::State::kPolling, &Group::state);
  instruction_ = group.next - 1;
  return first_lane(group.lanes);
}

void WarpScheduler::run() {
  wake(Group::State::kYielded);
  wake(Group::State::kPolling);
  while (status_ == Status::kRunnable) {
    const Instruction* const end = code_ + warp_.block->launch->kernel->code.size();
    const Instruction* lowest = end;
    const Instruction* second_lowest = end;
    bool any_yielded = false;
    for (const Group& group : groups_) {
      any_yielded |= group.state == Group::State::kYielded || group.state == Group::State::kPolling;
      if (group.state != Group::State::kRunnable || group.next == lowest) continue;
      second_lowest = std::min(second_lowest, std::max(lowest, group.next));
      lowest = std::min(lowest, group.next);
    }
    if (lowest == end) {
      if (any_yielded) return;
      if (!groups_.empty()) report_deadlock();
      status_ = Status::kDone;
      return;
    }
    Mask active = 0;
    std::erase_if(groups_, [&](const Group& group) {
      const bool runs = group.next == lowest && group.state == Group::State::kRunnable;
      if (runs) active |= group.lanes;
      return runs;
    });
    run_group(lowest, active, second_lowest);
  }
}

void WarpScheduler::run_group(const Instruction* next, Mask active,
                              const Instruction* merge_point) {
  const RegisterSlot* const registers = warp_.registers;
  uint64_t instructions = 0;
  uint64_t flops = 0;
  int loops = 0;
  while (next < merge_point) {
    const Instruction& instruction = *next++;
    const Mask guard = registers[instruction.guard].lanes[0];
    const Mask lanes = active & (guard ^ static_cast<Mask>(int32_t{instruction.guard_flip}));
    instructions += instruction.counted;
    if (lanes == 0) continue;
    instruction_ = &instruction;
    if (instruction.flow == Flow::kNext) [[likely]] {
      flops += instruction.scalar_flops * std::popcount(lanes);
      instruction.execute(warp_, instruction, lanes);
      continue;
    }
    if (instruction.flow == Flow::kBranch) {
      const Instruction* target = code_ + instruction.immediate;
      const bool yields = target < next && ++loops == kLoopsPerTurn;
      if (lanes == active && !yields) {
        next = target;
        continue;
      }
      add_group(target, lanes, yields ? Group::State::kYielded : Group::State::kRunnable);
    } else if (instruction.flow == Flow::kPoll) {
      instruction.execute(warp_, instruction, lanes);
      const Mask denied = lanes & ~warp_.predicate(instruction.operands[0]);
      if (denied == 0) continue;
      add_group(next, denied, Group::State::kPolling);
      active &= ~denied;
      break;
    } else if (instruction.flow == Flow::kExit) {
      warp_.live &= ~lanes;
      wake(Group::State::kWaiting);
    } else if (lanes == warp_.live && instruction.flow != Flow::kBlockBarrier) {
      execute_collective(instruction, lanes);
      continue;
    } else {
      arrive(instruction, lanes);
    }
    active &= ~lanes;
    break;
  }
  add_group(next, active);
  warp_.block->counters.warp_instructions += instructions;
  warp_.block->counters.scalar_flops += flops;
}

Mask WarpScheduler::members_of(const Instruction& collective, int lane) const {
  return warp_.lanes(collective.members)[lane];
}

void WarpScheduler::execute_collective(const Instruction& collective, Mask lanes) {
  const uint32_t* members = warp_.lanes(collective.members);
  const Mask outsiders =
      lanes & ~lanes_where([&](int lane) { return has_lane(members[lane], lane); });
  if (outsiders != 0) {
    throw LaneFault(first_lane(outsiders), CUDA_ERROR_LAUNCH_FAILED,
                    "the thread is not in its own member mask, {:#010x}",
                    members[first_lane(outsiders)]);
  }
  collective.execute(warp_, collective, lanes);
}

void WarpScheduler::arrive(const Instruction& collective, Mask lanes) {
  add_group(&collective, lanes, Group::State::kWaiting);
  const auto takes_part = [&](const Group& group) {
    return group.state == Group::State::kWaiting &&
           (group.next == &collective ||
            (collective.flow == Flow::kWarpBarrier && group.next->flow == Flow::kWarpBarrier));
  };
  Mask arrived = 0;
  for (const Group& group : groups_) arrived |= takes_part(group) ? group.lanes : 0;

  // Releasing adds groups, so this goes by index.
  for (size_t i = 0, count = groups_.size(); i < count; ++i) {
    if (!takes_part(groups_[i])) continue;
    const Instruction& waited_at = *groups_[i].next;
    const Mask ready = groups_[i].lanes & lanes_where([&](int lane) {
                         return (members_of(waited_at, lane) & warp_.live & ~arrived) == 0;
                       });
    if (ready == 0) continue;
    groups_[i].lanes &= ~ready;
    if (waited_at.flow == Flow::kBlockBarrier) {
      status_ = Status::kAtBarrier;
    } else {
      execute_collective(waited_at, ready);
      add_group(&waited_at + 1, ready);
    }
  }
  std::erase_if(groups_, [](const Group& group) { return group.lanes == 0; });
}

void WarpScheduler::report_deadlock() {
  const Group& waiting = groups_.front();
  const Group& elsewhere = groups_.back();
  instruction_ = waiting.next;
  throw LaneFault(first_lane(waiting.lanes), CUDA_ERROR_LAUNCH_FAILED,
                  "deadlock: lanes {:#010x} of the warp wait here, and lanes {:#010x} at line {}",
                  waiting.lanes, elsewhere.lanes, elsewhere.next->line);
}

}  // namespace graphc::sim
