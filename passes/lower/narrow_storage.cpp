#include "passes/lower/narrow_storage.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "passes/analysis/views.h"

namespace graphc {
namespace {

// What the nodes before a value say about it.
struct Past {
  bool fixed = false;      // follows from weights alone
  bool statistic = false;  // follows from reductions and weights alone
  bool inexact = false;    // has a narrowed product behind it
  bool normalized = false;
  bool coarse = false;
};

// What its readers say.
struct Future {
  bool multiplied = false;  // by a narrowed product
  bool read_otherwise = false;
  bool wanted_exact = false;
  bool magnified = false;
};

Past study(const Node& node, bool is_narrowed, const std::vector<Past>& pasts) {
  if (node.op == Op::kParameter) return {};
  if (node.kind() == OpKind::kLeaf) return {.fixed = true};
  const auto any = [&](const auto& holds) {
    return std::ranges::any_of(node.operands, [&](Value x) { return holds(x, pasts[x.node->id]); });
  };
  const bool scales = node.op == Op::kMul || node.op == Op::kDiv;
  Past own;
  own.fixed = !any([](Value, Past past) { return !past.fixed; });
  own.statistic =
      node.op == Op::kReduce ||
      (!own.fixed && !any([](Value, Past past) { return !past.fixed && !past.statistic; }));
  own.inexact = is_narrowed || any([](Value, Past past) { return past.inexact; });
  own.normalized =
      scales && any([](Value x, Past past) {
        return past.statistic && (under_views(x).is(Op::kRsqrt) || under_views(x).is(Op::kSqrt));
      });
  const bool has_exact_part = !scales && any([](Value x, Past past) {
    return is_float(x.dtype()) && !past.coarse && !past.fixed;
  });
  own.coarse = is_narrowed || own.normalized ||
               (node.kind() != OpKind::kNested && !has_exact_part &&
                any([](Value, Past past) { return past.coarse; }));
  return own;
}

// Whether a small relative change of an operand can change the result altogether.
bool magnifies(const Node& node) {
  const auto is_zero = [](Value x) {
    return x.is(Op::kFill) && x.node->get<attr::Fill>().value.as_double() == 0;
  };
  switch (node.op) {
    case Op::kSin:
    case Op::kCos:
    case Op::kTan:
    case Op::kRem:
    case Op::kFloor:
    case Op::kCeil:
    case Op::kRound:
    case Op::kTrunc:
    case Op::kBitcast: return true;
    case Op::kCast: return !is_float(node.type().dtype);
    default: break;
  }
  // Activations are often spelled with a test of the sign.
  if (info(node.op).compares) return std::ranges::none_of(node.operands, is_zero);
  return node.kind() == OpKind::kNested;
}

}  // namespace

std::vector<bool> find_narrow_storage(const Function& function, const std::vector<bool>& narrowed,
                                      const std::vector<bool>& spared) {
  const auto& nodes = function.nodes();
  std::vector<Past> pasts;
  pasts.reserve(nodes.size());
  for (const auto& node : nodes) pasts.push_back(study(*node, narrowed[node->id], pasts));

  const std::vector<int> uses = count_live_uses(function);
  std::vector<Future> futures(nodes.size());
  for (const Value result : function.results()) {
    futures[under_views(result).node->id].wanted_exact = true;
  }
  std::vector<bool> narrow(nodes.size());
  for (size_t id = nodes.size(); id-- > 0;) {
    const Node& node = *nodes[id];
    if (uses[id] == 0 || node.kind() == OpKind::kLeaf) continue;
    const Future future = futures[id];
    narrow[id] = future.multiplied && !future.wanted_exact && !spared[id] &&
                 node.kind() != OpKind::kNested &&
                 (!future.read_otherwise || (pasts[id].coarse && !future.magnified));
    // Each piece of a concatenation is rounded by the kernel that stores it there.
    const bool multiplies = narrowed[id] || (narrow[id] && node.op == Op::kConcat);
    for (const Value operand : node.operands) {
      Future& source = futures[under_views(operand).node->id];
      source.wanted_exact |= spared[id];
      source.multiplied |= multiplies;
      if (multiplies || node.op == Op::kView) continue;
      source.read_otherwise = true;
      source.wanted_exact |= !pasts[id].inexact;
      source.magnified |= magnifies(node) || (future.magnified && !pasts[id].normalized);
    }
  }
  return narrow;
}

}  // namespace graphc
