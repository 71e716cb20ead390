#include "runtime/sim/ptx/draft.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "runtime/sim/failure.h"

namespace graphc::sim {
namespace {

constexpr uint32_t kMaxRegisters = 1 << 24;
constexpr uint32_t kNone = UINT32_MAX;

struct BasicBlock {
  uint32_t first = 0;
  uint32_t last = 0;
  std::vector<uint32_t> predecessors;
};

std::vector<BasicBlock> find_basic_blocks(const std::vector<DraftInstruction>& code) {
  std::vector<bool> starts_block(code.size() + 1);
  starts_block[0] = true;
  for (size_t at = 0; at < code.size(); ++at) {
    const Instruction& instruction = code[at].instruction;
    if (instruction.flow == Flow::kBranch) starts_block[instruction.immediate] = true;
    if (instruction.flow == Flow::kBranch || instruction.flow == Flow::kExit) {
      starts_block[at + 1] = true;
    }
  }
  std::vector<BasicBlock> blocks;
  std::vector<uint32_t> block_of(code.size());
  for (uint32_t at = 0; at < code.size(); ++at) {
    if (starts_block[at]) blocks.push_back({.first = at});
    blocks.back().last = at;
    block_of[at] = blocks.size() - 1;
  }
  for (uint32_t block = 0; block < blocks.size(); ++block) {
    const DraftInstruction& last = code[blocks[block].last];
    const Flow flow = last.instruction.flow;
    if (flow == Flow::kBranch) {
      blocks[block_of[last.instruction.immediate]].predecessors.push_back(block);
    }
    const bool leaves =
        (flow == Flow::kBranch || flow == Flow::kExit) && last.guard == Draft::kAlways.id;
    if (!leaves && block + 1 < blocks.size()) blocks[block + 1].predecessors.push_back(block);
  }
  return blocks;
}

void note_once(std::vector<uint32_t>& blocks, uint32_t block) {
  if (blocks.empty() || blocks.back() != block) blocks.push_back(block);
}

}  // namespace

// Covers every instruction at which a register is live.
struct Draft::Interval {
  uint32_t first = kNone;
  uint32_t last = 0;

  void cover(uint32_t at) {
    first = std::min(first, at);
    last = std::max(last, at);
  }
};

Draft::Draft() {
  preset(Preset::Source::kConstant, Width::kPredicate, kAllLanes);
  preset(Preset::Source::kConstant, Width::k32, kAllLanes);
}

Value Draft::add_registers(Width width, uint32_t count) {
  const auto first = static_cast<uint32_t>(registers_.size());
  if (count > kMaxRegisters - first) throw Failure(CUDA_ERROR_INVALID_PTX, "too many registers");
  registers_.resize(first + count, {width});
  return {first, width};
}

Value Draft::add_temporary(Width width) {
  const Value value = add_registers(width, 1);
  registers_.back().temporary = true;
  return value;
}

Value Draft::preset(Preset::Source source, Width width, uint64_t value) {
  const auto [entry, is_new] = presets_.try_emplace({source, width, value});
  if (is_new) {
    entry->second = add_registers(width, 1).id;
    registers_.back().preset = true;
  }
  return {entry->second, width};
}

DraftInstruction& Draft::append(std::span<const Value> results, std::span<const Value> sources) {
  DraftInstruction& draft = code_.emplace_back();
  draft.guard = kAlways.id;
  draft.members = kWholeWarp.id;
  draft.result_count = results.size();
  for (const Value& value : results) draft.operands.at(draft.operand_count++) = value.id;
  for (const Value& value : sources) draft.operands.at(draft.operand_count++) = value.id;
  return draft;
}

void Draft::insert_checks(
    const std::function<std::vector<Instruction>(const DraftInstruction&)>& checks_of) {
  std::vector<int32_t> new_places;
  for (const DraftInstruction& step : std::exchange(code_, {})) {
    new_places.push_back(static_cast<int32_t>(code_.size()));
    for (const Instruction& instruction : checks_of(step)) {
      DraftInstruction& check = append({}, {});
      check.instruction = instruction;
      check.instruction.guard_flip = step.instruction.guard_flip;
      check.instruction.line = step.instruction.line;
      check.guard = step.guard;
    }
    code_.push_back(step);
  }
  for (DraftInstruction& step : code_) {
    Instruction& instruction = step.instruction;
    if (instruction.flow == Flow::kBranch)
      instruction.immediate = new_places[instruction.immediate];
  }
}

std::vector<Draft::Interval> Draft::live_intervals() const {
  const std::vector<BasicBlock> blocks = find_basic_blocks(code_);
  std::vector<Interval> intervals(registers_.size());
  // For each register, the blocks that overwrite it and those that read its incoming value.
  std::vector<std::vector<uint32_t>> overwritten_in(registers_.size());
  std::vector<std::vector<uint32_t>> live_into(registers_.size());
  for (uint32_t block = 0; block < blocks.size(); ++block) {
    for (uint32_t at = blocks[block].first; at <= blocks[block].last; ++at) {
      const DraftInstruction& draft = code_[at];
      const auto read = [&](uint32_t id) {
        intervals[id].cover(at);
        if (overwritten_in[id].empty() || overwritten_in[id].back() != block) {
          note_once(live_into[id], block);
        }
      };
      read(draft.guard);
      read(draft.members);
      for (int i = draft.result_count; i < draft.operand_count; ++i) read(draft.operands[i]);
      for (int i = 0; i < draft.result_count; ++i) {
        const uint32_t id = draft.operands[i];
        intervals[id].cover(at);
        if (draft.guard == kAlways.id || registers_[id].temporary) {
          note_once(overwritten_in[id], block);
        }
      }
    }
  }
  for (const auto& [key, id] : presets_) live_into[id].clear();

  // Follows each register backwards from its reads. The marks hold the register being followed.
  std::vector<uint32_t> stops(blocks.size(), kNone);
  std::vector<uint32_t> seen(blocks.size(), kNone);
  for (uint32_t id = 0; id < registers_.size(); ++id) {
    std::vector<uint32_t>& pending = live_into[id];
    for (const uint32_t block : overwritten_in[id]) stops[block] = id;
    for (const uint32_t block : pending) seen[block] = id;
    while (!pending.empty()) {
      const BasicBlock& block = blocks[pending.back()];
      pending.pop_back();
      intervals[id].cover(block.first);
      for (const uint32_t predecessor : block.predecessors) {
        intervals[id].cover(blocks[predecessor].last);
        if (stops[predecessor] == id || seen[predecessor] == id) continue;
        seen[predecessor] = id;
        pending.push_back(predecessor);
      }
    }
  }
  return intervals;
}

void Draft::allocate_slots(Kernel& kernel) const {
  const auto new_slot = [&](Width width) {
    const uint32_t slot = kernel.slot_count;
    kernel.slot_count += width == Width::k64 ? 2 : 1;
    if (kernel.slot_count > std::numeric_limits<Slot>::max()) {
      throw Failure(CUDA_ERROR_INVALID_PTX, "too many registers are live at once");
    }
    return static_cast<Slot>(slot);
  };

  std::vector<Interval> intervals = live_intervals();
  std::vector<Slot> slots(registers_.size());
  for (const auto& [key, id] : presets_) {
    const auto& [source, width, value] = key;
    slots[id] = new_slot(width);
    kernel.presets.push_back({source, width, value, slots[id]});
    intervals[id] = {};
  }

  std::vector<std::vector<uint32_t>> starting(code_.size());
  std::vector<std::vector<uint32_t>> ending(code_.size());
  for (uint32_t id = 0; id < intervals.size(); ++id) {
    if (intervals[id].first == kNone) continue;
    starting[intervals[id].first].push_back(id);
    ending[intervals[id].last].push_back(id);
  }

  // Widths never share slots: a lane's bits lie in different places for each, and lanes that
  // have diverged must not overwrite one another.
  std::array<std::vector<Slot>, 3> free_slots;
  kernel.code.reserve(code_.size());
  for (uint32_t at = 0; at < code_.size(); ++at) {
    for (const uint32_t id : starting[at]) {
      std::vector<Slot>& pool = free_slots[static_cast<int>(registers_[id].width)];
      if (pool.empty()) pool.push_back(new_slot(registers_[id].width));
      slots[id] = pool.back();
      pool.pop_back();
    }
    const DraftInstruction& draft = code_[at];
    Instruction& instruction = kernel.code.emplace_back(draft.instruction);
    instruction.guard = slots[draft.guard];
    instruction.members = slots[draft.members];
    for (int i = 0; i < draft.operand_count; ++i) {
      instruction.operands[i] = slots[draft.operands[i]];
    }
    for (const uint32_t id : ending[at]) {
      free_slots[static_cast<int>(registers_[id].width)].push_back(slots[id]);
    }
  }
}

}  // namespace graphc::sim
