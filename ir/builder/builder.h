// Builds functions from primitives, for importers and passes alike. It infers types, broadcasts,
// composes views, folds small constants, and traces shape arithmetic into size expressions.
//
// Operands that cannot fit throw InputError. Sizes that only the run can compare become `require`
// nodes. Axes may be negative. Composite operators live in ir/ops.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ir/builder/growth_limit.h"
#include "ir/graph.h"

namespace graphc {

// A tensor, or a number that takes the type of the tensor beside it.
struct Operand {
  Operand(Value value) : content(value) {}
  Operand(double value) : content(value) {}
  Operand(int value) : content(int64_t{value}) {}
  Operand(int64_t value) : content(value) {}
  Operand(Size value) : content(value) {}

  std::variant<Value, double, int64_t, Size> content;
};

// What every node gets that is built from now on.
struct BuildSite {
  Origins origins;
  Device device = Device::kCuda;
  int partition = 0;
  std::string label;  // opens run-time messages, such as "node 'add_3' (Add)"
};

// Maps the coordinates of a result element to something else.
using CoordinateMap = std::function<std::vector<Size>(const std::vector<Size>&)>;
using IndexFormula = std::function<Size(const std::vector<Size>&)>;

class Builder {
 public:
  explicit Builder(std::string function_name = "main");
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  BuildSite& site() { return site_; }
  FunctionRef finish(std::vector<Value> results);

  // Leaves.
  Value parameter(std::string name, Type type);
  Value constant(Tensor tensor, std::string name = {});
  Value fill(Scalar value, Shape shape = {});
  Value fill(DType dtype, double value, Shape shape = {});
  Value index_tensor(Shape shape, const IndexFormula& formula, DType dtype = DType::kI64);
  Value iota(const Shape& shape, int axis, DType dtype = DType::kI64);
  Value size_scalar(Size size, DType dtype = DType::kI64);
  Value size_vector(const std::vector<Size>& sizes, DType dtype = DType::kI64);

  // Elementwise. Tensor operands must have one element type; shapes broadcast as in NumPy, also
  // when a size turns out to be 1 only at run time.
  Value unary(Op op, Value x);
  Value binary(Op op, const Operand& a, const Operand& b);
  Value select(Value condition, const Operand& if_true, const Operand& if_false);
  Value cast(Value x, DType dtype);
  Value bitcast(Value x, DType dtype);
  Value quantize(Value steps, Value zero_point);
  Value add(const Operand& a, const Operand& b) { return binary(Op::kAdd, a, b); }
  Value sub(const Operand& a, const Operand& b) { return binary(Op::kSub, a, b); }
  Value mul(const Operand& a, const Operand& b) { return binary(Op::kMul, a, b); }
  Value div(const Operand& a, const Operand& b) { return binary(Op::kDiv, a, b); }
  Value min(const Operand& a, const Operand& b) { return binary(Op::kMin, a, b); }
  Value max(const Operand& a, const Operand& b) { return binary(Op::kMax, a, b); }
  Value equal(const Operand& a, const Operand& b) { return binary(Op::kEqual, a, b); }
  Value not_equal(const Operand& a, const Operand& b) { return binary(Op::kNotEqual, a, b); }
  Value less(const Operand& a, const Operand& b) { return binary(Op::kLess, a, b); }
  Value less_equal(const Operand& a, const Operand& b) { return binary(Op::kLessEqual, a, b); }

  // Views. `source` gives the coordinates in x, and `position` the row-major position in x, of
  // each result element; the caller keeps them in range.
  Value view(Value x, Shape shape, const CoordinateMap& source);
  Value flat_view(Value x, Shape shape, const IndexFormula& position);
  Value reshape(Value x, Shape shape);  // no -1 and no "0 copies"
  Value transpose(Value x, const std::vector<int>& permutation);
  Value move_axis(Value x, int from, int to);
  Value unsqueeze(Value x, int axis);
  Value squeeze(Value x, int axis);
  // x's sizes must each be 1 or the target's.
  Value broadcast_to(Value x, const Shape& shape);
  // `length` elements from `start`; the caller keeps them in range.
  Value narrow(Value x, int axis, Size start, Size length, Size step = 1);
  // Python's x[start:end:step]: negative bounds count from the end, and both are clamped.
  Value slice(Value x, int axis, Size start, Size end, Size step = 1);

  // Negative amounts crop.
  Value pad(Value x, const std::vector<Size>& low, const std::vector<Size>& high, Scalar value);
  Value concat(const std::vector<Value>& pieces, int axis);
  // `data` with each element of x at the coordinates that `target` gives. The caller keeps those in
  // range and distinct.
  Value place(Value x, Value data, const CoordinateMap& target);
  // See attr::Indexing. The indices, of any integer type, are broadcast to `shape`.
  Value gather(Value data, const std::vector<Value>& indices, std::vector<int> axes, Shape shape);
  // NumPy's take: the axis is replaced by the shape of `indices`.
  Value take(Value data, Value indices, int axis);
  // The indices are broadcast to the shape of `updates`.
  Value scatter(Value data, Value updates, const std::vector<Value>& indices, std::vector<int> axes,
                std::optional<Op> combiner = std::nullopt);

  Value reduce(Op combiner, Value x, std::vector<int> axes, bool keep_axes = false);
  Value scan(Op combiner, Value x, int axis);
  // NumPy's matmul. The result has the operands' type, unless a wider one is given. If
  // that is i32, one operand may be i8 and the other u8.
  Value matmul(Value a, Value b, std::optional<DType> result = std::nullopt);
  // Channels last, as attr::Conv describes. Pads may be negative.
  Value conv(Value x, Value weight, attr::Conv attributes, const std::vector<Size>& high_pads,
             std::optional<DType> result = std::nullopt);

  // Routines, as ir/op.h and ir/attributes.h define them. The caller keeps a `count`, a `limit` or
  // `bins` within what the operand has.
  Value argsort(Value x, int axis, bool descending, std::optional<Size> count = std::nullopt);
  Value find(Value chosen, Size count);
  Value suppress(Value boxes, Value scores, Value candidates, Value most_overlap, Size limit);
  Value fourier(Value x, attr::Fourier attributes, Size bins, int parts);
  Value pool_regions(Value x, Value regions, Value images, attr::PoolRegions attributes,
                     const Shape& bins);

  // Sizes.
  Shape broadcast_shape(const Shape& a, const Shape& b);
  // Requires a == b and returns the simpler of the two. `what` names them in the message.
  Size unify(Size a, Size b, std::string_view what);
  // Throws now if the condition is 0, and does nothing if it cannot be.
  void require(Size condition, std::string_view message);
  // The elements of a small integer or bool tensor, if they follow from constants and sizes.
  std::optional<std::vector<Size>> known_sizes(Value x) const;
  // The same for any integer or bool tensor of constant shape: elements that are not known are
  // read when the model runs, and the run fails if one is outside `range`.
  std::vector<Size> read_sizes(Value x, Range range = {});
  // The data of a constant, or of a small tensor that follows from constants.
  std::optional<Tensor> known_tensor(Value x) const;
  // A symbol whose name this builder has not given out before.
  Size fresh_symbol(std::string_view stem, Range range = {0, kUnbounded});
  // False for a size that only a branch or a loop body knows which is no longer being built.
  bool is_in_scope(Size size) const;

  // Control flow. The callbacks build with this same builder, and may use any value from outside.
  using Branch = std::function<std::vector<Value>()>;
  using LoopBody = std::function<std::vector<Value>(const std::vector<Value>& carried)>;
  using CountedBody = std::function<std::vector<Value>(Size counter, const std::vector<Value>&)>;
  // A constant condition builds one branch in place. Results must agree in type and rank; their
  // sizes may differ. A branch that throws ShapeError fails only the runs that take it.
  std::vector<Value> if_else(Size condition, const Branch& then_branch, const Branch& else_branch);
  // Loops return the last carried values, and then the body's further results, stacked. A carried
  // value keeps its type and rank. If its sizes change, which a counted loop must allow, the body
  // is called again with symbols for them, and only the last call counts.
  //
  // carried[0] is the bool scalar that keeps the loop going. The caller may have made sure that it
  // is false after `most_turns`, an integer scalar.
  std::vector<Value> while_loop(const std::vector<Value>& carried, const LoopBody& body,
                                Value most_turns = {});
  std::vector<Value> for_loop(Size count, const std::vector<Value>& carried,
                              const CountedBody& body, bool may_resize = false);
  void limit_growth(GrowthLimit limit);

  // Appends a node as it is, with the site's device and partition, and its origins added.
  const Node& append(Op op, std::vector<Value> operands, std::vector<Type> types,
                     Attributes attributes = {});
  // Records that `value` now stands for the site's source nodes too.
  void absorb_origins(Value value);

 private:
  struct Scope;
  struct Facts;
  class Entered;
  class Loop;

  Value make(Op op, std::vector<Value> operands, Type type, Attributes attributes = {});
  std::optional<Value> fold(const Node& node);
  Value make_view(Value x, Shape shape, Size position);
  Value with_sizes(Value x, const Shape& shape);
  Value materialize(const Operand& operand, DType dtype);
  Value elementwise(Op op, std::vector<Value> operands, DType result);
  Size broadcast_size(Size a, Size b);
  std::vector<Value> broadcast_indices(Value data, const std::vector<Value>& indices,
                                       const std::vector<int>& axes, const Shape& shape);
  Size read_element(Value x, int64_t position, Range range);
  Value capture(Value value);
  FunctionRef close(Scope& scope, std::vector<Value> results);

  BuildSite site_;
  std::unique_ptr<Scope> root_;
  std::vector<Scope*> scopes_;  // the open ones, innermost last
  std::unique_ptr<Facts> facts_;
};

// An axis in [0, rank), or InputError.
int normalize_axis(int64_t axis, int rank);

}  // namespace graphc
