// A kernel under construction, whose operands are still virtual registers.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <tuple>

#include "runtime/sim/machine/kernel.h"

namespace graphc::sim {

struct Value {
  uint32_t id = 0;
  Width width = Width::k32;
};

struct DraftInstruction {
  std::string_view opcode() const { return name.substr(0, name.find('.')); }
  std::span<const uint32_t> results() const { return {operands.data(), result_count}; }
  std::span<const uint32_t> sources() const {
    return std::span(operands).first(operand_count).subspan(result_count);
  }

  std::string_view name;  // of the PTX instruction that it is a step of, with the modifiers
  Instruction instruction;
  std::array<uint32_t, kMaxOperands> operands{};
  uint8_t result_count = 0;
  uint8_t operand_count = 0;
  uint32_t guard = 0;
  uint32_t members = 0;
};

class Draft {
 public:
  // Values 0 and 1, which an instruction's guard and members are unless it names others.
  static constexpr Value kAlways{0, Width::kPredicate};
  static constexpr Value kWholeWarp{1, Width::k32};

  Draft();

  // The first of `count` consecutive new registers.
  Value add_registers(Width width, uint32_t count);
  // A register that lives within one PTX instruction.
  Value add_temporary(Width width);
  Value preset(Preset::Source source, Width width, uint64_t value);
  bool is_preset(uint32_t id) const { return registers_[id].preset; }

  // The reference lasts until the next call.
  DraftInstruction& append(std::span<const Value> results, std::span<const Value> sources);
  std::vector<DraftInstruction>& code() { return code_; }
  // Puts steps without operands before each step, under its guard. Branches must be resolved.
  void insert_checks(
      const std::function<std::vector<Instruction>(const DraftInstruction&)>& checks_of);

  // Fills the kernel's code and presets. Registers that are never live together share a slot,
  // which keeps a warp's state in the host's cache: PTX names thousands.
  void allocate_slots(Kernel& kernel) const;

 private:
  struct Register {
    Width width;
    bool temporary = false;
    bool preset = false;
  };
  struct Interval;

  std::vector<Interval> live_intervals() const;

  std::vector<Register> registers_;
  std::map<std::tuple<Preset::Source, Width, uint64_t>, uint32_t> presets_;
  std::vector<DraftInstruction> code_;
};

}  // namespace graphc::sim
