#include "ir/builder/trace.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/size/rounding.h"
#include "core/support/error.h"
#include "ir/eval/evaluator.h"
#include "ir/index_map.h"

namespace graphc {
namespace {

constexpr int64_t kMostElements = 64;
constexpr int64_t kFinestFraction = 256;

std::optional<int64_t> traceable_count(const Type& type) {
  const DType dtype = type.dtype;
  if (byte_width(dtype) < 4 ? dtype != DType::kBool : is_unsigned_integer(dtype)) return {};
  const auto sizes = constant_sizes(type.shape);
  if (!sizes || type.element_count().value() > kMostElements) return std::nullopt;
  return type.element_count().value();
}

std::optional<Trace> trace_tensor(const Tensor& tensor) {
  Trace trace;
  if (is_float(tensor.dtype())) trace.denominator = kFinestFraction;
  for (int64_t position = 0; position < tensor.element_count(); ++position) {
    if (!is_float(tensor.dtype())) {
      trace.numerators.emplace_back(tensor.at(position).as_int());
      continue;
    }
    const double scaled = tensor.at(position).as_double() * kFinestFraction;
    const bool negative_zero = scaled == 0 && std::signbit(scaled);
    if (scaled != std::floor(scaled) || std::abs(scaled) > 0x1p24 || negative_zero) return {};
    trace.numerators.emplace_back(static_cast<int64_t>(scaled));
  }
  return trace;
}

Trace reduced(Trace trace) {
  const auto all_even = [&] {
    return std::all_of(trace.numerators.begin(), trace.numerators.end(),
                       [](Size size) { return exact_quotient(size, 2).has_value(); });
  };
  while (trace.denominator % 2 == 0 && all_even()) {
    for (Size& size : trace.numerators) size = floor_div(size, 2);
    trace.denominator /= 2;
  }
  return trace;
}

// Other fractions were rounded to float, which only a rounding to an integer cannot tell.
bool is_exact(const Trace& trace) {
  return std::has_single_bit(static_cast<uint64_t>(trace.denominator));
}

void use_common_denominator(std::span<Trace> traces) {
  int64_t common = 1;
  for (const Trace& trace : traces) {
    common = (Size(common / std::gcd(common, trace.denominator)) * trace.denominator).value();
  }
  for (Trace& trace : traces) {
    for (Size& size : trace.numerators) size *= common / trace.denominator;
    trace.denominator = common;
  }
}

Size truncating_div(Size a, Size b) {
  const Size sign = (1 - 2 * is_less(a, 0)) * (1 - 2 * is_less(b, 0));
  return sign * floor_div(max(a, -a), max(b, -b));
}

// Operands share the denominator `unit`.
std::optional<Size> apply_to_sizes(Op op, DType dtype, std::span<const Size> x, int64_t unit) {
  const bool logical = dtype == DType::kBool;
  const bool integral = !is_float(dtype);
  switch (op) {
    case Op::kNeg: return -x[0];
    case Op::kAbs: return max(x[0], -x[0]);
    case Op::kAdd: return cancel_remainders(x[0] + x[1]);
    case Op::kSub: return cancel_remainders(x[0] - x[1]);
    case Op::kMul: return x[0] * x[1];
    case Op::kMin: return min(x[0], x[1]);
    case Op::kMax: return max(x[0], x[1]);
    case Op::kFloor: return floor_div(x[0], unit) * unit;
    case Op::kCeil: return ceil_div(x[0], unit) * unit;
    case Op::kTrunc: return truncating_div(x[0], unit) * unit;
    case Op::kEqual: return is_equal(x[0], x[1]);
    case Op::kNotEqual: return 1 - is_equal(x[0], x[1]);
    case Op::kLess: return is_less(x[0], x[1]);
    case Op::kLessEqual: return is_less_equal(x[0], x[1]);
    case Op::kSelect: return select(floor_div(x[0], unit), x[1], x[2]);
    case Op::kCast:
      if (logical) return 1 - is_equal(x[0], 0);
      return integral ? truncating_div(x[0], unit) : x[0];
    default: break;
  }
  if (logical && op == Op::kNot) return 1 - x[0];
  if (logical && op == Op::kAnd) return x[0] * x[1];
  if (logical && op == Op::kOr) return max(x[0], x[1]);
  if (logical && op == Op::kXor) return 1 - is_equal(x[0], x[1]);
  if (integral && op == Op::kDiv) return truncating_div(x[0], x[1]);
  if (integral && op == Op::kRem && provably_less_equal(0, x[0]) && provably_less(0, x[1])) {
    return mod(x[0], x[1]);
  }
  return std::nullopt;
}

std::optional<Trace> divide_floats(Trace dividend, const Trace& divisor) {
  const std::vector<Size>& sizes = divisor.numerators;
  const bool uniform =
      std::adjacent_find(sizes.begin(), sizes.end(), std::not_equal_to()) == sizes.end();
  if (sizes.empty() || !uniform || sizes[0].constant().value_or(0) <= 0) return std::nullopt;
  dividend.denominator = sizes[0].value();
  return dividend;
}

std::optional<Trace> derive_elementwise(const Node& node, std::vector<Trace> operands) {
  const DType dtype = node.type().dtype;
  const bool rounds = node.op == Op::kFloor || node.op == Op::kCeil || node.op == Op::kTrunc ||
                      (node.op == Op::kCast && is_integer(dtype));
  if (!rounds && !std::all_of(operands.begin(), operands.end(), is_exact)) return std::nullopt;
  use_common_denominator(operands);
  if (node.op == Op::kDiv && is_float(dtype)) return divide_floats(operands[0], operands[1]);

  const int64_t unit = operands[0].denominator;
  Trace result{{}, !is_float(dtype) ? 1 : (node.op == Op::kMul ? unit * unit : unit)};
  for (size_t position = 0; position < operands[0].numerators.size(); ++position) {
    std::vector<Size> arguments;
    arguments.reserve(operands.size());
    for (const Trace& operand : operands) arguments.push_back(operand.numerators[position]);
    const auto element = apply_to_sizes(node.op, dtype, arguments, unit);
    if (!element) return std::nullopt;
    const bool wraps = dtype == DType::kI32 && element->is_constant();
    result.numerators.push_back(wraps ? Scalar::from_int(dtype, element->value()).as_int()
                                      : *element);
  }
  result = reduced(std::move(result));
  return result.denominator <= kFinestFraction ? std::optional(result) : std::nullopt;
}

std::optional<Trace> derive_reduction(const Node& node, const Trace& operand) {
  const DType dtype = node.type().dtype;
  if (node.type().element_count() != 1 || !is_integer(dtype) || operand.numerators.empty()) {
    return std::nullopt;
  }
  Size total = operand.numerators[0];
  for (const Size element : std::span(operand.numerators).subspan(1)) {
    total = *apply_to_sizes(node.get<attr::Combine>().combiner, dtype, {{total, element}}, 1);
  }
  return Trace{{total}};
}

}  // namespace

bool is_static(const Node& node) {
  const auto is_fixed = [](const Shape& shape) {
    return std::all_of(shape.begin(), shape.end(), [](Size size) { return size.is_constant(); });
  };
  for (const Type& type : node.types) {
    if (!is_fixed(type.shape)) return false;
  }
  for (const Value operand : node.operands) {
    if (!is_fixed(operand.shape())) return false;
  }
  for (const Size size : sizes_in(node.attributes)) {
    for (const Size symbol : size.symbols()) {
      if (!symbol.index_extent()) return false;
    }
  }
  return true;
}

std::optional<Trace> Traces::of(Value value) const {
  const Node& node = *value.node;
  if (node.kind() != OpKind::kLeaf) {
    const auto found = recorded_.find(value);
    return found == recorded_.end() ? std::nullopt : std::optional(found->second);
  }
  const auto count = traceable_count(value.type());
  if (!count || node.op == Op::kParameter) return std::nullopt;
  if (node.op == Op::kIndex) {
    Trace trace;
    for (int64_t position = 0; position < *count; ++position) {
      trace.numerators.push_back(
          apply_index_map(node.get<attr::IndexMap>().expression, value.shape(), position));
    }
    return trace;
  }
  const auto trace =
      trace_tensor(node.op == Op::kFill ? Tensor::filled(node.get<attr::Fill>().value, {*count})
                                        : node.get<attr::Constant>().tensor);
  return trace ? std::optional(reduced(*trace)) : std::nullopt;
}

// The evaluator moves element numbers about, and each number then stands for its expression.
std::optional<Trace> Traces::derive_movement(const Node& node) const {
  if (node.op == Op::kPad || !is_static(node)) return std::nullopt;
  const size_t moved = node.op == Op::kGather ? 1 : node.operands.size();
  std::vector<Trace> operands;
  for (const Value operand : node.operands) operands.push_back(*of(operand));
  use_common_denominator(std::span(operands).first(moved));

  Function scratch("trace");
  Node numbered{node.op, {}, {{DType::kI64, node.type().shape}}, node.attributes};
  std::vector<Size> elements;
  std::vector<Tensor> tensors;
  for (size_t which = 0; which < operands.size(); ++which) {
    const std::vector<Size>& sizes = operands[which].numerators;
    std::optional<std::vector<int64_t>> numbers = constant_sizes(sizes);
    if (which < moved) {
      numbers.emplace(sizes.size());
      std::iota(numbers->begin(), numbers->end(), elements.size());
      elements.insert(elements.end(), sizes.begin(), sizes.end());
    }
    if (!numbers) return std::nullopt;
    const Shape& shape = node.operands[which].shape();
    tensors.push_back(Tensor::from_vector(DType::kI64, *constant_sizes(shape), *numbers));
    numbered.operands.push_back(
        scratch.append({Op::kParameter, {}, {{DType::kI64, shape}}, attr::Parameter{}}).value());
  }
  SizeBindings none;
  const Tensor picked = evaluate(numbered, tensors, none)[0];
  Trace result{{}, operands[0].denominator};
  for (int64_t position = 0; position < picked.element_count(); ++position) {
    result.numerators.push_back(elements[picked.at(position).as_int()]);
  }
  return result;
}

std::optional<Trace> Traces::derive(const Node& node) const {
  if (node.operands.empty() || !traceable_count(node.type())) return std::nullopt;
  try {
    std::vector<Trace> operands;
    for (const Value operand : node.operands) {
      auto trace = of(operand);
      if (!trace) return std::nullopt;
      operands.push_back(std::move(*trace));
    }
    switch (node.kind()) {
      case OpKind::kElementwise: return derive_elementwise(node, std::move(operands));
      case OpKind::kMovement: return derive_movement(node);
      case OpKind::kReduction: return derive_reduction(node, operands[0]);
      default: return std::nullopt;
    }
  } catch (const InputError&) {
    return std::nullopt;  // an overflow or a bad index: the node itself then decides what happens
  }
}

}  // namespace graphc
