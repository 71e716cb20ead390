#include "ir/dependencies.h"

#include <algorithm>
#include <unordered_set>

#include "core/support/error.h"

namespace graphc {
namespace {

class SymbolCollector {
 public:
  void visit(const Node& node) {
    for (const Size symbol : symbols_bound_by(node)) seen_.insert(symbol);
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

std::span<const Size> symbols_bound_by(const Node& node) {
  switch (node.op) {
    case Op::kReadSize: return {&node.get<attr::ReadSize>().symbol, 1};
    case Op::kIf: return node.get<attr::If>().binds;
    case Op::kWhile: return node.get<attr::While>().binds;
    case Op::kFor: return node.get<attr::For>().binds;
    default: return {};
  }
}

std::vector<BoundAxis> bound_axes(const Node& node) {
  const bool is_branch = node.op == Op::kIf;
  const int values = is_branch ? static_cast<int>(node.types.size()) : carried_count(node);
  const auto find = [&](Size symbol) -> BoundAxis {
    const FunctionRef body = functions_in(node.attributes).front();
    for (int value = 0; value < values; ++value) {
      const Shape& shape = is_branch ? node.types[value].shape : body->parameters()[value].shape();
      const auto found = std::ranges::find(shape, symbol);
      if (found != shape.end()) return {symbol, value, static_cast<int>(found - shape.begin())};
    }
    throw InternalError("it binds {}, which is the size of no axis", symbol.to_string());
  };
  std::vector<BoundAxis> axes;
  for (const Size symbol : symbols_bound_by(node)) axes.push_back(find(symbol));
  return axes;
}

int carried_count(const Node& node) {
  if (node.op == Op::kWhile) return node.get<attr::While>().carried;
  return node.op == Op::kFor ? node.get<attr::For>().carried : 0;
}

std::vector<Size> free_symbols(const Node& node) {
  SymbolCollector collector;
  collector.visit(node);
  return collector.take();
}

SymbolBinders::SymbolBinders(const Function& function) {
  for (const auto& node : function.nodes()) {
    for (const Size symbol : symbols_bound_by(*node)) binders_.emplace(symbol, node.get());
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
