#include "codegen/cuda/plain_matmul.h"

#include <algorithm>

#include "ir/index_map.h"

namespace graphc {
namespace {

using Matrix = tuning::PlainMatmul::Matrix;

struct Axis {
  int64_t size;
  int64_t stride;
};

// A parameter, seen through at most one strided view that starts at its first element.
struct Operand {
  int parameter;
  DType dtype;
  std::vector<Axis> axes;
};

Value without_reshapes(Value value) {
  while (is_reshape(*value.node)) value = value.node->operands[0];
  return value;
}

Value without_widening(Value value) {
  const bool widens = value.is(Op::kCast) && value.dtype() == DType::kF32 &&
                      is_half(value.node->operands[0].dtype());
  return widens ? value.node->operands[0] : value;
}

// Axes that step through memory as one does. An extent of 1 has the stride 0.
std::optional<Axis> merged(std::span<const Axis> axes) {
  Axis whole = {1, 0};
  for (const Axis& axis : axes) {
    if (axis.size == 1) continue;
    if (whole.size > 1 && whole.stride != axis.size * axis.stride) return std::nullopt;
    whole = {whole.size * axis.size, axis.stride};
  }
  return whole;
}

std::optional<Matrix> as_matrix(int parameter, std::optional<Axis> rows,
                                std::optional<Axis> columns) {
  if (!rows || !columns) return std::nullopt;
  for (const bool transposed : {false, true}) {
    const Axis& outer = transposed ? *columns : *rows;
    const Axis& inner = transposed ? *rows : *columns;
    const int64_t pitch = outer.size == 1 ? inner.size : outer.stride;
    if ((inner.size == 1 || inner.stride == 1) && pitch >= inner.size) {
      return Matrix{parameter, transposed, pitch};
    }
  }
  return std::nullopt;
}

class Recognizer {
 public:
  Recognizer(const std::vector<int>& read_operands, const SizeBindings& sizes)
      : read_operands_(read_operands), sizes_(sizes) {}

  std::optional<tuning::PlainMatmul> recognize(Value result) {
    problem_.result_type = result.dtype();
    result = without_reshapes(result);
    if (result.is(Op::kCast)) result = without_reshapes(result.node->operands[0]);
    if (!result.is(Op::kAdd)) return take_product(result) ? std::optional(problem_) : std::nullopt;
    const std::vector<Value>& terms = result.node->operands;
    for (const int side : {0, 1}) {
      if (take_product(terms[side]) && take_bias(terms[1 - side])) return problem_;
    }
    return std::nullopt;
  }

 private:
  std::optional<Operand> as_operand(Value value) const {
    const Shape& shape = value.shape();
    Size position = linearize(coordinates(shape), shape);
    if (value.is(Op::kView)) {
      position = value.node->get<attr::IndexMap>().expression;
      value = value.node->operands[0];
    }
    value = without_widening(value);
    const std::optional<Strided> strided = as_strided(position, shape);
    if (!value.is(Op::kParameter) || !strided || strided->offset.evaluate(sizes_) != 0) {
      return std::nullopt;
    }
    const auto read =
        std::ranges::find(read_operands_, value.node->get<attr::Parameter>().position);
    Operand operand{static_cast<int>(read - read_operands_.begin()), value.dtype()};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      operand.axes.push_back(
          {shape[axis].evaluate(sizes_), strided->strides[axis].evaluate(sizes_)});
    }
    return operand;
  }

  // Leading axes count as rows of `a`, so `b` must be the same along them.
  bool take_product(Value value) {
    const Value product = without_reshapes(without_widening(without_reshapes(value)));
    if (!product.is(Op::kMatMul)) return false;
    const DType dtype = product.node->operands[0].dtype();
    const std::optional<Operand> a = as_operand(product.node->operands[0]);
    const std::optional<Operand> b = as_operand(product.node->operands[1]);
    if (!a || !b || a->dtype != dtype || b->dtype != dtype) return false;
    const size_t rank = a->axes.size();
    const std::optional<Axis> rows = merged(std::span(a->axes).first(rank - 1));
    const std::optional<Axis> batch = merged(std::span(b->axes).first(rank - 2));
    const std::optional<Matrix> left = as_matrix(a->parameter, rows, a->axes.back());
    const std::optional<Matrix> right = as_matrix(b->parameter, b->axes[rank - 2], b->axes.back());
    if (!left || !right || !batch || batch->stride != 0 || a->axes.back().size == 0) return false;
    problem_ = {rows->size, b->axes.back().size, a->axes.back().size, *left, *right, -1,
                dtype,      problem_.result_type};
    return (dtype == DType::kF32 || is_half(dtype)) &&
           (problem_.result_type == dtype || problem_.result_type == DType::kF32);
  }

  bool take_bias(Value value) {
    const std::optional<Operand> bias = as_operand(without_widening(value));
    if (!bias || bias->dtype != problem_.result_type || bias->axes.empty()) return false;
    const std::optional<Axis> rows = merged(std::span(bias->axes).first(bias->axes.size() - 1));
    const Axis& columns = bias->axes.back();
    problem_.bias = bias->parameter;
    return rows && rows->stride == 0 && columns.size == problem_.n && columns.stride == 1;
  }

  const std::vector<int>& read_operands_;
  const SizeBindings& sizes_;
  tuning::PlainMatmul problem_;
};

}  // namespace

std::optional<tuning::PlainMatmul> as_plain_matmul(const Function& body,
                                                   const std::vector<int>& read_operands,
                                                   const SizeBindings& sizes) {
  if (body.results().size() > 1) return std::nullopt;
  return Recognizer(read_operands, sizes).recognize(body.results()[0]);
}

}  // namespace graphc
