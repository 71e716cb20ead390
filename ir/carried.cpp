#include "ir/carried.h"

#include <algorithm>

namespace graphc {
namespace {

void insert_symbols(std::unordered_set<Size>& symbols, std::span<const Size> sizes) {
  for (const Size size : sizes) symbols.insert(size.symbols().begin(), size.symbols().end());
}

}  // namespace

std::unordered_set<Size> symbols_bound_before_run(const Module& module) {
  std::unordered_set<Size> symbols;
  for (const Value parameter : module.main->parameters())
    insert_symbols(symbols, parameter.shape());
  for (const State& state : module.states) {
    if (state.carried) insert_symbols(symbols, state.carried->shape);
  }
  for (const auto& node : module.main->nodes()) {
    if (node->op != Op::kReadSize || !node->operands[0].is(Op::kParameter)) continue;
    const auto& read = node->get<attr::ReadSize>();
    const size_t parameter = node->operands[0].node->get<attr::Parameter>().position;
    if (parameter < module.inputs.size() && read.position.is_constant())
      symbols.insert(read.symbol);
  }
  return symbols;
}

std::vector<Size> growing_symbols(const Module& module) {
  std::unordered_set<Size> lengths;
  std::unordered_set<Size> steady;
  bool has_cache = false;
  for (const State& state : module.states) {
    if (!state.carried) continue;
    const Carried& carried = *state.carried;
    has_cache |= !carried.is_replaced || !carried.growing_axes.empty();
    insert_symbols(steady, carried.step_symbols);
    insert_symbols(steady, {&carried.capacity, 1});
    for (int axis = 0; axis < std::ssize(carried.shape); ++axis) {
      const bool grows = std::ranges::count(carried.growing_axes, axis) > 0;
      insert_symbols(grows ? lengths : steady, {&carried.shape[axis], 1});
    }
  }
  if (!has_cache) return {};
  std::vector<Size> growing;
  for (const Size symbol : symbols_bound_before_run(module)) {
    if (lengths.contains(symbol) || (!steady.contains(symbol) && symbol.range().max > 1)) {
      growing.push_back(symbol);
    }
  }
  std::ranges::sort(growing, {}, &Size::name);
  return growing;
}

}  // namespace graphc
