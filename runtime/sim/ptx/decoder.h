// Decodes one PTX instruction. The function for its opcode takes the modifiers that it
// understands and emits one or more steps; a modifier that is left over is refused.
#pragma once

#include <initializer_list>
#include <span>

#include "runtime/sim/ptx/draft.h"
#include "runtime/sim/ptx/syntax.h"

namespace graphc::sim {

class KernelBuilder;

inline Width width_of(Type type) {
  if (type == Type::kPredicate) return Width::kPredicate;
  return byte_size(type) == 8 ? Width::k64 : Width::k32;
}

struct Address {
  Space space;
  Value base;  // 64 bits for generic and global addresses, else 32
  int32_t offset;
};

class Decoder {
 public:
  Decoder(KernelBuilder& builder, const Statement& statement);

  void decode();

  KernelBuilder& builder() { return builder_; }
  std::string_view opcode() const { return opcode_; }
  bool is_guarded() const { return statement_.guard.has_value(); }
  [[noreturn]] void refuse(std::string_view reason = {}) const;
  // These refuse the instruction unless the module is for sm_N or later, or for sm_Na itself.
  void require_target(int capability) const;
  void require_specific_target(int capability) const;

  // Modifiers, named without their dot.
  bool has(std::string_view modifier) const;
  bool take(std::string_view modifier);
  // Returns the one that was there, or nothing.
  std::string_view take_any(std::initializer_list<std::string_view> modifiers);
  // The place in the list of the one that is written first. One must be there.
  size_t take_first(std::initializer_list<std::string_view> modifiers);
  void take_prefixed(std::string_view prefix);
  void require(std::string_view modifier);
  // Types come in the order written.
  Type take_type();
  Space take_space();

  size_t operand_count() const { return statement_.operands.size(); }
  const Operand& operand(size_t index) const;
  // An operand with `count` items. A scalar is a list of one.
  std::span<const Operand> list(size_t index, size_t count) const;
  uint64_t literal(size_t index) const;

  // These bridge a register that is wider than `type`.
  Value source(const Operand& operand, Type type);
  Value result(const Operand& operand, Type type);
  Value source(size_t index, Type type) { return source(operand(index), type); }
  Value result(size_t index, Type type) { return result(operand(index), type); }
  // An integer source, extended to fill its slot.
  Value extended_source(size_t index, Type type);
  // The address of a tensor map comes with `coordinates` items, which are left to the caller.
  Address address(size_t index, Space space, size_t coordinates = 0);
  // The offset of a kernel parameter that the operand names directly.
  std::optional<uint32_t> parameter_offset(size_t index) const;

  Value constant(uint64_t bits, Width width = Width::k32);
  Value temporary(Width width);

  // The reference lasts until the next step is emitted.
  DraftInstruction& emit(Handler handler, std::initializer_list<Value> results,
                         std::initializer_list<Value> sources);
  DraftInstruction& emit_list(Handler handler, std::span<const Value> results,
                              std::span<const Value> sources);
  // Emits a step into a new temporary.
  Value compute(Handler handler, Width width, std::initializer_list<Value> sources);
  DraftInstruction& last_step();
  // If the last step computed the temporary `from`, makes it write `to` instead.
  bool redirect_result(Value from, Value to);

 private:
  struct Widening {
    Value to;
    Value from;
    bool is_signed;
  };

  Value named_source(const Operand& operand, Width width);

  KernelBuilder& builder_;
  const Statement& statement_;
  std::string_view opcode_;
  std::vector<std::string_view> modifiers_;
  std::vector<Widening> widenings_;
  Value guard_ = Draft::kAlways;
  std::optional<uint32_t> just_computed_;
  bool counted_ = false;
};

}  // namespace graphc::sim
