#include "ir/import/onnx/expansion.h"

#include <unordered_map>

#include "core/support/limits.h"

namespace graphc::onnx {
namespace {

class Measurer {
 public:
  explicit Measurer(const Model& model) : model_(model) {}

  // `culprit` gets the node of this graph that is being measured.
  int64_t count_nodes(const Graph& graph, int depth, const NodeRecord** culprit = nullptr) {
    if (const auto known = counts_.find(&graph); known != counts_.end()) return known->second;
    limits::kNesting.check(depth);
    int64_t count = 0;
    for (const NodeRecord& node : graph.nodes) {
      if (culprit) *culprit = &node;
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph()) count += count_nodes(*attribute.graph(), depth + 1);
      }
      const LocalFunction* function = model_.function_called_by(node);
      if (function) count += count_nodes(function->body, depth + 1);
      limits::kNodes.check(++count);
    }
    return counts_[&graph] = count;
  }

 private:
  const Model& model_;
  std::unordered_map<const Graph*, int64_t> counts_;
};

}  // namespace

void check_expansion(const Model& model) {
  if (model.functions.empty()) return;
  const NodeRecord* culprit = nullptr;
  try {
    Measurer(model).count_nodes(model.graph, 0, &culprit);
  } catch (Error& error) {
    error.blame(culprit->name);
    error.add_context(culprit->label());
    throw;
  }
}

}  // namespace graphc::onnx
