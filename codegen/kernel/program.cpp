#include "codegen/kernel/program.h"

namespace graphc::kernel {

std::vector<VariableId> Program::loads_behind(VariableId id) const {
  std::vector<VariableId> loads;
  std::vector<VariableId> pending = {id};
  while (!pending.empty()) {
    const VariableId next = pending.back();
    pending.pop_back();
    if (std::holds_alternative<Load>(variables[next].definition)) {
      loads.push_back(next);
      continue;
    }
    const auto* choice = std::get_if<Compute>(&variables[next].definition);
    if (choice == nullptr || choice->op != Op::kSelect ||
        !std::holds_alternative<Inside>(variables[choice->operands[0]].definition)) {
      return {};
    }
    pending.insert(pending.end(), choice->operands.begin() + 1, choice->operands.end());
  }
  return loads;
}

bool Program::may_divide_by_zero(const Compute& compute) const {
  if (compute.op != Op::kDiv && compute.op != Op::kRem) return false;
  const Variable& divisor = variables[compute.operands[1]];
  if (is_float(divisor.dtype)) return false;
  if (const auto* size = std::get_if<IndexValue>(&divisor.definition)) {
    return !provably_less(0, size->expression);
  }
  const auto* literal = std::get_if<Literal>(&divisor.definition);
  return literal == nullptr || literal->value.bits() == 0;
}

}  // namespace graphc::kernel
