#include "codegen/program/operand_report.h"

#include <fmt/core.h>

#include "ir/encoding.h"
#include "ir/kernel_description.h"
#include "passes/analysis/placed.h"

namespace graphc {
namespace {

std::string describe(Value operand) {
  const Node& node = *Placed(operand).uncast().source.node;
  if (node.op == Op::kUnpack) return std::string(to_string(node.get<attr::Unpack>().format));
  if (node.op != Op::kDequantize) return std::string(to_string(node.type().dtype));
  const auto& dequantize = node.get<attr::Dequantize>();
  return fmt::format("{} in blocks of {}{}{}", describe(node.operands[0]), dequantize.block,
                     node.operands.size() > 2 ? " with zero points" : "",
                     dequantize.allows_int8 ? ", which allows 8-bit activations" : "");
}

}  // namespace

std::string describe_operands(const Node& fusion, const Module& module) {
  const KernelDescription& description = description_of(*fusion.get<attr::Call>().body);
  const Value anchor = description.part(Role::kAnchor);
  if (!anchor) return "";
  const std::vector<Value>& operands = anchor.node->operands;
  std::string text = anchor.node->kind() == OpKind::kContraction
                         ? fmt::format("{} x {}", describe(operands[0]), describe(operands[1]))
                         : "";
  for (const int source : fusion.origins) {
    const std::string& why = module.sources[source].in_floats;
    if (why.empty()) continue;
    return fmt::format("{}{}in floats because {}", text, text.empty() ? "" : "; ", why);
  }
  return text;
}

}  // namespace graphc
