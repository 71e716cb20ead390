#include "passes/weights/merge_siblings.h"

#include <algorithm>
#include <unordered_map>

#include "ir/index_map.h"
#include "ir/rewrite.h"
#include "passes/analysis/readers.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

// More than this are the projections of many layers, which would all have to stay in memory.
constexpr size_t kMostSiblings = 4;
// Slices must start where a vector can.
constexpr int64_t kColumnGranule = 4;

struct Projection {
  const Node* matmul = nullptr;
  const Node* bias = nullptr;  // a constant, or null
  const Node* end = nullptr;   // the node whose value is the matmul plus the bias
  Origins origins;
};

struct Family {
  std::vector<Projection> members;
  Value merged;
};

class SiblingMerger {
 public:
  explicit SiblingMerger(const Function& function)
      : rewriter_(function), builder_(rewriter_.builder()), readers_(function, rewriter_) {
    for (const auto& node : function.nodes()) {
      const auto projection = as_projection(*node);
      if (!projection) continue;
      Family& family = families_[node->operands[0]];
      const Node& first = family.members.empty() ? *node : *family.members[0].matmul;
      if (first.device != node->device || first.type().dtype != node->type().dtype) continue;
      family.members.push_back(*projection);
      by_end_[projection->end] = &family;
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
      for (; member->end != &node; ++member) start += columns_of(*member);
      return builder_.reshape(builder_.narrow(family.merged, 1, start, columns_of(*member)),
                              node.type().shape);
    });
  }

 private:
  static Size columns_of(const Projection& projection) {
    return projection.matmul->value().size(1);
  }

  // The one node that reads the value, past any reshapes, or null.
  const Node* only_reader(const Node* node) const {
    do {
      if (rewriter_.uses(*node) != 1 || readers_.of(*node).empty()) return nullptr;
      node = readers_.of(*node)[0];
    } while (is_reshape(*node));
    return node;
  }

  // The constant that `node` adds to each row of the matmul, or null.
  static const Node* bias_added_by(const Node* node, const Node& matmul) {
    if (node == nullptr || node->op != Op::kAdd || node->device != matmul.device) return nullptr;
    const Size columns = matmul.value().size(1);
    const Size element = Size::index("element", node->type().element_count());
    for (const Value operand : node->operands) {
      if (!operand.is(Op::kView) || !operand.node->operands[0].is(Op::kConstant)) continue;
      const Node& constant = *operand.node->operands[0].node;
      const Size position =
          apply_index_map(operand.node->get<attr::IndexMap>().expression, operand.shape(), element);
      if (constant.type().element_count() == columns && position == mod(element, columns)) {
        return &constant;
      }
    }
    return nullptr;
  }

  // Whether every reader is a kernel on the same device, which takes a slice at no cost.
  bool is_read_by_kernels(const Node& node) const {
    std::vector<const Node*> pending = {&node};
    while (!pending.empty()) {
      const Node& value = *pending.back();
      pending.pop_back();
      if (!readers_.are_all_uses(value)) return false;
      for (const Node* reader : readers_.of(value)) {
        if (reader->kind() >= OpKind::kStandalone || reader->device != node.device) return false;
        if (is_reshape(*reader)) pending.push_back(reader);
      }
    }
    return true;
  }

  std::optional<Projection> as_projection(const Node& node) const {
    if (node.op != Op::kMatMul || rewriter_.uses(node) == 0 || node.type().rank() != 2 ||
        !is_weight(node.operands[1]) || !exact_quotient(node.value().size(1), kColumnGranule)) {
      return std::nullopt;
    }
    Projection projection{&node, bias_added_by(only_reader(&node), node), &node, node.origins};
    if (projection.bias != nullptr) {
      projection.end = only_reader(&node);
      merge_into(projection.origins, projection.end->origins);
    }
    const Node* next = only_reader(projection.end);
    const bool has_epilogue = next != nullptr && next->kind() == OpKind::kElementwise;
    if (has_epilogue || !is_read_by_kernels(*projection.end)) return std::nullopt;
    return projection;
  }

  Value merge(const std::vector<Projection>& members) {
    const Node& first = *members[0].matmul;
    const DType dtype = first.type().dtype;
    const Origins own = builder_.site().origins;
    // Joined in the order that they are stored in, which copies whole lines.
    const int columns = is_depth_major(first.operands[1]) ? 0 : 1;
    std::vector<Value> weights;
    std::vector<Value> biases;
    for (const Projection& member : members) {
      merge_into(builder_.site().origins, member.origins);
      weights.push_back(
          builder_.move_axis(copy_weight(builder_, member.matmul->operands[1]), 1, columns));
      biases.push_back(
          member.bias != nullptr
              ? builder_.reshape(copy_weight(builder_, member.bias->value()), {columns_of(member)})
              : builder_.fill(dtype, -0.0, {columns_of(member)}));
    }
    const Value weight = stored(builder_, builder_.concat(weights, columns));
    Value merged = builder_.matmul(rewriter_[first.operands[0]],
                                   builder_.move_axis(weight, columns, 1), dtype);
    const auto has_bias = [](const Projection& member) { return member.bias != nullptr; };
    if (std::any_of(members.begin(), members.end(), has_bias)) {
      merged = builder_.add(merged, builder_.concat(biases, 0));
    }
    builder_.site().origins = own;
    return merged;
  }

  Rewriter rewriter_;
  Builder& builder_;
  Readers readers_;
  std::unordered_map<Value, Family> families_;  // by the value that they project
  std::unordered_map<const Node*, Family*> by_end_;
};

}  // namespace

FunctionRef merge_siblings(const Function& function) {
  return SiblingMerger(function).run();
}

}  // namespace graphc
