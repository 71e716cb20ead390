#include "passes/fusion/stacks.h"

#include <algorithm>

#include "ir/copier.h"
#include "ir/index_map.h"

namespace graphc {
namespace {

// Whether a kernel makes the slice, and so can also store it.
bool is_computed(Value slice, const Node& loop) {
  while (is_reshape(*slice.node)) slice = slice.node->operands[0];
  const OpKind kind = slice.node->kind();
  return kind != OpKind::kLeaf && kind != OpKind::kMovement && kind < OpKind::kStore &&
         slice.node->device == loop.device;
}

bool has_computed_stacks(const Node& node) {
  const auto* loop = std::get_if<attr::For>(&node.attributes);
  if (loop == nullptr) return false;
  const auto slices = std::span(loop->body->results()).subspan(loop->carried);
  return !slices.empty() &&
         std::all_of(slices.begin(), slices.end(), [&](Value x) { return is_computed(x, node); });
}

// The stacks follow the other carried values, so the loop's results keep their order.
FunctionRef with_carried_stacks(const Node& node) {
  const auto& loop = node.get<attr::For>();
  const Function& body = *loop.body;
  FunctionCopier copier(body);
  Function& target = copier.target();
  for (const Value carried : std::span(body.parameters()).first(loop.carried)) {
    copier.copy(*carried.node);
  }
  std::vector<Value> stacks;
  for (const Type& type : std::span(node.types).subspan(loop.carried)) {
    const attr::Parameter name{0, "stack"};
    stacks.push_back(target.append({Op::kParameter, {}, {type}, name, {}, node.device}).value());
  }
  copier.copy_rest();
  std::vector<Value> results = copier.copies_of(body.results());
  for (size_t which = 0; which < stacks.size(); ++which) {
    Value& slice = results[loop.carried + which];
    const Size position = loop.counter * slice.type().element_count() +
                          linearize(coordinates(slice.shape()), slice.shape());
    slice = target
                .append({Op::kPlace,
                         {slice, stacks[which]},
                         {stacks[which].type()},
                         attr::Place{position},
                         slice.node->origins,
                         node.device,
                         slice.node->partition})
                .value();
  }
  FunctionRef result = copier.finish();
  target.set_results(std::move(results));
  return result;
}

}  // namespace

FunctionRef stack_in_place(const Function& function) {
  FunctionCopier copier(function);
  for (const auto& node : function.nodes()) {
    if (!has_computed_stacks(*node)) {
      copier.copy(*node);
      continue;
    }
    Node copy = *node;
    auto& loop = std::get<attr::For>(copy.attributes);
    copy.operands = copier.copies_of(node->operands);
    for (; loop.carried < std::ssize(copy.types); ++loop.carried) {
      const Node& empty = copier.target().append({Op::kEmpty, {}, {copy.types[loop.carried]}});
      copy.operands.insert(copy.operands.begin() + loop.carried, empty.value());
    }
    loop.body = with_carried_stacks(*node);
    copier.redirect(*node, copier.target().append(std::move(copy)).value());
  }
  return copier.finish();
}

}  // namespace graphc
