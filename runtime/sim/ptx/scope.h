// What the names in one pair of braces mean.
#pragma once

#include <string_view>
#include <unordered_map>

#include "runtime/sim/ptx/draft.h"
#include "runtime/sim/ptx/syntax.h"

namespace graphc::sim {

struct Symbol {
  Space space = Space::kRegister;
  Value value;                  // of a register, or the first of `name<N>`
  uint32_t register_count = 0;  // that N
  uint64_t address = 0;         // of a variable, within its space
  // A shared variable has no address until a kernel uses it.
  const Variable* variable = nullptr;
};

struct Scope {
  const Scope* parent = nullptr;
  std::unordered_map<std::string_view, Symbol> symbols;
  std::unordered_map<std::string_view, uint32_t> labels;
  std::unordered_map<std::string_view, const Statement*> branch_targets;

  // Looks in one of the tables above, here and then in the enclosing scopes.
  template <typename Table>
  const typename Table::mapped_type* find(Table Scope::*table, std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->parent) {
      const auto entry = (scope->*table).find(name);
      if (entry != (scope->*table).end()) return &entry->second;
    }
    return nullptr;
  }
};

}  // namespace graphc::sim
