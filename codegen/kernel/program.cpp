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

}  // namespace graphc::kernel
