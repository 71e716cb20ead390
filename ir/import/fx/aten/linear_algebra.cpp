// Inverses, linear systems and determinants.
#include <limits>

#include "core/support/error.h"
#include "ir/import/fx/complex/parts.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/elimination.h"
#include "ir/ops/linear.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::fx {
namespace {

constexpr std::string_view kSingular = "the matrix is singular";

struct Solved {
  Object solution;
  Value info;  // as LAPACK's: the first pivot that is 0, counted from 1, or else 0
};

Value first_zero_pivot(Builder& b, Value pivots) {
  const Size n = pivots.size(-1);
  const Value places = b.select(b.equal(pivots, 0), b.add(b.iota({n}, 0), 1), n + 1);
  const Value first = b.reduce(Op::kMin, places, {-1});
  return b.cast(b.select(b.less(n, first), 0, first), DType::kI32);
}

Parts transposed(Builder& b, const Parts& z) {
  return each_part(z, [&](Value x) { return ops::transpose_matrices(b, x); });
}

// A complex system is a real one of twice the size, in which each number is a 2 x 2 block.
Solved solve_system(Call& c, const Parts& matrices, const Parts& sides, const auto& finish) {
  Builder& b = c.b;
  const DType dtype = matrices.real.dtype();
  const auto result = [&](Value x) { return finish(b.cast(x, dtype)); };
  if (!matrices.imaginary && !sides.imaginary) {
    const ops::Eliminated steps = ops::eliminate(b, matrices.real, sides.real);
    return {result(steps.solution), first_zero_pivot(b, steps.pivots)};
  }
  const auto interleaved = [&](Value even, Value odd, int axis) {
    return ops::flatten(b, ops::stack(b, {even, odd}, axis), axis - 1, axis);
  };
  const Parts a = completed(b, matrices);
  const Parts y = completed(b, sides);
  const Value blocks = interleaved(interleaved(a.real, b.unary(Op::kNeg, a.imaginary), -1),
                                   interleaved(a.imaginary, a.real, -1), -2);
  const ops::Eliminated steps = ops::eliminate(b, blocks, interleaved(y.real, y.imaginary, -2));
  const auto part = [&](int i) {
    return result(b.narrow(steps.solution, -2, i, a.real.size(-1), 2));
  };
  return {joined(c, {part(0), part(1)}), b.div(b.add(first_zero_pivot(b, steps.pivots), 1), 2)};
}

Solved invert(Call& c) {
  const Parts matrices = parts_of(c, c.arguments.front());
  const Size n = matrices.real.size(-1);
  const Value identity = ops::eye(c.b, n, n, 0, matrices.real.dtype());
  return solve_system(c, matrices, {identity}, [](Value x) { return x; });
}

Solved solve(Call& c) {
  Builder& b = c.b;
  Parts matrices = parts_of(c, c["A"]);
  Parts sides = parts_of(c, c["B"]);
  const Shape rows(matrices.real.shape().begin(),
                   matrices.real.shape().begin() + normalize_axis(-1, matrices.real.rank()));
  const bool are_vectors = sides.real.rank() == 1 || sides.real.shape() == rows;
  const bool left = c.flag("left");
  if (are_vectors && !left) throw InputError("left=False takes no vectors; give B one more axis");
  if (are_vectors) sides = each_part(sides, [&](Value x) { return b.unsqueeze(x, -1); });
  if (!left) {
    matrices = transposed(b, matrices);
    sides = transposed(b, sides);
  }
  return solve_system(c, matrices, sides, [&](Value x) {
    return are_vectors ? b.squeeze(x, -1) : left ? x : ops::transpose_matrices(b, x);
  });
}

// The plain operators always check, and those that return `info` if they are asked to.
Solved checked(Call& c, Solved solved) {
  if (!c.has("check_errors") || c.flag("check_errors")) {
    c.require_all(c.b.equal(solved.info, 0), kSingular);
  }
  return solved;
}

// Eliminating a lower triangle in its own order is forward substitution.
Object solve_triangle(Call& c) {
  Builder& b = c.b;
  const bool left = c.flag("left");
  const bool is_reversed = c.flag("upper") == left;
  const auto oriented = [&](Value x, const std::vector<int>& axes) {
    if (!left) x = ops::transpose_matrices(b, x);
    return is_reversed ? ops::flip(b, x, axes) : x;
  };
  const bool has_ones = c.flag("unitriangular");
  Value lower = ops::triangle(b, oriented(c.self(), {-2, -1}), false, has_ones ? -1 : 0);
  if (has_ones) lower = b.add(lower, ops::eye(b, lower.size(-2), lower.size(-1), 0, lower.dtype()));
  Value x = ops::eliminate(b, lower, oriented(c.tensor("B"), {-2}), false).solution;
  if (is_reversed) x = ops::flip(b, x, {-2});
  return b.cast(left ? x : ops::transpose_matrices(b, x), lower.dtype());
}

// The sign, and the logarithm of the magnitude.
std::pair<Value, Value> signed_logarithm(Call& c) {
  Builder& b = c.b;
  const ops::Eliminated steps = ops::eliminate(b, c.self(), {});
  const Value sign = b.mul(steps.sign, b.reduce(Op::kMul, ops::sign(b, steps.pivots), {-1}));
  const Value logarithms = b.unary(Op::kLog, b.unary(Op::kAbs, steps.pivots));
  return {b.cast(b.select(ops::is_nan(b, sign), 0, sign), c.self().dtype()),
          b.cast(b.reduce(Op::kAdd, logarithms, {-1}), c.self().dtype())};
}

void add_determinants(OperatorTable& t) {
  const auto determinant = [](Call& c) { return ops::determinant(c.b, c.self()); };
  t.add("linalg_det", "A", kPlain, determinant);
  t.add("det", "self", kPlain, determinant);
  t.add("_linalg_det", "A", kPlain, [](Call& c) {
    return List{ops::determinant(c.b, c.self()), only_for_training(), only_for_training()};
  });
  const auto with_sign = [](Call& c) {
    const auto [sign, logarithm] = signed_logarithm(c);
    return List{sign, logarithm};
  };
  t.add("linalg_slogdet", "A", kPlain, with_sign);
  t.add("slogdet", "self", kPlain, with_sign);
  t.add("_linalg_slogdet", "A", kPlain, [](Call& c) {
    const auto [sign, logarithm] = signed_logarithm(c);
    return List{sign, logarithm, only_for_training(), only_for_training()};
  });
  t.add("logdet", "self", kPlain, [](Call& c) {
    const auto [sign, logarithm] = signed_logarithm(c);
    return c.b.select(c.b.less(sign, 0), std::numeric_limits<double>::quiet_NaN(), logarithm);
  });
}

}  // namespace

void add_linear_algebra(OperatorTable& t) {
  add_determinants(t);
  const auto inverse = [](Call& c) { return checked(c, invert(c)).solution; };
  t.add("linalg_inv", "A", kComplex, inverse);
  t.add("inverse", "self", kComplex, inverse);
  t.add("linalg_inv_ex", "A, check_errors=False", kComplex, [](Call& c) {
    const Solved solved = checked(c, invert(c));
    return List{solved.solution, solved.info};
  });
  t.add("linalg_solve", "A, B, left=True", kComplex,
        [](Call& c) { return checked(c, solve(c)).solution; });
  constexpr std::string_view kSystem = "A, B, left=True, check_errors=False";
  t.add("linalg_solve_ex", kSystem, kComplex, [](Call& c) {
    const Solved solved = checked(c, solve(c));
    return List{solved.solution, solved.info};
  });
  t.add("_linalg_solve_ex", kSystem, kComplex, [](Call& c) {
    const Solved solved = checked(c, solve(c));
    return List{solved.solution, only_for_training(), only_for_training(), solved.info};
  });
  t.add("_linalg_check_errors", "info, api_name, is_matrix", kPlain, [](Call& c) {
    c.require_all(c.b.equal(c.self(), 0), kSingular);
    return Object();
  });
  t.add("linalg_solve_triangular", "self, B, upper, left=True, unitriangular=False", kPlain,
        solve_triangle);
}

}  // namespace graphc::fx
