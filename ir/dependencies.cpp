#include "ir/dependencies.h"

#include <algorithm>
#include <unordered_set>

namespace graphc {
namespace {

class SymbolCollector {
 public:
  void visit(const Node& node) {
    if (node.op == Op::kReadSize) seen_.insert(node.get<attr::ReadSize>().symbol);
    if (node.op == Op::kFor) seen_.insert(node.get<attr::For>().counter);
    for (const Type& type : node.types) visit(type.shape);
    for (const Value operand : node.operands) visit(operand.shape());
    visit(sizes_in(node.attributes));
    for (const FunctionRef& function : functions_in(node.attributes)) {
      for (const auto& inner : function->nodes()) visit(*inner);
    }
  }

  std::vector<Size> take() { return std::move(free_); }

 private:
  void visit(const std::vector<Size>& sizes) {
    for (const Size size : sizes) {
      for (const Size symbol : size.symbols()) {
        if (!symbol.index_extent() && seen_.insert(symbol).second) free_.push_back(symbol);
      }
    }
  }

  std::unordered_set<Size> seen_;
  std::vector<Size> free_;
};

}  // namespace

std::vector<Size> free_symbols(const Node& node) {
  SymbolCollector collector;
  collector.visit(node);
  return collector.take();
}

SymbolBinders::SymbolBinders(const Function& function) {
  for (const auto& node : function.nodes()) {
    if (node->op == Op::kReadSize) binders_.emplace(node->get<attr::ReadSize>().symbol, node.get());
  }
}

std::vector<const Node*> SymbolBinders::of(const Node& node) const {
  std::vector<const Node*> binders;
  if (binders_.empty()) return binders;
  for (const Size symbol : free_symbols(node)) {
    if (const auto found = binders_.find(symbol); found != binders_.end()) {
      binders.push_back(found->second);
    }
  }
  return binders;
}

std::vector<int> count_uses(const Function& function) {
  std::vector<int> uses(function.nodes().size());
  for (const auto& node : function.nodes()) {
    for (const Value operand : node->operands) ++uses[operand.node->id];
  }
  for (const Value result : function.results()) ++uses[result.node->id];
  return uses;
}

}  // namespace graphc
