#include "passes/refine_sizes.h"

#include <algorithm>

#include "ir/copier.h"

namespace graphc {
namespace {

constexpr int64_t kLargestBound = int64_t{1} << 32;

// The last value in (low, high) that passes a test which `low` passes and `high` fails.
template <typename Test>
int64_t last_passing(int64_t low, int64_t high, const Test& test) {
  while (std::abs(high - low) > 1) {
    const int64_t middle = low + (high - low) / 2;
    (test(middle) ? low : high) = middle;
  }
  return low;
}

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

FunctionRef substitute(const Function& function, const SizeSubstitution& substitution) {
  FunctionCopier copier(function);
  for (const auto& old : function.nodes()) {
    Node node = *old;
    for (Type& type : node.types) {
      for (Size& size : type.shape) size = size.substitute(substitution);
    }
    for (Size* size : sizes_in(node.attributes)) *size = recombine(size->substitute(substitution));
    for (FunctionRef* body : functions_in(node.attributes))
      *body = substitute(**body, substitution);
    const bool settled =
        node.op == Op::kRequire && !node.get<attr::Require>().condition.range().contains(0);
    if (!settled) copier.copy(std::move(node));
  }
  return copier.finish();
}

}  // namespace

FunctionRef refine_sizes(const FunctionRef& main) {
  const SizeSubstitution substitution = narrowed_symbols(*main);
  return substitution.empty() ? main : substitute(*main, substitution);
}

}  // namespace graphc
