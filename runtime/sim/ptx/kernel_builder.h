// Turns one .entry into a Kernel: lays out its variables, resolves labels and inlines calls.
#pragma once

#include <deque>
#include <optional>

#include "runtime/sim/ptx/scope.h"

namespace graphc::sim {

class Decoder;

class KernelBuilder {
 public:
  // `globals` holds the module's variables.
  KernelBuilder(const ModuleSyntax& module, const Scope& globals);

  Kernel build(const Function& entry) &&;

  // For decoders.
  const ModuleSyntax& module() const { return module_; }
  Draft& draft() { return draft_; }
  Kernel& kernel() { return kernel_; }
  std::optional<Symbol> find_symbol(std::string_view name) const;
  // The variable's address within its space.
  Value address_of(const Symbol& variable, Width width);
  Value carry_flag() const { return carry_flag_; }
  bool in_called_function() const { return frames_.size() > 1; }

  void decode_branch(Decoder& decoder);
  void decode_indexed_branch(Decoder& decoder);
  void decode_call(Decoder& decoder);
  void decode_return(Decoder& decoder);

 private:
  struct OpenScope {
    Scope* scope;
    uint32_t local_top;  // to return to when it closes
  };
  struct Frame {
    const Function* function;
    size_t next_statement = 0;
  };
  struct Jump {
    uint32_t instruction;
    const Scope* scope;
    std::string_view label;
  };

  Scope& scope() { return *open_scopes_.back().scope; }
  void open_scope(const Scope* parent);
  void close_scope();
  void declare(const Variable& variable);
  void add_statement(const Statement& statement);
  DraftInstruction& jump_to(Decoder& decoder, std::string_view label);
  void resolve_jumps();
  void find_blind_updates();
  void check_contraction();
  uint32_t place_shared(const Variable& variable);

  const ModuleSyntax& module_;
  const Scope& globals_;
  Kernel kernel_;
  Draft draft_;
  Value carry_flag_;
  std::deque<Scope> scopes_;
  std::vector<OpenScope> open_scopes_;
  std::vector<Frame> frames_;
  std::vector<Jump> jumps_;
  std::unordered_map<const Variable*, uint32_t> shared_addresses_;
  uint32_t shared_top_;
  uint32_t dynamic_shared_alignment_ = 16;
  uint32_t local_top_ = 0;
};

}  // namespace graphc::sim
