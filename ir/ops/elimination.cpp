#include "ir/ops/elimination.h"

#include "core/support/error.h"
#include "ir/ops/indexing.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::ops {
namespace {

Shape batch_of(Value x) {
  if (x.rank() < 2) throw InputError("{} holds no matrices", x.type().to_string());
  return {x.shape().begin(), x.shape().end() - 2};
}

// Rows are never moved. The state is the systems, [count, n, n + k], and the turn in which each of
// their rows gave the pivot, [count, n], which is n until it has.
std::vector<Value> clear_column(Builder& b, Value systems, Value turns, Size turn,
                                bool chooses_rows) {
  const Value column = b.squeeze(b.narrow(systems, 2, turn, 1), 2);
  const Value magnitudes = b.select(b.less(turns, turn), -1, b.unary(Op::kAbs, column));
  const Value best = chooses_rows ? arg_extreme(b, Op::kMax, magnitudes, 1, true)
                                  : b.broadcast_to(b.size_scalar(turn), {systems.size(0), 1});
  const Value is_best = b.equal(b.iota(column.shape(), 1), best);
  const Value pivot = b.reduce(Op::kAdd, b.select(is_best, column, 0), {1}, true);
  const Value pivots = b.broadcast_to(pivot, column.shape());
  const Value ratios = b.div(column, b.select(b.equal(pivots, 0), 1, pivots));

  const Value place = b.unsqueeze(best, 2);
  const Value pivot_row =
      b.gather(systems, {place}, {0, attr::Indexing::kIndexed, 2}, systems.shape());
  const Value cleared = b.sub(systems, b.mul(b.unsqueeze(ratios, 2), pivot_row));
  // The columns so far keep their pivots.
  const Value changes = b.binary(Op::kAnd, b.not_equal(b.iota(systems.shape(), 1), place),
                                 b.less(turn, b.iota(systems.shape(), 2)));
  return {b.select(changes, cleared, systems), b.select(is_best, turn, turns)};
}

// These two take permutations[count, n].
Value inverse_of(Builder& b, Value permutations) {
  const Shape pairs = {permutations.size(1), permutations.size(1)};
  const Value is_it = b.equal(b.unsqueeze(permutations, 1), b.iota(pairs, 0));
  return b.reduce(Op::kAdd, b.select(is_it, b.iota(pairs, 1), 0), {2});
}

Value sign_of(Builder& b, Value permutations, DType dtype) {
  const Shape pairs = {permutations.size(1), permutations.size(1)};
  const Value falls = b.less(b.unsqueeze(permutations, 1), b.unsqueeze(permutations, 2));
  const Value is_inversion = b.binary(Op::kAnd, falls, b.less(b.iota(pairs, 0), b.iota(pairs, 1)));
  return b.reduce(Op::kMul, b.select(is_inversion, b.fill(dtype, -1), 1), {1, 2});
}

}  // namespace

Eliminated eliminate(Builder& b, Value matrices, Value sides, bool chooses_rows) {
  if (!is_float(matrices.dtype())) {
    throw InputError("it takes floats, not {}", to_string(matrices.dtype()));
  }
  const Shape own = batch_of(matrices);
  const Size n = b.unify(matrices.size(-1), matrices.size(-2), "the two sides of a matrix");
  matrices = b.reshape(widen(b, matrices), joined(own, {n, n}));
  const DType dtype = matrices.dtype();
  sides = sides ? b.cast(sides, dtype) : b.fill(dtype, 0, {n, 0});
  const Shape batch = b.broadcast_shape(own, batch_of(sides));
  b.unify(n, sides.size(-2), "the rows of the matrix and of the right-hand side");
  const Size width = sides.size(-1);
  sides = b.broadcast_to(sides, joined(batch, {sides.size(-2), width}));
  if (n == 0) return {sides, b.fill(dtype, 0, joined(batch, {0})), b.fill(dtype, 1, batch)};

  // One matrix for a batch of sides is eliminated once, with all of them beside it.
  const bool is_shared = product(own) == 1;
  const Size count = is_shared ? 1 : product(batch);
  const Size columns = is_shared ? product(batch) * width : width;
  if (!is_shared) matrices = b.broadcast_to(matrices, joined(batch, {n, n}));
  if (is_shared) sides = b.move_axis(sides, -2, 0);
  const Value systems =
      b.concat({b.reshape(matrices, {count, n, n}), b.reshape(sides, {count, n, columns})}, 2);
  const Value never = b.broadcast_to(b.size_scalar(n), {count, n});
  const std::vector<Value> last =
      b.for_loop(n, {systems, never}, [&](Size turn, const auto& state) {
        return clear_column(b, state[0], state[1], turn, chooses_rows);
      });
  const Value rows = b.unsqueeze(inverse_of(b, last[1]), 2);
  const Value ordered = gather_elements(b, last[0], b.broadcast_to(rows, systems.shape()), 1);
  const Value pivots = b.view(ordered, {count, n, 1}, [](const Shape& at) {
    return Shape{at[0], at[1], at[1]};
  });

  Value solution = b.div(b.narrow(ordered, 2, n, columns), pivots);
  solution = is_shared
                 ? b.move_axis(b.reshape(solution, joined(joined({n}, batch), {width})), 0, -2)
                 : b.reshape(solution, joined(batch, {n, width}));
  const Shape& eliminated = is_shared ? own : batch;
  return {solution, b.reshape(pivots, joined(eliminated, {n})),
          b.reshape(sign_of(b, last[1], dtype), eliminated)};
}

Value determinant(Builder& b, Value matrices) {
  const Eliminated steps = eliminate(b, matrices, {});
  return b.cast(b.mul(steps.sign, b.reduce(Op::kMul, steps.pivots, {-1})), matrices.dtype());
}

}  // namespace graphc::ops
