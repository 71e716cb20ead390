#include "runtime/sim/ptx/decoder.h"

#include <algorithm>

#include "runtime/sim/failure.h"
#include "runtime/sim/instructions/instructions.h"
#include "runtime/sim/ptx/kernel_builder.h"

namespace graphc::sim {
namespace {

struct SpecialRegister {
  std::string_view name;
  Preset::Source source;
  uint64_t value;
};

constexpr SpecialRegister kSpecialRegisters[] = {
    {"%tid.x", Preset::Source::kThreadIndex, 0},
    {"%tid.y", Preset::Source::kThreadIndex, 1},
    {"%tid.z", Preset::Source::kThreadIndex, 2},
    {"%ntid.x", Preset::Source::kBlockSize, 0},
    {"%ntid.y", Preset::Source::kBlockSize, 1},
    {"%ntid.z", Preset::Source::kBlockSize, 2},
    {"%ctaid.x", Preset::Source::kBlockIndex, 0},
    {"%ctaid.y", Preset::Source::kBlockIndex, 1},
    {"%ctaid.z", Preset::Source::kBlockIndex, 2},
    {"%nctaid.x", Preset::Source::kGridSize, 0},
    {"%nctaid.y", Preset::Source::kGridSize, 1},
    {"%nctaid.z", Preset::Source::kGridSize, 2},
    {"%laneid", Preset::Source::kLane, 0},
    {"%warpid", Preset::Source::kWarp, 0},
    {"%lanemask_lt", Preset::Source::kLaneMask, 0b001},
    {"%lanemask_eq", Preset::Source::kLaneMask, 0b010},
    {"%lanemask_le", Preset::Source::kLaneMask, 0b011},
    {"%lanemask_gt", Preset::Source::kLaneMask, 0b100},
    {"%lanemask_ge", Preset::Source::kLaneMask, 0b110},
    {"%dynamic_smem_size", Preset::Source::kDynamicSharedBytes, 0},
    {"WARP_SZ", Preset::Source::kConstant, kLanes},
};

const OpcodeTable& opcodes() {
  static const OpcodeTable table = [] {
    OpcodeTable all;
    add_arithmetic_opcodes(all);
    add_async_copy_opcodes(all);
    add_atomic_opcodes(all);
    add_bit_opcodes(all);
    add_comparison_opcodes(all);
    add_conversion_opcodes(all);
    add_float_opcodes(all);
    add_launch_control_opcodes(all);
    add_mbarrier_opcodes(all);
    add_memory_opcodes(all);
    add_tensor_core_opcodes(all);
    add_warp_opcodes(all);
    add_warpgroup_product_opcodes(all);
    all["bra"] = [](Decoder& decoder) { decoder.builder().decode_branch(decoder); };
    all["brx"] = [](Decoder& decoder) { decoder.builder().decode_indexed_branch(decoder); };
    all["call"] = [](Decoder& decoder) { decoder.builder().decode_call(decoder); };
    all["ret"] = all["exit"] = [](Decoder& decoder) { decoder.builder().decode_return(decoder); };
    return all;
  }();
  return table;
}

}  // namespace

Decoder::Decoder(KernelBuilder& builder, const Statement& statement)
    : builder_(builder), statement_(statement) {
  std::string_view rest = statement.name;
  opcode_ = rest.substr(0, rest.find('.'));
  for (rest.remove_prefix(opcode_.size()); !rest.empty();) {
    modifiers_.push_back(rest.substr(1, rest.find('.', 1) - 1));
    rest.remove_prefix(modifiers_.back().size() + 1);
  }
}

void Decoder::decode() {
  const auto entry = opcodes().find(opcode_);
  if (entry == opcodes().end()) refuse();
  if (statement_.guard) guard_ = named_source(*statement_.guard, Width::kPredicate);
  if (guard_.width != Width::kPredicate) refuse("its guard is not a predicate");
  entry->second(*this);
  if (!modifiers_.empty()) refuse(fmt::format("the modifier .{} is unknown", modifiers_.front()));
  for (const Widening& widening : widenings_) {
    emit_widen(*this, widening.to, widening.from, widening.is_signed);
  }
}

void Decoder::refuse(std::string_view reason) const {
  throw Failure(CUDA_ERROR_INVALID_PTX, "PTX line {}: the simulator cannot run '{}'{}{}",
                statement_.line, statement_.name, reason.empty() ? "" : ": ", reason);
}

void Decoder::require_target(int capability) const {
  if (builder_.module().target < capability) {
    refuse(fmt::format("it needs .target sm_{} or later", capability));
  }
}

void Decoder::require_specific_target(int capability) const {
  if (builder_.module().target != capability || !builder_.module().is_specific) {
    refuse(fmt::format("it needs .target sm_{}a", capability));
  }
}

bool Decoder::has(std::string_view modifier) const {
  return std::find(modifiers_.begin(), modifiers_.end(), modifier) != modifiers_.end();
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::string_view Decoder::take_any(std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view modifier : modifiers) {
    if (take(modifier)) return modifier;
  }
  return {};
}

size_t Decoder::take_first(std::initializer_list<std::string_view> modifiers) {
  const auto found = std::ranges::find_first_of(modifiers_, modifiers);
  if (found == modifiers_.end()) refuse("its type is unknown");
  const size_t place = std::ranges::find(modifiers, *found) - modifiers.begin();
  modifiers_.erase(found);
  return place;
}

void Decoder::take_prefixed(std::string_view prefix) {
  std::erase_if(modifiers_, [&](std::string_view each) { return each.starts_with(prefix); });
}

void Decoder::require(std::string_view modifier) {
  if (!take(modifier)) refuse(fmt::format("only the .{} form is known", modifier));
}

Type Decoder::take_type() {
  for (auto modifier = modifiers_.begin(); modifier != modifiers_.end(); ++modifier) {
    if (const std::optional<Type> type = parse_type(*modifier)) {
      modifiers_.erase(modifier);
      return *type;
    }
  }
  refuse("its type is unknown");
}

Space Decoder::take_space() {
  if (take("global") || take("const")) return Space::kGlobal;
  if (take("shared") || take("shared::cta")) return Space::kShared;
  if (take("local")) return Space::kLocal;
  if (take("param")) return builder_.in_called_function() ? Space::kLocal : Space::kParameter;
  return Space::kGeneric;
}

const Operand& Decoder::operand(size_t index) const {
  if (index >= operand_count()) refuse("it has too few operands");
  return statement_.operands[index];
}

std::span<const Operand> Decoder::list(size_t index, size_t count) const {
  const Operand& whole = operand(index);
  const auto items =
      whole.kind == Operand::Kind::kList ? std::span(whole.items) : std::span(&whole, 1);
  if (items.size() != count) refuse(fmt::format("operand {} needs {} items", index + 1, count));
  return items;
}

uint64_t Decoder::literal(size_t index) const {
  if (operand(index).kind != Operand::Kind::kInteger) refuse("it needs an integer literal");
  return operand(index).bits;
}

Value Decoder::named_source(const Operand& operand, Width width) {
  if (const std::optional<Symbol> symbol = builder_.find_symbol(operand.name)) {
    return symbol->space == Space::kRegister ? symbol->value : builder_.address_of(*symbol, width);
  }
  for (const SpecialRegister& special : kSpecialRegisters) {
    if (special.name == operand.name) {
      return builder_.draft().preset(special.source, width, special.value);
    }
  }
  if (operand.name == "%clock64") return emit_clock(*this);
  refuse(fmt::format("'{}' is unknown", operand.name));
}

Value Decoder::source(const Operand& operand, Type type) {
  const Width width = width_of(type);
  if (operand.kind == Operand::Kind::kList || operand.kind == Operand::Kind::kAddress) {
    refuse("an operand is not a scalar");
  }
  if (operand.kind != Operand::Kind::kName) {
    if (type == Type::kPredicate) return constant(operand.bits != 0 ? kAllLanes : 0, width);
    return constant(literal_bits(operand, type), width);
  }
  Value value = named_source(operand, width);
  if (value.width == Width::k64 && width == Width::k32) value = emit_narrow(*this, value);
  if (value.width != width) refuse(fmt::format("'{}' has the wrong type", operand.name));
  if (operand.negated && width != Width::kPredicate) refuse("only a predicate can be negated");
  if (operand.negated) value = emit_not(*this, value);
  if (operand.bits != 0) value = emit_add(*this, value, constant(operand.bits, width));
  return value;
}

Value Decoder::result(const Operand& operand, Type type) {
  const Width width = width_of(type);
  if (operand.name == "_") return temporary(width);
  const std::optional<Symbol> symbol = builder_.find_symbol(operand.name);
  if (operand.kind != Operand::Kind::kName || !symbol || symbol->space != Space::kRegister) {
    refuse("its destination is not a register");
  }
  if (symbol->value.width == width) return symbol->value;
  if (symbol->value.width != Width::k64 || width != Width::k32) {
    refuse(fmt::format("'{}' has the wrong type", operand.name));
  }
  widenings_.push_back({symbol->value, temporary(width), is_signed(type)});
  return widenings_.back().from;
}

Value Decoder::extended_source(size_t index, Type type) {
  return emit_extend(*this, source(index, type), type);
}

Address Decoder::address(size_t index, Space space, size_t coordinates) {
  const Operand& written = operand(index);
  if (written.kind != Operand::Kind::kAddress) refuse("it needs an address");
  if (written.items.size() != coordinates) {
    refuse(fmt::format("its address needs {} coordinates", coordinates));
  }
  const std::optional<Symbol> symbol = builder_.find_symbol(written.name);
  if (symbol && symbol->space != Space::kRegister) space = symbol->space;
  const Type type = space == Space::kGeneric || space == Space::kGlobal ? Type::kU64 : Type::kU32;
  if (written.name.empty()) return {space, constant(written.bits, width_of(type)), 0};
  const auto offset = static_cast<int32_t>(written.bits);
  const uint64_t excess = written.bits - static_cast<uint64_t>(int64_t{offset});
  return {space, source(Operand{.name = written.name, .bits = excess}, type), offset};
}

std::optional<uint32_t> Decoder::parameter_offset(size_t index) const {
  const std::optional<Symbol> symbol = builder_.find_symbol(operand(index).name);
  if (!symbol || symbol->space != Space::kParameter) return std::nullopt;
  return symbol->address + operand(index).bits;
}

Value Decoder::constant(uint64_t bits, Width width) {
  if (width != Width::k64) bits &= UINT32_MAX;
  return builder_.draft().preset(Preset::Source::kConstant, width, bits);
}

Value Decoder::temporary(Width width) {
  return builder_.draft().add_temporary(width);
}

DraftInstruction& Decoder::emit(Handler handler, std::initializer_list<Value> results,
                                std::initializer_list<Value> sources) {
  return emit_list(handler, results, sources);
}

DraftInstruction& Decoder::emit_list(Handler handler, std::span<const Value> results,
                                     std::span<const Value> sources) {
  DraftInstruction& draft = builder_.draft().append(results, sources);
  just_computed_.reset();
  draft.name = statement_.name;
  draft.guard = guard_.id;
  draft.instruction.execute = handler;
  draft.instruction.guard_flip = statement_.guard && statement_.guard->negated ? -1 : 0;
  draft.instruction.counted = !std::exchange(counted_, true);
  draft.instruction.line = statement_.line;
  return draft;
}

Value Decoder::compute(Handler handler, Width width, std::initializer_list<Value> sources) {
  const Value value = temporary(width);
  emit(handler, {value}, sources);
  just_computed_ = value.id;
  return value;
}

bool Decoder::redirect_result(Value from, Value to) {
  if (std::exchange(just_computed_, std::nullopt) != from.id) return false;
  last_step().operands[0] = to.id;
  return true;
}

DraftInstruction& Decoder::last_step() {
  return builder_.draft().code().back();
}

}  // namespace graphc::sim
