#include "codegen/program/operation_count.h"

#include "core/support/error.h"
#include "ir/kernel_description.h"

namespace graphc {
namespace {

Size operations_of(const Node& node) {
  switch (node.op) {
    case Op::kMatMul: return 2 * node.type().element_count() * node.operands[0].size(-1);
    case Op::kConv:
      return 2 * node.type().element_count() *
             product(std::span(node.operands[1].shape()).subspan(1));
    case Op::kReduce:
    case Op::kScan: return node.operands[0].type().element_count();
    case Op::kFusion:
      return node.device == Device::kHost ? count_operations(*node.get<attr::Call>().body) : 0;
    case Op::kCast:
    case Op::kBitcast: return 0;
    default: return node.kind() == OpKind::kElementwise ? node.type().element_count() : 0;
  }
}

}  // namespace

Size count_operations(const Function& body) try {
  Size total;
  // Of the products of each row with every matrix, only one is computed.
  const Value kept = description_of(body).part(Role::kChosenRows);
  for (const auto& node : body.nodes()) {
    const Size count = operations_of(*node);
    const bool is_chosen =
        kept && count != 0 && node->type().shape == kept.node->operands[0].shape();
    total += is_chosen ? floor_div(count, node->value().size(0)) : count;
  }
  return total;
} catch (const InputError&) {
  return 0;  // a count too large for 64 bits is no reason to refuse a model
}

}  // namespace graphc
