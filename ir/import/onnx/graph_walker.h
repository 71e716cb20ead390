// Walks a graph's nodes in order and lowers each: by the operator table, by inlining a local
// function, or as a plugin's node.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "ir/import/context.h"
#include "ir/import/onnx/call.h"
#include "ir/import/onnx/model.h"

namespace graphc::onnx {

class GraphWalker : public Walker {
 public:
  GraphWalker(ImportContext& context, const Model& model, TensorLoader& tensors)
      : context_(context), b_(context.builder()), model_(model), tensors_(tensors) {}

  // Refuses all unknown operators at once, before anything is built.
  void survey();
  // An argument that is empty leaves its input to the initializer of the same name.
  Items run_main(const Items& arguments);

  Items run(const Graph& graph, const Items& arguments, Value turn = {},
            int64_t copies = 1) override;
  Item constant(const StoredTensor& tensor, std::string_view name) override;
  ops::RandomKey random_key(std::optional<double> seed) override;
  std::function<void()> checkpoint() override;
  bool carries_caches() const override { return context_.options().carries; }

 private:
  // How far the walk has gone into subgraphs and calls.
  struct Descent {
    int depth = -1;
    int64_t copies = 1;  // how often the innermost graph is built
    bool is_in_loop = false;
  };

  struct Scope {
    const Graph& graph;
    Scope* outer;
    std::unordered_map<std::string_view, Item> items;
    // Exporters repeat NonZero for each use of a mask. Sharing it gives all uses one size symbol.
    std::unordered_map<Value, Items> nonzeros;
    SizeSubstitution short_names;  // long size -> symbol
  };

  // The main graph, or one call of a local function.
  struct Frame {
    const Opsets* opsets = nullptr;
    std::string prefix;  // of node names
    BoundAttributes attributes;
    Scope* scope = nullptr;
  };

  const Item& look_up(std::string_view name) const;
  BoundAttributes bind_attributes(const NodeRecord& node) const;
  Items lower(const NodeRecord& node);
  Value with_short_sizes(Value x);
  Items inline_call(const NodeRecord& node, const LocalFunction& function, const Items& arguments);
  Items lower_custom(const NodeRecord& node, const Items& inputs);
  std::optional<Type> hinted_type(std::string_view name) const;

  ImportContext& context_;
  Builder& b_;
  const Model& model_;
  TensorLoader& tensors_;
  Frame frame_;
  Descent descent_;
  int64_t lowered_nodes_ = 0;
  std::unordered_map<std::string_view, Size> input_dimensions_;
  bool may_draw_ = false;
  Value random_state_;
  uint64_t random_draws_ = 0;
};

}  // namespace graphc::onnx
