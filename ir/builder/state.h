// The builder's private state, shared by the files that implement it.
#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "ir/builder/builder.h"
#include "ir/builder/trace.h"

namespace graphc {

// A function under construction.
struct Builder::Scope {
  explicit Scope(std::string name) : function(std::make_shared<Function>(std::move(name))) {}

  bool owns(Value value) const {
    const auto& nodes = function->nodes();
    const auto id = static_cast<size_t>(value.node->id);
    return id < nodes.size() && nodes[id].get() == value.node;
  }

  Value add_parameter(std::string name, Type type) const {
    Node node{Op::kParameter, {}, {std::move(type)}, attr::Parameter{0, std::move(name)}};
    return function->append(std::move(node)).value();
  }

  // A copy that takes `operands`.
  FunctionRef as_branch(const std::vector<Value>& operands) const;

  std::shared_ptr<Function> function;
  std::vector<Value> captured;  // values of the enclosing scope, in parameter order
  std::unordered_map<Value, Value> captures;
  std::unordered_set<Size> required;
  std::unordered_map<Value, std::map<int64_t, Size>> read;  // by element position
};

using SizeSet = std::map<std::string, Size>;  // by text, so that the order is canonical

struct Builder::Facts {
  Traces traces;
  std::unordered_set<std::string> symbol_names;
  std::unordered_map<std::string, int> next_suffix;
  std::unordered_map<Size, std::unordered_map<Size, Size>> broadcasts;
  std::unordered_map<Size, SizeSet> broadcast_parts;
  std::unordered_map<Size, std::unordered_map<Size, bool>> may_stretch;
  // Traces are keyed by address, so the nodes of an abandoned scope must stay allocated.
  std::vector<FunctionRef> nested;
  std::unordered_map<Size, const Function*> symbol_scopes;  // where each fresh symbol is visible
  std::unordered_set<Size> changing;  // the symbols that loops and branches bind
  GrowthLimit growth_limit;
};

// Makes a scope the innermost one while it lives.
class Builder::Entered {
 public:
  Entered(Builder& builder, Scope& scope);
  ~Entered();
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;

 private:
  Builder& builder_;
  BuildSite site_;
};

std::vector<Value> results_of(const Node& node);

}  // namespace graphc
