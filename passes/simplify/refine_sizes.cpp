#include "passes/simplify/refine_sizes.h"

#include <algorithm>
#include <numeric>

#include "ir/copier.h"
#include "passes/analysis/bisect.h"

namespace graphc {
namespace {

constexpr int64_t kLargestBound = int64_t{1} << 32;

// Cuts off the ends of the range on which the condition is provably false.
Range narrow(Range range, Size symbol, Size condition) {
  const auto fails_on = [&](int64_t low, int64_t high) {
    return condition.substitute({{symbol, Size::symbol(symbol.name(), {low, high})}}) == 0;
  };
  if (range.min < 0 || range.min >= kLargestBound || fails_on(range.min, range.max)) return range;
  const int64_t top = std::min(range.max, kLargestBound);
  if (fails_on(range.min, range.min)) {
    range.min = 1 + last_passing(range.min, top, [&](int64_t v) { return fails_on(range.min, v); });
  }
  if (top > range.min && fails_on(top, range.max)) {
    range.max = last_passing(top, range.min, [&](int64_t v) { return fails_on(v, range.max); }) - 1;
  }
  return range;
}

SizeSubstitution narrowed_symbols(const Function& main) {
  std::unordered_map<Size, Range> ranges;
  for (const Value parameter : main.parameters()) {
    for (const Size size : parameter.shape()) {
      if (size.is_symbol()) ranges.emplace(size, size.range());
    }
  }
  for (const auto& node : main.nodes()) {
    if (node->op != Op::kRequire) continue;
    const Size condition = node->get<attr::Require>().condition;
    for (const Size symbol : condition.symbols()) {
      const auto found = ranges.find(symbol);
      if (found != ranges.end()) found->second = narrow(found->second, symbol, condition);
    }
  }
  SizeSubstitution substitution;
  for (const auto& [symbol, range] : ranges) {
    if (range != symbol.range()) substitution.emplace(symbol, Size::symbol(symbol.name(), range));
  }
  return substitution;
}

// Input symbols that must be equal become the first of them, so the runtime checks that as it binds
// the inputs. The lengths of cached keys and of cached values are often named apart.
SizeSubstitution merged_symbols(const Function& main) {
  std::unordered_map<Size, size_t> positions;
  std::vector<Size> symbols;
  for (const Value parameter : main.parameters()) {
    for (const Size size : parameter.shape()) {
      if (size.is_symbol() && positions.emplace(size, symbols.size()).second)
        symbols.push_back(size);
    }
  }
  std::vector<size_t> leaders(symbols.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](size_t position) {
    while (leaders[position] != position) position = leaders[position] = leaders[leaders[position]];
    return position;
  };
  for (const auto& node : main.nodes()) {
    if (node->op != Op::kRequire) continue;
    const Size condition = node->get<attr::Require>().condition;
    const std::span<const Size> pair = condition.symbols();
    if (pair.size() != 2 || !positions.contains(pair[0]) || !positions.contains(pair[1]) ||
        (condition != is_equal(pair[0], pair[1]) && condition != is_equal(pair[1], pair[0]))) {
      continue;
    }
    const auto [first, second] =
        std::minmax({leader_of(positions[pair[0]]), leader_of(positions[pair[1]])});
    const Range a = symbols[first].range();
    const Range b = symbols[second].range();
    const Range both{std::max(a.min, b.min), std::min(a.max, b.max)};
    if (both.min > both.max) continue;
    symbols[first] = Size::symbol(symbols[first].name(), both);
    leaders[second] = first;
  }
  SizeSubstitution substitution;
  for (const auto& [symbol, position] : positions) {
    const Size merged = symbols[leader_of(position)];
    if (merged != symbol) substitution.emplace(symbol, merged);
  }
  return substitution;
}

}  // namespace

FunctionRef substitute_sizes(const Function& function, const SizeSubstitution& substitution) {
  FunctionCopier copier(function);
  for (const auto& old : function.nodes()) {
    Node node = *old;
    for (Type& type : node.types) {
      for (Size& size : type.shape) size = size.substitute(substitution);
    }
    for (Size* size : sizes_in(node.attributes)) *size = recombine(size->substitute(substitution));
    for (FunctionRef* body : functions_in(node.attributes))
      *body = substitute_sizes(**body, substitution);
    const bool settled =
        node.op == Op::kRequire && !node.get<attr::Require>().condition.range().contains(0);
    if (!settled) copier.copy(std::move(node));
  }
  return copier.finish();
}

FunctionRef refine_sizes(const FunctionRef& main) {
  FunctionRef refined = main;
  for (const auto find : {merged_symbols, narrowed_symbols}) {
    const SizeSubstitution substitution = find(*refined);
    if (!substitution.empty()) refined = substitute_sizes(*refined, substitution);
  }
  return refined;
}

}  // namespace graphc
