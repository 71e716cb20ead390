// Instructions that amend a launch from inside: when it may touch memory, and who has its
// registers.
#include "runtime/sim/failure.h"
#include "runtime/sim/instructions/instructions.h"
#include "runtime/sim/machine/warp.h"
#include "runtime/sim/ptx/kernel_builder.h"

namespace graphc::sim {
namespace {

// Kernels run one after another, so there is nothing to wait for or to start.
void decode_grid_dependency(Decoder& decoder) {
  decoder.require_target(90);
  if (decoder.take("launch_dependents")) return;
  decoder.require("wait");
  decoder.emit([](Warp& warp, const Instruction&, Mask active) { warp.early &= ~active; }, {}, {});
}

// `immediate` is the new count for each thread.
template <bool kIncreases>
void check_register_count(Warp& warp, const Instruction& instruction, Mask active) {
  if (active != kAllLanes) {
    throw LaneFault(first_lane(active), CUDA_ERROR_LAUNCH_FAILED,
                    "the instruction needs all 32 lanes, and only {:#010x} are left", active);
  }
  const int change = instruction.immediate - warp.register_count;
  if (kIncreases ? change < 0 : change > 0) {
    throw LaneFault(0, CUDA_ERROR_LAUNCH_FAILED, "the thread's {} registers cannot {} to {}",
                    warp.register_count, kIncreases ? "increase" : "decrease",
                    instruction.immediate);
  }
}

void try_register_count(Warp& warp, const Instruction& instruction, Mask active) {
  const int change = instruction.immediate - warp.register_count;
  const bool succeeds = change <= warp.block->spare_registers;
  if (succeeds) {
    warp.block->spare_registers -= change;
    warp.register_count = instruction.immediate;
  }
  warp.wants_registers = !succeeds;
  warp.set_predicate(instruction.operands[0], succeeds ? kAllLanes : 0, active);
}

void decode_register_count(Decoder& decoder) {
  decoder.require_specific_target(90);
  for (const std::string_view modifier : {"sync", "aligned", "u32"}) decoder.require(modifier);
  const bool increases = decoder.take("inc");
  if (!increases) decoder.require("dec");
  const uint64_t count = decoder.literal(0);
  if (count < 24 || count > 256 || count % 8 != 0) {
    decoder.refuse("the count must be a multiple of 8 from 24 to 256");
  }
  if (decoder.is_guarded()) decoder.refuse("it cannot have a guard");
  // With no count to start from, a device may ignore the instruction too.
  if (decoder.builder().kernel().register_count == 0) return;

  const auto emit = [&](Handler handler, std::initializer_list<Value> results, Flow flow) {
    Instruction& instruction = decoder.emit(handler, results, {}).instruction;
    instruction.flow = flow;
    instruction.immediate = static_cast<int32_t>(count);
  };
  emit(increases ? check_register_count<true> : check_register_count<false>, {}, Flow::kCollective);
  // It blocks until other warps have given up enough.
  const auto attempt = static_cast<int32_t>(decoder.builder().draft().code().size());
  const Value succeeded = decoder.temporary(Width::kPredicate);
  emit(try_register_count, {succeeded}, Flow::kPoll);
  DraftInstruction& retry = decoder.emit(nullptr, {}, {});
  retry.guard = succeeded.id;
  retry.instruction.guard_flip = -1;
  retry.instruction.flow = Flow::kBranch;
  retry.instruction.immediate = attempt;
}

}  // namespace

void add_launch_control_opcodes(OpcodeTable& table) {
  table["griddepcontrol"] = decode_grid_dependency;
  table["setmaxnreg"] = decode_register_count;
}

}  // namespace graphc::sim
