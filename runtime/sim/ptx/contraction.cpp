#include "runtime/sim/ptx/contraction.h"

#include <algorithm>
#include <unordered_map>

namespace graphc::sim {
namespace {

// Whether it is float arithmetic that leaves its rounding open.
bool is_loose(const DraftInstruction& step) {
  const auto has_any = [&](std::initializer_list<std::string_view> modifiers) {
    return std::ranges::any_of(modifiers, [&](std::string_view modifier) {
      return step.name.find(modifier) != std::string_view::npos;
    });
  };
  return has_any({".f16", ".bf16", ".f32", ".f64"}) && !has_any({".rn", ".rz", ".rm", ".rp"});
}

}  // namespace

std::optional<Contraction> find_contraction(const std::vector<DraftInstruction>& code) {
  // The registers that may hold a loose product, with its line.
  std::unordered_map<uint32_t, int> products;
  std::vector<uint32_t> pending;
  const auto mark_results = [&](const DraftInstruction& step, int line) {
    for (const uint32_t result : step.results()) {
      if (products.emplace(result, line).second) pending.push_back(result);
    }
  };
  for (const DraftInstruction& step : code) {
    if (step.opcode() == "mul" && is_loose(step) && step.name.find(".sat") == std::string::npos) {
      mark_results(step, step.instruction.line);
    }
  }
  if (products.empty()) return std::nullopt;

  std::unordered_multimap<uint32_t, const DraftInstruction*> moves;
  for (const DraftInstruction& step : code) {
    if (step.opcode() != "mov" && step.opcode() != "neg") continue;
    for (const uint32_t source : step.sources()) moves.emplace(source, &step);
  }
  while (!pending.empty()) {
    const uint32_t source = pending.back();
    pending.pop_back();
    for (auto [move, end] = moves.equal_range(source); move != end; ++move) {
      mark_results(*move->second, products.at(source));
    }
  }

  for (const DraftInstruction& step : code) {
    if ((step.opcode() != "add" && step.opcode() != "sub") || !is_loose(step)) continue;
    for (const uint32_t source : step.sources()) {
      if (const auto product = products.find(source); product != products.end()) {
        return Contraction{product->second, step.instruction.line};
      }
    }
  }
  return std::nullopt;
}

}  // namespace graphc::sim
