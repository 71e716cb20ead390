// Appending nodes, leaves, and folding as nodes are made.
#include <algorithm>

#include "core/support/error.h"
#include "ir/builder/shape_error.h"
#include "ir/builder/state.h"
#include "ir/eval/evaluator.h"
#include "ir/index_map.h"

namespace graphc {
namespace {

// Enough for the constants that configure operators. The folding pass handles weights.
constexpr int64_t kMostFoldedElements = 1024;

bool is_small(const Type& type) {
  const auto count = type.element_count().constant();
  return count && *count <= kMostFoldedElements;
}

std::optional<Scalar> fold_fills(const Node& node) {
  const auto is_fill = [](Value operand) { return operand.is(Op::kFill); };
  if (node.kind() != OpKind::kElementwise ||
      !std::all_of(node.operands.begin(), node.operands.end(), is_fill)) {
    return std::nullopt;
  }
  Function scratch("fills");
  Node scalar{node.op, {}, {{node.type().dtype, {}}}};
  std::vector<Tensor> tensors;
  for (const Value operand : node.operands) {
    tensors.push_back(Tensor::filled(operand.node->get<attr::Fill>().value));
    scalar.operands.push_back(
        scratch.append({Op::kFill, {}, {{operand.dtype(), {}}}, operand.node->attributes}).value());
  }
  SizeBindings none;
  return evaluate(scalar, tensors, none)[0].at(0);
}

}  // namespace

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    throw ShapeError("axis {} is out of range for a tensor of rank {}", axis, rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Builder::Builder(std::string function_name)
    : root_(std::make_unique<Scope>(std::move(function_name))),
      scopes_{root_.get()},
      facts_(std::make_unique<Facts>()) {}

Builder::~Builder() = default;

FunctionRef Builder::finish(std::vector<Value> results) {
  root_->function->set_results(std::move(results));
  return root_->function;
}

const Node& Builder::append(Op op, std::vector<Value> operands, std::vector<Type> types,
                            Attributes attributes) {
  for (Value& operand : operands) operand = capture(operand);
  return scopes_.back()->function->append({op, std::move(operands), std::move(types),
                                           std::move(attributes), site_.origins, site_.device,
                                           site_.partition});
}

void Builder::absorb_origins(Value value) {
  if (scopes_.back()->owns(value)) {
    scopes_.back()->function->add_origins(*value.node, site_.origins);
  }
}

Value Builder::make(Op op, std::vector<Value> operands, Type type, Attributes attributes) {
  Node node{op, std::move(operands), {std::move(type)}, std::move(attributes)};
  if (const auto folded = fold(node)) return *folded;
  std::optional<Trace> trace = facts_->traces.derive(node);
  if (trace && !is_float(node.type().dtype)) {
    const std::vector<Size>& sizes = trace->numerators;
    if (constant_sizes(sizes)) {
      return reshape(size_vector(sizes, node.type().dtype), node.type().shape);
    }
    if (sizes.size() == 1 && node.type().dtype == DType::kI64) {
      return index_tensor(node.type().shape, [&](const std::vector<Size>&) { return sizes[0]; });
    }
  }
  const Value value =
      append(op, std::move(node.operands), std::move(node.types), std::move(node.attributes))
          .value();
  if (trace) facts_->traces.record(value, std::move(*trace));
  return value;
}

std::optional<Value> Builder::fold(const Node& node) {
  if (const auto scalar = fold_fills(node)) return fill(*scalar, node.type().shape);
  if (node.type().element_count() == 0) return fill(node.type().dtype, 0, node.type().shape);
  if (!is_small(node.type()) || !is_static(node)) return std::nullopt;
  // A broadcast bias or zero point is smaller, and reads faster, as it is.
  const bool is_data =
      is_float(node.type().dtype) || (node.type().dtype == DType::kI32 && node.type().rank() >= 2);
  if (node.op == Op::kView && is_data &&
      provably_less(node.operands[0].type().element_count(), node.type().element_count())) {
    return std::nullopt;
  }
  std::vector<Tensor> tensors;
  std::string name;
  for (const Value operand : node.operands) {
    auto tensor = known_tensor(operand);
    if (!tensor) return std::nullopt;
    tensors.push_back(std::move(*tensor));
    if (!operand.is(Op::kConstant)) continue;
    if (name.empty()) {
      name = operand.node->get<attr::Constant>().name;
    } else if (!name.ends_with(".folded")) {
      name += ".folded";
    }
  }
  SizeBindings none;
  try {
    return constant(evaluate(node, tensors, none)[0], std::move(name));
  } catch (const InputError& error) {
    throw ShapeError("{}", error.what());  // such as an index that is out of range
  }
}

std::optional<Tensor> Builder::known_tensor(Value x) const {
  const Node& node = *x.node;
  if (node.op == Op::kConstant) return node.get<attr::Constant>().tensor;
  const bool views_constant = node.op == Op::kView && node.operands[0].is(Op::kConstant);
  const bool computable = node.op == Op::kFill || node.op == Op::kIndex || views_constant;
  if (!computable || !is_small(x.type()) || !is_static(node)) return std::nullopt;
  std::vector<Tensor> operands;
  if (views_constant) operands.push_back(node.operands[0].node->get<attr::Constant>().tensor);
  SizeBindings none;
  return evaluate(node, operands, none)[0];
}

Value Builder::parameter(std::string name, Type type) {
  for (const Size size : type.shape) {
    for (const Size symbol : size.symbols()) facts_->symbol_names.insert(symbol.name());
  }
  const attr::Parameter parameter{0, std::move(name)};
  Node node{Op::kParameter, {}, {std::move(type)}, parameter, {}, site_.device};
  return root_->function->append(std::move(node)).value();
}

Value Builder::constant(Tensor tensor, std::string name) {
  Type type{tensor.dtype(), Shape(tensor.shape().begin(), tensor.shape().end())};
  if (tensor.element_count() == 0) return fill(type.dtype, 0, type.shape);
  // A mask that is all true simplifies away. Equal floats stay weights, so equal layers stay equal.
  const bool uniform_mask =
      type.dtype == DType::kBool &&
      std::ranges::adjacent_find(tensor.bytes(), std::not_equal_to()) == tensor.bytes().end();
  if (tensor.element_count() == 1 || uniform_mask) return fill(tensor.at(0), type.shape);
  return append(Op::kConstant, {}, {std::move(type)},
                attr::Constant{std::move(tensor), std::move(name)})
      .value();
}

Value Builder::fill(Scalar value, Shape shape) {
  return append(Op::kFill, {}, {{value.dtype(), std::move(shape)}}, attr::Fill{value}).value();
}

Value Builder::fill(DType dtype, double value, Shape shape) {
  return fill(Scalar::from_double(dtype, value), std::move(shape));
}

Value Builder::index_tensor(Shape shape, const IndexFormula& formula, DType dtype) {
  const Size expression = formula(coordinates(shape));
  if (expression.is_constant()) {
    return fill(Scalar::from_int(dtype, expression.value()), std::move(shape));
  }
  const Node& node =
      append(Op::kIndex, {}, {{DType::kI64, std::move(shape)}}, attr::IndexMap{expression});
  return cast(node.value(), dtype);
}

Value Builder::iota(const Shape& shape, int axis, DType dtype) {
  axis = normalize_axis(axis, static_cast<int>(shape.size()));
  return index_tensor(
      shape, [&](const std::vector<Size>& at) { return at[axis]; }, dtype);
}

Value Builder::size_scalar(Size size, DType dtype) {
  return index_tensor(
      {}, [&](const std::vector<Size>&) { return size; }, dtype);
}

Value Builder::size_vector(const std::vector<Size>& sizes, DType dtype) {
  if (const auto values = constant_sizes(sizes)) {
    Tensor tensor = Tensor::zeros(dtype, {static_cast<int64_t>(sizes.size())});
    for (int64_t position = 0; position < tensor.element_count(); ++position) {
      tensor.set(position, Scalar::from_int(dtype, (*values)[position]));
    }
    return constant(std::move(tensor));
  }
  std::vector<Value> pieces;
  pieces.reserve(sizes.size());
  for (const Size size : sizes) {
    pieces.push_back(index_tensor({1}, [&](const std::vector<Size>&) { return size; }));
  }
  return cast(concat(pieces, 0), dtype);
}

}  // namespace graphc
