// Operators that compute: elementwise, reductions and contractions.
#include <algorithm>
#include <utility>

#include "core/support/error.h"
#include "ir/builder/shape_error.h"
#include "ir/builder/state.h"
#include "ir/casts.h"

namespace graphc {
namespace {

DType dtype_beside(const Operand& a, const Operand& b) {
  for (const Operand* operand : {&a, &b}) {
    if (const auto* value = std::get_if<Value>(&operand->content)) return value->dtype();
  }
  const bool real =
      std::holds_alternative<double>(a.content) || std::holds_alternative<double>(b.content);
  return real ? DType::kF32 : DType::kI64;
}

void require_same_dtype(std::string_view what, Value a, Value b) {
  if (a.dtype() != b.dtype()) {
    throw InputError("{} needs one element type, but got {} and {}", what, a.type().to_string(),
                     b.type().to_string());
  }
}

void require_factors(std::string_view what, Value a, Value b, std::optional<DType> result) {
  if (!is_byte(a.dtype()) || !is_byte(b.dtype()) || result != DType::kI32) {
    require_same_dtype(what, a, b);
  }
}

void require_domain(Op op, Domain domain, Value x) {
  if (!accepts(domain, x.dtype())) {
    throw InputError("{} does not accept {}", info(op).name, x.type().to_string());
  }
}

Shape leading(const Shape& shape, size_t dropped) {
  return {shape.begin(), shape.end() - dropped};
}

Shape extended(Shape shape, std::initializer_list<Size> sizes) {
  shape.insert(shape.end(), sizes);
  return shape;
}

}  // namespace

Value Builder::materialize(const Operand& operand, DType dtype) {
  if (const auto* value = std::get_if<Value>(&operand.content)) return *value;
  if (const auto* real = std::get_if<double>(&operand.content)) return fill(dtype, *real);
  if (const auto* size = std::get_if<Size>(&operand.content)) return size_scalar(*size, dtype);
  return fill(Scalar::from_int(dtype, std::get<int64_t>(operand.content)));
}

Value Builder::elementwise(Op op, std::vector<Value> operands, DType result) {
  Shape shape = operands[0].shape();
  for (const Value operand : operands) {
    if (operand.shape() != shape) shape = broadcast_shape(shape, operand.shape());
  }
  for (Value& operand : operands) operand = broadcast_to(operand, shape);
  return make(op, std::move(operands), {result, std::move(shape)});
}

Value Builder::unary(Op op, Value x) {
  GRAPHC_CHECK(info(op).kind == OpKind::kElementwise && info(op).operands == 1, "{} is not unary",
               info(op).name);
  require_domain(op, info(op).domain, x);
  return elementwise(op, {x}, x.dtype());
}

Value Builder::binary(Op op, const Operand& a, const Operand& b) {
  GRAPHC_CHECK(info(op).kind == OpKind::kElementwise && info(op).operands == 2, "{} is not binary",
               info(op).name);
  const DType dtype = dtype_beside(a, b);
  const Value x = materialize(a, dtype);
  const Value y = materialize(b, dtype);
  require_same_dtype(info(op).name, x, y);
  require_domain(op, info(op).domain, x);
  const Value result = elementwise(op, {x, y}, info(op).compares ? DType::kBool : dtype);
  // A quotient that is traced as a size may never reach the kernel that would check it.
  if (op == Op::kDiv && is_integer(dtype) && !known_sizes(result).value_or(Shape()).empty()) {
    for (const Size divisor : known_sizes(y).value_or(Shape())) {
      require(1 - is_equal(divisor, 0), "an integer is divided by zero");
    }
  }
  return result;
}

Value Builder::select(Value condition, const Operand& if_true, const Operand& if_false) {
  if (condition.dtype() != DType::kBool) {
    throw InputError("a condition must be bool, not {}", condition.type().to_string());
  }
  const DType dtype = dtype_beside(if_true, if_false);
  const Value x = materialize(if_true, dtype);
  const Value y = materialize(if_false, dtype);
  require_same_dtype("select", x, y);
  return elementwise(Op::kSelect, {condition, x, y}, dtype);
}

Value Builder::cast(Value x, DType dtype) {
  return x.dtype() == dtype ? x : elementwise(Op::kCast, {x}, dtype);
}

Value Builder::bitcast(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (byte_width(x.dtype()) != byte_width(dtype) || x.dtype() == DType::kBool ||
      dtype == DType::kBool) {
    throw InputError("cannot reinterpret {} as {}", x.type().to_string(), to_string(dtype));
  }
  return elementwise(Op::kBitcast, {x}, dtype);
}

Value Builder::quantize(Value steps, Value zero_point) {
  return elementwise(Op::kQuantize, {cast(steps, DType::kF32), zero_point}, zero_point.dtype());
}

Value Builder::reduce(Op combiner, Value x, std::vector<int> axes, bool keep_axes) {
  require_domain(combiner, info(combiner).domain, x);
  for (int& axis : axes) axis = normalize_axis(axis, x.rank());
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());

  std::vector<int> permutation;
  Shape kept;
  Shape with_ones = x.shape();
  Size width = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::binary_search(axes.begin(), axes.end(), axis)) {
      width *= std::exchange(with_ones[axis], 1);
    } else {
      permutation.push_back(axis);
      kept.push_back(x.size(axis));
    }
  }
  const Shape& shape = keep_axes ? with_ones : kept;
  if (width == 0) return fill(identity_of(combiner, x.dtype()), shape);
  if (width == 1) return with_sizes(x, shape);
  permutation.insert(permutation.end(), axes.begin(), axes.end());
  const Value result = make(Op::kReduce, {transpose(x, permutation)}, {x.dtype(), kept},
                            attr::Combine{combiner, static_cast<int>(axes.size())});
  return with_sizes(result, shape);
}

Value Builder::scan(Op combiner, Value x, int axis) {
  require_domain(combiner, info(combiner).domain, x);
  const Value rows = move_axis(x, axis, -1);
  return move_axis(make(Op::kScan, {rows}, rows.type(), attr::Combine{combiner, 1}), -1, axis);
}

Value Builder::matmul(Value a, Value b, std::optional<DType> result) {
  require_factors("matmul", a, b, result);
  require_domain(Op::kMatMul, Domain::kNumber, a);
  if (a.rank() == 0 || b.rank() == 0) throw ShapeError("matmul does not accept scalars");
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b, result), b.rank() == 1 ? -1 : -2);
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, 1), result), -1);

  const Size rows = a.size(-2);
  const Size depth = unify(a.size(-1), b.size(-2), "the inner sizes of a matmul");
  const Size columns = b.size(-1);
  const Shape batch = broadcast_shape(leading(a.shape(), 2), leading(b.shape(), 2));
  const Type type{result.value_or(a.dtype()), extended(batch, {rows, columns})};
  if (depth == 0) return fill(type.dtype, 0, type.shape);
  if (product(leading(b.shape(), 2)) == 1) {
    // One weight for the whole batch is one tall product.
    const Size all_rows = product(batch) * rows;
    const Value tall =
        make(Op::kMatMul, {with_sizes(a, {all_rows, depth}), with_sizes(b, {depth, columns})},
             {type.dtype, {all_rows, columns}});
    return with_sizes(tall, type.shape);
  }
  a = with_sizes(a, extended(leading(a.shape(), 1), {depth}));
  b = with_sizes(b, extended(leading(b.shape(), 2), {depth, columns}));
  return make(Op::kMatMul,
              {broadcast_to(a, extended(batch, {rows, depth})),
               broadcast_to(b, extended(batch, {depth, columns}))},
              type);
}

Value Builder::conv(Value x, Value weight, attr::Conv attributes,
                    const std::vector<Size>& high_pads, std::optional<DType> result) {
  require_factors("convolution", x, weight, result);
  require_domain(Op::kConv, Domain::kNumber, x);
  const size_t axes = attributes.strides.size();
  if (x.shape().size() != axes + 2 || weight.rank() != x.rank() || high_pads.size() != axes ||
      attributes.dilations.size() != axes || attributes.low_pads.size() != axes) {
    throw ShapeError("the ranks of a convolution's input, weight and attributes disagree");
  }
  const int64_t groups = attributes.groups;
  if (groups < 1) throw InputError("a convolution needs at least one group");
  require(is_equal(mod(weight.size(0), groups), 0),
          fmt::format("{} groups do not divide the output channels", groups));
  Shape input = x.shape();
  input.back() = weight.size(-1) * groups;
  unify(x.size(-1), input.back(), "the channels of the input and of the weight");

  Shape shape = {x.size(0)};
  for (size_t axis = 0; axis < axes; ++axis) {
    if (attributes.strides[axis] < 1 || attributes.dilations[axis] < 1) {
      throw InputError("a convolution's strides and dilations must be positive");
    }
    const Size span = (weight.shape()[axis + 1] - 1) * attributes.dilations[axis] + 1;
    const Size padded = input[axis + 1] + attributes.low_pads[axis] + high_pads[axis];
    shape.push_back(floor_div(padded - span, attributes.strides[axis]) + 1);
    require(is_less_equal(0, shape.back()), "the convolution's kernel is larger than its input");
  }
  shape.push_back(weight.size(0));
  return make(Op::kConv, {with_sizes(x, input), weight},
              {result.value_or(x.dtype()), std::move(shape)}, std::move(attributes));
}

}  // namespace graphc
