#include "runtime/sim/ptx/kernel_builder.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "runtime/sim/failure.h"
#include "runtime/sim/instructions/instructions.h"
#include "runtime/sim/machine/launch.h"
#include "runtime/sim/ptx/contraction.h"

namespace graphc::sim {
namespace {

constexpr uint32_t kMaxParameterBytes = 32764;
constexpr uint32_t kMaxStaticSharedBytes = 48 << 10;
constexpr uint32_t kMaxLocalBytes = 512 << 10;
constexpr size_t kMaxInstructions = 1 << 22;
// A device keeps the first KiB of shared memory for itself.
constexpr uint32_t kFirstSharedAddress = 1024;
// One row of banks, so that the gap changes no variable's bank or alignment.
constexpr uint32_t kSharedGap = 128;
// No PTX label is spelled like this.
constexpr std::string_view kReturnLabel = "<return>";

// Places a variable at the top of a space that holds at most `limit` bytes.
uint32_t place(const Variable& variable, uint32_t& top, uint32_t limit, std::string_view space) {
  const uint64_t offset = round_up(top, variable.alignment);
  if (offset + variable.bytes > limit) {
    throw Failure(CUDA_ERROR_INVALID_PTX, "'{}' takes {} past its limit of {} bytes", variable.name,
                  space, limit);
  }
  top = offset + variable.bytes;
  return offset;
}

// The most registers for each thread that the kernel's directives allow, or 0 if they do not say.
int register_limit(const Function& entry) {
  constexpr uint64_t kMultiprocessorRegisters = 64 << 10;
  if (entry.max_registers != 0) return static_cast<int>(round_up(entry.max_registers, 8));
  const uint64_t threads = std::max(entry.max_threads, volume(entry.required_block));
  if (threads == 0) return 0;
  const uint64_t share = kMultiprocessorRegisters / round_up(threads, kLanes) / entry.min_blocks;
  return static_cast<int>(std::min<uint64_t>(share / 8 * 8, 256));
}

// `%r12` is one of `%r<N>`.
std::optional<Symbol> find_numbered_register(const Scope& scope, std::string_view name) {
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  const auto entry = scope.symbols.find(name.substr(0, digits));
  if (entry == scope.symbols.end()) return std::nullopt;
  uint32_t index = UINT32_MAX;
  std::from_chars(name.data() + digits, name.data() + name.size(), index);
  if (index >= entry->second.register_count) return std::nullopt;
  return Symbol{.value = {entry->second.value.id + index, entry->second.value.width}};
}

}  // namespace

KernelBuilder::KernelBuilder(const ModuleSyntax& module, const Scope& globals)
    : module_(module),
      globals_(globals),
      carry_flag_(draft_.add_registers(Width::k32, 1)),
      shared_top_(kFirstSharedAddress) {}

Kernel KernelBuilder::build(const Function& entry) && {
  kernel_.name = entry.name;
  kernel_.max_threads = entry.max_threads;
  kernel_.required_block = entry.required_block;
  kernel_.register_count = register_limit(entry);
  open_scope(&globals_);
  for (const Variable& parameter : entry.parameters) {
    const uint32_t offset =
        place(parameter, kernel_.parameter_bytes, kMaxParameterBytes, "the parameter list");
    kernel_.parameters.push_back({offset, static_cast<uint32_t>(parameter.bytes)});
    scope().symbols[parameter.name] = {.space = Space::kParameter, .address = offset};
  }
  frames_.push_back({&entry});
  while (!frames_.empty()) {
    Frame& frame = frames_.back();
    if (frame.next_statement < frame.function->body.size()) {
      add_statement(frame.function->body[frame.next_statement++]);
    } else {
      scope().labels[kReturnLabel] = draft_.code().size();
      close_scope();
      frames_.pop_back();
    }
  }
  draft_.append({}, {}).instruction.flow = Flow::kExit;
  resolve_jumps();
  find_blind_updates();
  check_contraction();
  kernel_.sum_registers = watch_warpgroup_sums(draft_);
  kernel_.local_bytes = round_up(kernel_.local_bytes, 16);
  kernel_.dynamic_shared_address = round_up(shared_top_, dynamic_shared_alignment_);
  draft_.allocate_slots(kernel_);
  return std::move(kernel_);
}

std::optional<Symbol> KernelBuilder::find_symbol(std::string_view name) const {
  for (const Scope* scope = open_scopes_.back().scope; scope != nullptr; scope = scope->parent) {
    if (const auto numbered = find_numbered_register(*scope, name)) return numbered;
    const auto entry = scope->symbols.find(name);
    if (entry != scope->symbols.end() && entry->second.register_count == 0) return entry->second;
  }
  return std::nullopt;
}

Value KernelBuilder::address_of(const Symbol& variable, Width width) {
  if (variable.space != Space::kShared) {
    return draft_.preset(Preset::Source::kConstant, width, variable.address);
  }
  if (variable.variable->bytes > 0) {
    return draft_.preset(Preset::Source::kConstant, width, place_shared(*variable.variable));
  }
  dynamic_shared_alignment_ = std::max(dynamic_shared_alignment_, variable.variable->alignment);
  return draft_.preset(Preset::Source::kDynamicSharedAddress, width, 0);
}

uint32_t KernelBuilder::place_shared(const Variable& variable) {
  const auto [entry, is_new] = shared_addresses_.try_emplace(&variable);
  if (is_new) {
    place(variable, kernel_.static_shared_bytes, kMaxStaticSharedBytes, "static shared memory");
    entry->second = place(variable, shared_top_, INT32_MAX, "shared memory");
    kernel_.shared_variables.push_back({entry->second, static_cast<uint32_t>(variable.bytes)});
    shared_top_ += kSharedGap;
  }
  return entry->second;
}

void KernelBuilder::open_scope(const Scope* parent) {
  scopes_.push_back({.parent = parent});
  open_scopes_.push_back({&scopes_.back(), local_top_});
}

void KernelBuilder::close_scope() {
  local_top_ = open_scopes_.back().local_top;
  open_scopes_.pop_back();
}

void KernelBuilder::declare(const Variable& variable) {
  Symbol symbol{.space = variable.space};
  if (variable.space == Space::kRegister) {
    symbol.register_count = variable.register_count;
    symbol.value =
        draft_.add_registers(width_of(variable.type), std::max(variable.register_count, 1u));
  } else if (variable.space == Space::kShared) {
    symbol.variable = &variable;
  } else if (variable.space == Space::kLocal || variable.space == Space::kParameter) {
    // The arguments and results of calls live in local memory too.
    symbol.space = Space::kLocal;
    symbol.address = place(variable, local_top_, kMaxLocalBytes, "local memory");
    kernel_.local_bytes = std::max(kernel_.local_bytes, local_top_);
  } else {
    throw Failure(CUDA_ERROR_INVALID_PTX, "'{}' must be declared outside functions", variable.name);
  }
  scope().symbols[variable.name] = symbol;
}

void KernelBuilder::add_statement(const Statement& statement) {
  switch (statement.kind) {
    case Statement::Kind::kOpenScope: open_scope(&scope()); break;
    case Statement::Kind::kCloseScope: close_scope(); break;
    case Statement::Kind::kLabel: scope().labels[statement.name] = draft_.code().size(); break;
    case Statement::Kind::kBranchTargets:
      scope().branch_targets[statement.name] = &statement;
      break;
    case Statement::Kind::kDeclaration:
      for (const Variable& variable : statement.variables) declare(variable);
      break;
    case Statement::Kind::kInstruction: Decoder(*this, statement).decode(); break;
  }
}

DraftInstruction& KernelBuilder::jump_to(Decoder& decoder, std::string_view label) {
  jumps_.push_back({static_cast<uint32_t>(draft_.code().size()), &scope(), label});
  DraftInstruction& jump = decoder.emit(nullptr, {}, {});
  jump.instruction.flow = Flow::kBranch;
  return jump;
}

void KernelBuilder::resolve_jumps() {
  for (const Jump& jump : jumps_) {
    Instruction& instruction = draft_.code()[jump.instruction].instruction;
    const uint32_t* target = jump.scope->find(&Scope::labels, jump.label);
    if (target == nullptr) {
      throw Failure(CUDA_ERROR_INVALID_PTX, "PTX line {}: there is no label '{}'", instruction.line,
                    jump.label);
    }
    instruction.immediate = static_cast<int32_t>(*target);
  }
}

// A thread learns nothing from an atomic operation whose result it ignores.
void KernelBuilder::find_blind_updates() {
  std::unordered_multimap<uint32_t, uint32_t> unread;  // results, with their sites
  for (const DraftInstruction& step : draft_.code()) {
    if (step.opcode() == "atom" || step.opcode() == "red") {
      unread.emplace(step.results().front(), step.instruction.site);
    }
  }
  if (unread.empty()) return;
  for (const DraftInstruction& step : draft_.code()) {
    for (const uint32_t source : step.sources()) unread.erase(source);
  }
  for (const auto& [result, site] : unread) kernel_.sites[site].observes = false;
}

void KernelBuilder::check_contraction() {
  const std::optional<Contraction> contraction = find_contraction(draft_.code());
  kernel_.is_contractible = contraction.has_value();
  const char* const strict = std::getenv("GRAPHC_SIM_STRICT");
  if (!contraction || strict == nullptr || std::string_view(strict) != "1") return;
  throw Failure(CUDA_ERROR_INVALID_PTX,
                "ptxas may or may not fuse the product of PTX line {} into the sum of line {}, "
                "since neither names its rounding, and GRAPHC_SIM_STRICT forbids that",
                contraction->product_line, contraction->sum_line);
}

void KernelBuilder::decode_branch(Decoder& decoder) {
  decoder.take("uni");
  jump_to(decoder, decoder.operand(0).name);
}

void KernelBuilder::decode_indexed_branch(Decoder& decoder) {
  decoder.take("uni");
  decoder.require("idx");
  const Statement* const* targets = scope().find(&Scope::branch_targets, decoder.operand(1).name);
  if (targets == nullptr || decoder.is_guarded()) decoder.refuse();
  const Value index = decoder.source(0, Type::kU32);
  uint32_t position = 0;
  for (const Operand& target : (*targets)->operands) {
    const Value chosen = emit_equal(decoder, index, decoder.constant(position++));
    jump_to(decoder, target.name).guard = chosen.id;
  }
  emit_trap(decoder);
}

void KernelBuilder::decode_return(Decoder& decoder) {
  decoder.take("uni");
  if (in_called_function() && decoder.opcode() == "ret") {
    jump_to(decoder, kReturnLabel);
  } else {
    decoder.emit(nullptr, {}, {}).instruction.flow = Flow::kExit;
  }
}

void KernelBuilder::decode_call(Decoder& decoder) {
  decoder.take("uni");
  const bool has_results = decoder.operand(0).kind == Operand::Kind::kList;
  const std::string_view name = decoder.operand(has_results ? 1 : 0).name;
  if (name == "__assertfail") return emit_trap(decoder);
  const auto callee = std::find_if(module_.functions.begin(), module_.functions.end(),
                                   [&](const Function& function) { return function.name == name; });
  if (callee == module_.functions.end() || callee->is_kernel) {
    decoder.refuse(fmt::format("'{}' is not a device function that this module defines", name));
  }
  for (const Frame& frame : frames_) {
    if (frame.function == &*callee) decoder.refuse(fmt::format("'{}' is recursive", name));
  }
  if (draft_.code().size() > kMaxInstructions) decoder.refuse("the kernel is too large");

  // The callee's parameters are other names for the caller's variables.
  std::unordered_map<std::string_view, Symbol> bound;
  const auto bind = [&](const std::vector<Variable>& formals, int operand) {
    if (formals.empty()) return;
    const std::span<const Operand> actuals = decoder.list(operand, formals.size());
    for (size_t i = 0; i < formals.size(); ++i) {
      const std::optional<Symbol> actual = find_symbol(actuals[i].name);
      if (!actual || actual->space != Space::kLocal) decoder.refuse("arguments must be .param");
      bound[formals[i].name] = *actual;
    }
  };
  bind(callee->results, 0);
  bind(callee->parameters, has_results ? 2 : 1);
  open_scope(&globals_);
  scope().symbols = std::move(bound);
  frames_.push_back({&*callee});
  if (decoder.is_guarded()) jump_to(decoder, kReturnLabel).instruction.guard_flip ^= -1;
}

}  // namespace graphc::sim
