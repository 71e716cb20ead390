// Operators that make a tensor from sizes and numbers. "Empty" tensors hold zeros.
#include "core/support/error.h"
#include "ir/import/fx/numbers.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::fx {
namespace {

Value filled(Call& c, const Object& value) {
  const Type type = c.requested_type(c.has("fill_value") ? c.value(value).dtype() : DType::kF32);
  const Value element = value.is_number() ? number_as_tensor(c.b, value, type.dtype)
                                          : c.b.cast(c.value(value), type.dtype);
  return c.b.broadcast_to(element, type.shape);
}

Object zeros(Call& c) {
  return filled(c, Size(0));
}

Object ones(Call& c) {
  return filled(c, Size(1));
}

Object full(Call& c) {
  return filled(c, c["fill_value"]);
}

Object empty_strided(Call& c) {
  return c.memory.create(filled(c, Size(0)), c.sizes("stride", c.sizes("size").size()));
}

Value progression(Builder& b, Size count, const Object& start, const Object& step, DType dtype) {
  if (start.integer() && step.integer()) {
    const auto element = [&](const Shape& at) {
      return *start.integer() + at[0] * *step.integer();
    };
    return b.index_tensor({count}, element, dtype);
  }
  const Value steps =
      b.mul(b.iota({count}, 0, DType::kF64), number_as_tensor(b, step, DType::kF64));
  return b.cast(b.add(number_as_tensor(b, start, DType::kF64), steps), dtype);
}

Object arange(Call& c) {
  const auto number = [&](Call::Key key, Size otherwise) -> Object {
    if (!c.has(key)) return otherwise;
    return c.is_tensor(key) ? tensor_as_number(c.b, c.tensor(key)) : c[key];
  };
  const Object start = number("start", 0);
  const Object end = number("end", 0);
  const Object step = number("step", 1);
  if (step.constant() == 0.0) throw InputError("the step must not be 0");
  const auto apply = [&](std::string_view function, const List& operands) {
    return apply_number_function(c.b, function, operands, /*may_read_back=*/true);
  };
  const bool is_whole = start.integer() && end.integer() && step.integer();
  const Object span = apply("sub", {end, start});
  const Object count =
      is_whole ? apply("ceildiv", {span, step}) : apply("ceil", {apply("truediv", {span, step})});
  const DType dtype = c.dtype_or(is_whole ? DType::kI64 : DType::kF32);
  const Size length = max(*count.integer(), 0);
  if (is_float(dtype)) return progression(c.b, length, start, step, dtype);
  return progression(c.b, length, apply("trunc", {start}), apply("trunc", {step}), dtype);
}

// In f64, between ends of the type `ends`. The second half counts down, so that both are exact.
Value evenly_spaced(Call& c, DType ends) {
  Builder& b = c.b;
  const Size steps = c.size("steps");
  b.require(is_less_equal(0, steps), "the number of steps must not be negative");
  const Value start = b.cast(c.operand("start", ends), DType::kF64);
  const Value end = b.cast(c.operand("end", ends), DType::kF64);
  const Value step = b.div(b.sub(end, start), max(steps - 1, 1));
  const Value at = b.iota({steps}, 0, DType::kF64);
  return b.select(b.less(at, max(floor_div(steps, 2), 1)), b.add(start, b.mul(at, step)),
                  b.sub(end, b.mul(b.sub(steps - 1, at), step)));
}

// The rows, and then the columns, of a triangle's elements.
Value triangle_indices(Call& c, bool upper) {
  const int64_t offset = c.integer("offset");
  const int64_t width = c.integer("col");
  constexpr Range kSides = {0, 4096};
  if (!kSides.contains(width) || !kSides.contains(c.integer("row"))) {
    throw InputError("graphc lists triangles of up to {} rows and columns", kSides.max);
  }
  std::vector<int64_t> rows;
  std::vector<int64_t> columns;
  for (int64_t row = 0; row < c.integer("row"); ++row) {
    for (int64_t column = 0; column < width; ++column) {
      if (upper ? column - row < offset : column - row > offset) continue;
      rows.push_back(row);
      columns.push_back(column);
    }
  }
  rows.insert(rows.end(), columns.begin(), columns.end());
  const Tensor both = Tensor::from_vector(DType::kI64, {2, std::ssize(columns)}, rows);
  return c.b.cast(c.b.constant(both), c.dtype_or(DType::kI64));
}

}  // namespace

void add_factories(OperatorTable& t) {
  t.add("zeros", "size, dtype=None", kPlain, zeros);
  t.add("empty.memory_format", "size, dtype=None, memory_format=None", kPlain, zeros);
  t.add("empty_permuted", "size, physical_layout, dtype=None", kPlain, zeros);
  t.add("empty_strided", "size, stride, dtype=None", kPlain, empty_strided);
  t.add("new_empty_strided", "self, size, stride, dtype=None", kPlain, empty_strided);
  t.add("ones", "size, dtype=None", kPlain, ones);
  t.add("full", "size, fill_value, dtype=None", kPlain, full);
  t.add("new_zeros new_empty", "self, size, dtype=None", kPlain, zeros);
  t.add("new_ones", "self, size, dtype=None", kPlain, ones);
  t.add("new_full", "self, size, fill_value, dtype=None", kPlain, full);
  t.add("zeros_like empty_like", "self, dtype=None, memory_format=None", kKeepsLayout, zeros);
  t.add("zero", "self", kKeepsLayout, zeros);
  t.add("ones_like", "self, dtype=None, memory_format=None", kKeepsLayout, ones);
  t.add("full_like", "self, fill_value, dtype=None, memory_format=None", kKeepsLayout, full);
  t.add("scalar_tensor", "s, dtype=None", kPlain,
        [](Call& c) { return c.operand("s", c.dtype_or(DType::kF32)); });

  t.add("arange", "end, dtype=None", kPlain, arange);
  t.add("arange.start", "start, end, dtype=None", kPlain, arange);
  t.add("arange.start_step", "start, end, step=1, dtype=None", kPlain, arange);
  t.add("prims::iota", "length, start, step, dtype", kPlain, [](Call& c) {
    c.b.require(is_less_equal(0, c.size("length")), "the length must not be negative");
    return progression(c.b, c.size("length"), c["start"], c["step"], c.dtype_or(DType::kI64));
  });
  t.add("linspace.default|Tensor_Tensor|Tensor_Scalar|Scalar_Tensor",
        "start, end, steps, dtype=None", kPlain, [](Call& c) {
          const DType dtype = c.dtype_or(DType::kF32);
          return c.b.cast(evenly_spaced(c, dtype), dtype);
        });
  t.add("logspace", "start, end, steps, base=10.0, dtype=None", kPlain, [](Call& c) {
    return c.b.cast(c.b.binary(Op::kPow, c.number("base"), evenly_spaced(c, DType::kF64)),
                    c.dtype_or(DType::kF32));
  });

  const auto eye = [](Call& c) {
    const Size rows = c.size("n");
    return ops::eye(c.b, rows, c.size_or("m", rows), 0, c.dtype_or(DType::kF32));
  };
  t.add("eye", "n, dtype=None", kPlain, eye);
  t.add("eye.m", "n, m, dtype=None", kPlain, eye);
  t.add("tril_indices", "row, col, offset=0, dtype=None", kPlain,
        [](Call& c) { return triangle_indices(c, false); });
  t.add("triu_indices", "row, col, offset=0, dtype=None", kPlain,
        [](Call& c) { return triangle_indices(c, true); });
}

}  // namespace graphc::fx
