#include "passes/weights/merge_siblings.h"

#include <algorithm>
#include <array>
#include <deque>
#include <unordered_map>
#include <utility>

#include "ir/index_map.h"
#include "ir/kernel_description.h"
#include "ir/rewrite.h"
#include "passes/analysis/placed.h"
#include "passes/analysis/readers.h"
#include "passes/analysis/rows.h"
#include "passes/analysis/stores.h"
#include "passes/weights/join_weights.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

// More than this are the projections of many layers, which would all have to stay in memory.
constexpr size_t kMostSiblings = 4;
// Slices must start where a vector can.
constexpr int64_t kColumnGranule = 4;
constexpr int kDeepestParameter = 4;

// One elementwise node of a projection's epilogue.
struct Step {
  const Node* node = nullptr;
  size_t carried = 0;           // the operand that comes from the matmul
  std::optional<Placed> other;  // seen in the matmul's shape

  // Projections may differ in whether they have one.
  bool is_bias() const {
    return node->op == Op::kAdd && is_made_of_constants(other->source) && !other->varies_along(0);
  }
};

struct Projection {
  const Node* matmul = nullptr;
  std::vector<Step> steps;

  const Node& end() const { return steps.empty() ? *matmul : *steps.back().node; }
  Size columns() const { return matmul->value().size(1); }
};

struct Family {
  std::vector<Projection> members;
  Value merged;
};

bool is_column_constant(const Placed& parameter) {
  const std::vector<Size> at = coordinates(parameter.shape);
  const auto is_column = [&](Size symbol) { return symbol == at[1]; };
  return parameter.source.is(Op::kFill) ||
         (is_made_of_constants(parameter.source) &&
          std::ranges::all_of(parameter.position.symbols(), is_column));
}

bool is_shared(const Placed& a, const Placed& b) {
  return a.source == b.source && a.position == b.position && !a.varies_along(1);
}

// Whether two projections' parameters make one: each is a constant for each column, or both are
// one value for each row, or they are the same arithmetic on such.
bool can_join(const Placed& a, const Placed& b, int depth = kDeepestParameter) {
  if (a.source.dtype() != b.source.dtype()) return false;
  if (is_column_constant(a) || is_column_constant(b)) {
    return is_column_constant(a) && is_column_constant(b);
  }
  if (is_shared(a, b)) return true;
  const Node& node = *a.source.node;
  if (depth == 0 || node.op != b.source.node->op || (node.op != Op::kMul && node.op != Op::kCast)) {
    return false;
  }
  for (size_t which = 0; which < node.operands.size(); ++which) {
    if (!can_join(a.operand(which), b.operand(which), depth - 1)) return false;
  }
  return true;
}

bool have_like_epilogues(const Projection& a, const Projection& b) {
  const auto without_biases = [](std::vector<Step> steps) {
    std::erase_if(steps, [](const Step& step) { return step.is_bias(); });
    return steps;
  };
  const auto is_alike = [](const Step& x, const Step& y) {
    return x.node->op == y.node->op && x.node->type().dtype == y.node->type().dtype &&
           x.carried == y.carried && (!x.other || can_join(*x.other, *y.other));
  };
  return std::ranges::equal(without_biases(a.steps), without_biases(b.steps), is_alike);
}

bool are_siblings(const Projection& a, const Projection& b) {
  return a.matmul->device == b.matmul->device && a.matmul->type().dtype == b.matmul->type().dtype &&
         can_join(a.matmul->operands[1], b.matmul->operands[1]) && have_like_epilogues(a, b);
}

class SiblingMerger {
 public:
  explicit SiblingMerger(const Function& function)
      : rewriter_(function), builder_(rewriter_.builder()), readers_(function, rewriter_) {
    std::unordered_map<Value, std::vector<Family*>> by_input;
    for (const auto& node : function.nodes()) {
      const auto projection = as_projection(*node);
      if (!projection) continue;
      std::vector<Family*>& known = by_input[node->operands[0]];
      const auto takes = [&](const Family* family) {
        return std::ranges::all_of(family->members, [&](const Projection& member) {
          return family->members.size() > kMostSiblings || are_siblings(member, *projection);
        });
      };
      auto found = std::find_if(known.begin(), known.end(), takes);
      if (found == known.end()) found = known.insert(found, &families_.emplace_back());
      (*found)->members.push_back(*projection);
      by_end_[&projection->end()] = *found;
    }
  }

  FunctionRef run() {
    return rewriter_.run([&](const Node& node) -> std::optional<Value> {
      const auto found = by_end_.find(&node);
      if (found == by_end_.end()) return std::nullopt;
      Family& family = *found->second;
      if (family.members.size() < 2 || family.members.size() > kMostSiblings) return std::nullopt;
      if (!family.merged) family.merged = merge(family.members);
      Size start = 0;
      auto member = family.members.begin();
      for (; &member->end() != &node; ++member) start += member->columns();
      return builder_.reshape(builder_.narrow(family.merged, 1, start, member->columns()),
                              node.type().shape);
    });
  }

 private:
  // The one node that reads the value, past any reshapes, and which of its operands that is.
  std::optional<Step> only_reader(const Node* node) const {
    const Node* read = nullptr;
    do {
      if (rewriter_.uses(*node) != 1 || readers_.of(*node).empty()) return std::nullopt;
      read = std::exchange(node, readers_.of(*node)[0]);
    } while (is_reshape(*node));
    return Step{node, node->operands[0].node == read ? 0U : 1U};
  }

  // A bias, or some of the arithmetic that a quantized product ends with.
  static bool completes(Step& step, const Node& matmul) {
    const Node& node = *step.node;
    if (node.device != matmul.device) return false;
    if (node.op == Op::kCast) return true;
    constexpr std::array kBinary = {Op::kAdd, Op::kSub, Op::kMul,     Op::kDiv,
                                    Op::kMin, Op::kMax, Op::kQuantize};
    if (std::ranges::count(kBinary, node.op) == 0) return false;
    Placed other(node.operands[1 - step.carried]);
    const Shape& shape = matmul.type().shape;
    const Size element = linearize(coordinates(shape), shape);
    other.position = apply_index_map(other.position, std::exchange(other.shape, shape), element);
    step.other = other;
    return can_join(other, other);
  }

  // Whether every reader is a kernel on the same device, which takes a slice at no cost.
  bool is_read_by_kernels(const Node& node) const {
    std::vector<const Node*> pending = {&node};
    while (!pending.empty()) {
      const Node& value = *pending.back();
      pending.pop_back();
      if (!readers_.are_all_uses(value)) return false;
      for (const Node* reader : readers_.of(value)) {
        const bool takes_slice = is_store(*reader) ? stored_value(reader->value()).node == &value
                                                   : reader->kind() < OpKind::kStandalone;
        if (!takes_slice || reader->device != node.device) return false;
        if (is_reshape(*reader)) pending.push_back(reader);
      }
    }
    return true;
  }

  std::optional<Projection> as_projection(const Node& node) const {
    if (node.op != Op::kMatMul || rewriter_.uses(node) == 0 || node.type().rank() != 2 ||
        !is_joinable(node.operands[1]) || !exact_quotient(node.value().size(1), kColumnGranule)) {
      return std::nullopt;
    }
    // The halves of a gated unit meet in its own epilogue.
    const auto takes_gate = [](const Node* reader) { return is_gate(*reader); };
    if (std::ranges::any_of(readers_.of(node), takes_gate)) return std::nullopt;
    Projection projection{&node};
    // Levels are the smallest form to store, so the epilogue ends with them.
    while (projection.end().op != Op::kQuantize) {
      std::optional<Step> step = only_reader(&projection.end());
      if (!step || step->node->kind() != OpKind::kElementwise) break;
      // An epilogue of its own would need a kernel of its own.
      if (!completes(*step, node)) return std::nullopt;
      projection.steps.push_back(std::move(*step));
    }
    return is_read_by_kernels(projection.end()) ? std::optional(projection) : std::nullopt;
  }

  // What broadcasts against the merged matmul.
  Value join(std::vector<Placed> parameters) {
    const Placed first = parameters[0];
    const Node& node = *first.source.node;
    if (is_column_constant(first)) return join_constants(std::move(parameters));
    const auto is_first = [&](const Placed& other) { return is_shared(first, other); };
    if (std::ranges::all_of(parameters, is_first)) {
      parameters[0].source = rewriter_[first.source];
      return parameters[0].compact(builder_);
    }
    std::vector<Value> operands;
    for (size_t which = 0; which < node.operands.size(); ++which) {
      std::vector<Placed> parts = parameters;
      for (Placed& part : parts) part = part.operand(which);
      operands.push_back(join(std::move(parts)));
    }
    return rewriter_.remake(node, operands);
  }

  Value join_constants(std::vector<Placed> constants) {
    const Node& first = *constants[0].source.node;
    const auto is_same_fill = [&](const Placed& constant) {
      return constant.source.is(Op::kFill) && constant.source.node->attributes == first.attributes;
    };
    if (std::ranges::all_of(constants, is_same_fill)) {
      return builder_.fill(first.get<attr::Fill>().value);
    }
    std::vector<Value> pieces;
    for (Placed& constant : constants) {
      constant.source = copy_weight(builder_, constant.source);
      pieces.push_back(constant.seen_as(builder_, {constant.shape[1]}, [](const Shape& at) {
        return Shape{0, at[0]};
      }));
    }
    return folded(builder_, builder_.concat(pieces, 0));
  }

  // Applies the members' next steps, which are alike but for biases, and removes them.
  Value apply_next(Value merged, std::vector<Projection>& members) {
    const auto adds_bias = [](const Projection& member) {
      return !member.steps.empty() && member.steps.front().is_bias();
    };
    const auto biased = std::find_if(members.begin(), members.end(), adds_bias);
    const Step next = (biased != members.end() ? *biased : members[0]).steps.front();
    std::vector<Placed> others;
    for (Projection& member : members) {
      if (next.is_bias() && !adds_bias(member)) {
        others.emplace_back(builder_.fill(merged.dtype(), -0.0, member.matmul->type().shape));
        continue;
      }
      const Step& step = member.steps.front();
      merge_into(builder_.site().origins, step.node->origins);
      if (step.other) others.push_back(*step.other);
      member.steps.erase(member.steps.begin());
    }
    std::vector<Value> operands = {merged};
    if (next.other) operands.insert(operands.end() - next.carried, join(std::move(others)));
    return rewriter_.remake(*next.node, operands);
  }

  Value merge(std::vector<Projection> members) {
    const Node& first = *members[0].matmul;
    const Origins own = std::exchange(builder_.site().origins, {});
    std::vector<Value> weights;
    for (const Projection& member : members) {
      merge_into(builder_.site().origins, member.matmul->origins);
      weights.push_back(member.matmul->operands[1]);
    }
    Value merged =
        builder_.matmul(rewriter_[first.operands[0]],
                        join_weights(builder_, weights, Joining::kSideBySide), first.type().dtype);
    const auto is_unfinished = [](const Projection& member) { return !member.steps.empty(); };
    while (std::ranges::any_of(members, is_unfinished)) merged = apply_next(merged, members);
    builder_.site().origins = own;
    return merged;
  }

  Rewriter rewriter_;
  Builder& builder_;
  Readers readers_;
  std::deque<Family> families_;
  std::unordered_map<const Node*, Family*> by_end_;
};

}  // namespace

FunctionRef merge_siblings(const Function& function) {
  return SiblingMerger(function).run();
}

}  // namespace graphc
