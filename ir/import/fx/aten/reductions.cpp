// Reductions and scans.
#include "ir/ops/reductions.h"

#include <cmath>

#include "core/support/error.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::fx {
namespace {

using Axes = std::vector<int>;

// No axes mean all of them.
Axes reduced_axes(Call& c) {
  const int rank = c.self().rank();
  const Axes axes = c.axes(c.either("dim", "dims"), rank);
  return axes.empty() || rank == 0 ? ops::axes_from(0, rank) : axes;
}

// Integers and bools add up as i64.
Value accumulated(Call& c) {
  const DType own = c.self().dtype();
  return c.b.cast(c.self(), c.dtype_or(is_float(own) ? own : DType::kI64));
}

Value reduce(Builder& b, Op combiner, Value x, const Axes& axes, bool keep_axes) {
  if (x.dtype() != DType::kBool) return b.reduce(combiner, x, axes, keep_axes);
  const bool needs_all = combiner == Op::kMin || combiner == Op::kMul;
  return (needs_all ? ops::all : ops::any)(b, x, axes, keep_axes);
}

template <Op kOp>
Object total(Call& c) {
  return reduce(c.b, kOp, accumulated(c), reduced_axes(c), c.flag("keepdim"));
}

template <Op kOp>
Object extreme(Call& c) {
  return reduce(c.b, kOp, c.self(), reduced_axes(c), c.flag("keepdim"));
}

template <Op kOp>
Object extreme_position(Call& c) {
  const Value x = c.self();
  if (c.has("dim") && x.rank() > 0) {
    return ops::arg_extreme(c.b, kOp, x, c.axis("dim", x.rank()), c.flag("keepdim"));
  }
  const Value position = ops::arg_extreme(c.b, kOp, ops::flatten(c.b, x, 0, -1), 0, false);
  return c.b.reshape(position, Shape(c.flag("keepdim") ? x.rank() : 0, 1));
}

template <Op kOp>
Object extreme_and_position(Call& c) {
  return List{extreme<kOp>(c), extreme_position<kOp>(c)};
}

// Here an empty list of axes reduces nothing.
template <Op kOp>
Object truth(Call& c) {
  const Axes axes = c.has("dim") && c.sizes("dim").empty() ? Axes() : reduced_axes(c);
  const Value result = reduce(c.b, kOp, c.operand("self", DType::kBool), axes, c.flag("keepdim"));
  return c.self().dtype() == DType::kU8 ? c.b.cast(result, DType::kU8) : result;
}

Value mean(Call& c) {
  return ops::mean(c.b, accumulated(c), reduced_axes(c), c.flag("keepdim"));
}

Value variance_of(Call& c, Value x) {
  const double correction = c.number_or(c.either("unbiased", "correction"), 1);
  return ops::variance(c.b, x, reduced_axes(c), c.flag("keepdim"), correction);
}

Value variance(Call& c) {
  return variance_of(c, c.self());
}

Value deviation(Call& c) {
  const Value squared = variance_of(c, ops::widen(c.b, c.self()));
  return c.b.cast(c.b.unary(Op::kSqrt, squared), c.self().dtype());
}

Value sum_without_nan(Call& c, Value x) {
  return c.b.reduce(Op::kAdd, c.b.select(ops::is_nan(c.b, x), 0, x), reduced_axes(c),
                    c.flag("keepdim"));
}

Object mean_without_nan(Call& c) {
  const Value x = accumulated(c);
  const Value sum = sum_without_nan(c, ops::widen(c.b, x));
  const Value present = c.b.cast(c.b.equal(c.self(), c.self()), DType::kI64);
  const Value count = c.b.reduce(Op::kAdd, present, reduced_axes(c), c.flag("keepdim"));
  return c.b.cast(c.b.div(sum, c.b.cast(count, sum.dtype())), x.dtype());
}

Object vector_norm(Call& c) {
  const Call::Key key = c.either("p", "ord");
  if (c[key].is<std::string>() && c.text(key) != "fro") {
    throw InputError("graphc has no '{}' norm", c.text(key));
  }
  const double order = c[key].is<std::string>() ? 2 : c.number_or(key, 2);
  return ops::norm(c.b, accumulated(c), order, reduced_axes(c), c.flag("keepdim"));
}

// Over two axes, a number names an operator norm.
Object linalg_norm(Call& c) {
  Axes axes = reduced_axes(c);
  if (axes.size() != 2 || !c["ord"].is_number()) return vector_norm(c);
  const double order = c.number("ord");
  if (std::abs(order) != 1 && !std::isinf(order)) throw InputError("graphc has no singular values");
  if (std::isinf(order)) std::swap(axes[0], axes[1]);
  const Value sums = ops::norm(c.b, accumulated(c), 1, {axes[0]}, true);
  return c.b.reduce(order > 0 ? Op::kMax : Op::kMin, sums, axes, c.flag("keepdim"));
}

template <Op kOp>
Object running(Call& c) {
  const Value x = accumulated(c);
  return x.rank() == 0 ? x : c.b.scan(kOp, x, c.axis("dim", x.rank()));
}

template <Op kOp>
Object running_extreme(Call& c) {
  Builder& b = c.b;
  const Value x = c.self();
  const int axis = c.axis("dim", x.rank());
  const Value best = b.scan(kOp, x, axis);
  const Value is_best = b.binary(Op::kOr, b.equal(x, best), ops::is_nan(b, x));
  return List{best, b.scan(Op::kMax, b.select(is_best, b.iota(x.shape(), axis), 0), axis)};
}

void add_statistics(OperatorTable& t) {
  constexpr std::string_view kSignatures[][2] = {
      {"default", "self, unbiased=True"},
      {"dim", "self, dim, unbiased=True, keepdim=False"},
      {"correction", "self, dim=None, correction=None, keepdim=False"},
  };
  for (const auto& signature : kSignatures) {
    const std::string overload(signature[0]);
    t.add("var." + overload, signature[1], kPlain, [](Call& c) { return variance(c); });
    t.add("std." + overload, signature[1], kPlain, [](Call& c) { return deviation(c); });
    t.add("var_mean." + overload, signature[1], kPlain, [](Call& c) {
      return List{variance(c), mean(c)};
    });
    t.add("std_mean." + overload, signature[1], kPlain, [](Call& c) {
      return List{deviation(c), mean(c)};
    });
  }
  t.add("prims::var", "inp, dims, correction=1", kPlain, [](Call& c) { return variance(c); });
  t.add("mean", "self, dtype=None", kPlain, [](Call& c) { return mean(c); });
  t.add("mean.dim", "self, dim, keepdim=False, dtype=None", kPlain,
        [](Call& c) { return mean(c); });
  t.add("nanmean", "self, dim=None, keepdim=False, dtype=None", kPlain, mean_without_nan);

  t.add("linalg_vector_norm", "self, ord=2, dim=None, keepdim=False, dtype=None", kPlain,
        vector_norm);
  t.add("linalg_norm.default|ord_str", "self, ord=None, dim=None, keepdim=False, dtype=None",
        kPlain, linalg_norm);
  t.add("linalg_matrix_norm.default|str_ord",
        "self, ord='fro', dim=[-2, -1], keepdim=False, dtype=None", kPlain, linalg_norm);
  t.add("norm.Scalar|ScalarOpt_dtype", "self, p=2, dtype=None", kPlain, vector_norm);
  t.add("norm.ScalarOpt_dim|ScalarOpt_dim_dtype", "self, p, dim, keepdim=False, dtype=None", kPlain,
        vector_norm);
  t.add("frobenius_norm.dim", "self, dim, keepdim=False", kPlain, vector_norm);
  t.add("logsumexp special_logsumexp", "self, dim, keepdim=False", kPlain, [](Call& c) {
    const Value x = c.operand("self", float_type_for(c.self().dtype()));
    return ops::log_sum_exp(c.b, x, reduced_axes(c), c.flag("keepdim"));
  });
}

}  // namespace

void add_reductions(OperatorTable& t) {
  using enum Op;
  add_statistics(t);
  t.add("sum", "self, dtype=None", kPlain, total<kAdd>);
  t.add("sum.dim_IntList", "self, dim, keepdim=False, dtype=None", kPlain, total<kAdd>);
  t.add("prims::sum", "inp, dims", kPlain, total<kAdd>);
  t.add("nansum", "self, dim=None, keepdim=False, dtype=None", kPlain,
        [](Call& c) { return sum_without_nan(c, accumulated(c)); });
  t.add("prod", "self, dtype=None", kPlain, total<kMul>);
  t.add("prod.dim_int", "self, dim, keepdim=False, dtype=None", kPlain, total<kMul>);
  t.add("count_nonzero.default|dim_IntList", "self, dim=None", kPlain, [](Call& c) {
    return c.b.reduce(kAdd, c.b.cast(c.operand("self", DType::kBool), DType::kI64),
                      reduced_axes(c));
  });
  t.add("trace", "self", kPlain, [](Call& c) {
    const Value x = accumulated(c);
    ops::expect_rank(x, 2, "the input");
    const auto diagonal = [](const Shape& at) { return Shape{at[0], at[0]}; };
    return c.b.reduce(kAdd, c.b.view(x, {min(x.size(0), x.size(1))}, diagonal), {0});
  });

  t.add("max", "self", kPlain, extreme<kMax>);
  t.add("min", "self", kPlain, extreme<kMin>);
  t.add("amax", "self, dim=[], keepdim=False", kPlain, extreme<kMax>);
  t.add("amin", "self, dim=[], keepdim=False", kPlain, extreme<kMin>);
  t.add("aminmax", "self, dim=None, keepdim=False", kPlain, [](Call& c) {
    return List{extreme<kMin>(c), extreme<kMax>(c)};
  });
  t.add("argmax", "self, dim=None, keepdim=False", kPlain, extreme_position<kMax>);
  t.add("argmin", "self, dim=None, keepdim=False", kPlain, extreme_position<kMin>);
  t.add("max.dim", "self, dim, keepdim=False", kPlain, extreme_and_position<kMax>);
  t.add("min.dim", "self, dim, keepdim=False", kPlain, extreme_and_position<kMin>);
  t.add("any.default|dim|dims", "self, dim=None, keepdim=False", kPlain, truth<kMax>);
  t.add("all.default|dim|dims", "self, dim=None, keepdim=False", kPlain, truth<kMin>);

  t.add("cumsum", "self, dim, dtype=None", kPlain, running<kAdd>);
  t.add("cumprod", "self, dim, dtype=None", kPlain, running<kMul>);
  t.add("cummax", "self, dim", kPlain, running_extreme<kMax>);
  t.add("cummin", "self, dim", kPlain, running_extreme<kMin>);
}

}  // namespace graphc::fx
