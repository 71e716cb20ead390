// What an operator's lowering sees of one node: its inputs, its attributes and its opset.
// Whatever is missing or of the wrong kind throws InputError. So does whatever the lowering leaves
// unread, since it may change the result.
#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/builder/builder.h"
#include "ir/import/onnx/element_type.h"
#include "ir/import/onnx/model.h"
#include "ir/import/onnx/sequence.h"
#include "ir/ops/random.h"

namespace graphc::onnx {

// The value behind a name: a tensor, a sequence, or neither for an empty optional.
struct Item {
  Item() = default;
  Item(Value value) : tensor(value) {}
  Item(Value value, const ElementType& type)
      : tensor(value), narrow(type.is_narrow() ? &type : nullptr) {}
  Item(Sequence value) : sequence(std::make_shared<const Sequence>(std::move(value))) {}

  Value tensor;
  const ElementType* narrow = nullptr;  // the type that the tensor stands in for
  std::shared_ptr<const Sequence> sequence;

  bool is_empty() const { return !tensor && !sequence; }
  Value as_tensor() const;
};
using Items = std::vector<Item>;

// What lowerings need from the walk over the graph.
class Walker {
 public:
  virtual ~Walker() = default;

  // Builds a subgraph in place. A loop gives its `turn`, so that random draws differ between turns.
  // If it will build the subgraph several times, `copies` lets too many be refused in advance.
  virtual Items run(const Graph& graph, const Items& arguments, Value turn = {},
                    int64_t copies = 1) = 0;
  virtual Item constant(const StoredTensor& tensor, std::string_view name) = 0;
  virtual ops::RandomKey random_key(std::optional<double> seed) = 0;
  // Gives a function that returns the walk to where it is now, after a subgraph has failed or is to
  // be built anew.
  virtual std::function<void()> checkpoint() = 0;
  // Whether the user has asked for caches to stay in the session.
  virtual bool carries_caches() const = 0;
};

// An attribute under the name that its node gives it, with any reference followed.
using BoundAttributes = std::vector<std::pair<std::string_view, const Attribute*>>;

class Call {
 public:
  Call(Builder& b, Walker& walker, const NodeRecord& node, int opset, const Items& inputs,
       const BoundAttributes& attributes)
      : b_(b),
        walker_(walker),
        node_(node),
        opset_(opset),
        inputs_(inputs),
        bound_(attributes),
        read_inputs_(inputs.size()),
        read_attributes_(attributes.size()) {}

  Walker& walker() const { return walker_; }
  const NodeRecord& node() const { return node_; }
  int opset() const { return opset_; }
  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  bool wants(size_t output) const {
    return output < node_.outputs.size() && !node_.outputs[output].empty();
  }

  size_t input_count() const { return inputs_.size(); }
  const Items& items() const;
  const Item& item(size_t i) const;  // empty if omitted
  Value input(size_t i) const;
  Value optional(size_t i) const;  // none if omitted
  std::vector<Value> inputs(size_t first = 0) const;
  const ElementType& input_type(size_t i) const;
  // Small integer inputs, as sizes.
  Shape sizes(size_t i, Range range = {}) const;
  Size size(size_t i, Range range = {}) const;
  // A list that older opsets give as an attribute, and newer ones as an input.
  std::optional<Shape> list(std::string_view name, size_t i, Range range = {}) const;

  bool has(std::string_view name) const;  // does not count as reading it
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback); }
  int axis(std::string_view name, int fallback, int rank) const {
    return normalize_axis(integer(name, fallback), rank);
  }
  double real(std::string_view name, std::optional<double> fallback = {}) const;
  std::optional<double> optional_real(std::string_view name) const;
  std::string_view text(std::string_view name, std::optional<std::string_view> fallback = {}) const;
  // Absent lists are empty.
  std::vector<int64_t> integers(std::string_view name) const;
  Shape shape(std::string_view name) const;
  std::vector<double> reals(std::string_view name) const;
  Names texts(std::string_view name) const;
  Item tensor(std::string_view name) const;
  const Graph& graph(std::string_view name) const;
  DType dtype(std::string_view name, DType fallback) const;

  // The value beside the attribute's text. The first option is the default.
  template <typename T>
  T choice(std::string_view name,
           std::initializer_list<std::pair<std::string_view, T>> options) const {
    const std::string_view given = text(name, options.begin()->first);
    for (const auto& option : options) {
      if (option.first == given) return option.second;
    }
    refuse_value(name, given);
  }

  // For what has no effect on this node's results in inference.
  void ignore(std::initializer_list<std::string_view> attributes) const;
  void ignore_input(size_t i) const { item(i); }
  // For parts of an operator that graphc does not implement.
  void refuse_input(size_t i, std::string_view name) const;
  void refuse_flag(std::string_view name) const;
  // After the lowering: refuses the first attribute or input that it neither read nor ignored.
  void refuse_unread() const;

 private:
  const Attribute* read(std::string_view name) const;
  template <typename T>
  T get(std::string_view name, std::optional<T> fallback) const;
  [[noreturn]] static void refuse_value(std::string_view name, std::string_view value);

  Builder& b_;
  Walker& walker_;
  const NodeRecord& node_;
  int opset_;
  const Items& inputs_;
  const BoundAttributes& bound_;
  mutable std::vector<bool> read_inputs_;
  mutable std::vector<bool> read_attributes_;
};

}  // namespace graphc::onnx
