// Matrix products and their relatives.
#include <algorithm>
#include <cmath>

#include "core/support/error.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/experts.h"
#include "ir/ops/linear.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::fx {
namespace {

Value second(Call& c) {
  return c.value(c.arguments.at(1));
}

Object matmul(Call& c) {
  return c.b.matmul(c.self(), second(c));
}

// beta * self + alpha * (left @ right)
Value add_product(Call& c, Value left, Value right) {
  if (!c["alpha"].constant() || !c["beta"].constant()) {
    const DType wide = ops::widened(left.dtype());
    const Value beta = c.operand("beta", wide);
    const Value term = c.b.select(c.b.equal(beta, 0), 0, c.b.mul(c.operand("self", wide), beta));
    const Value product = c.b.mul(c.b.matmul(left, right, wide), c.operand("alpha", wide));
    return c.b.cast(c.b.add(product, term), left.dtype());
  }
  const auto factor = [&](Call::Key key) {
    return is_float(left.dtype()) ? c.number(key) : std::trunc(c.number(key));
  };
  return ops::gemm(c.b, left, right, c.self(), factor("alpha"), factor("beta"));
}

// Moves `axes` to the end, or to the front, and makes a matrix. The other sizes go to `rest`.
Value as_matrix(Builder& b, Value x, const std::vector<int>& axes, bool to_front, Shape& rest) {
  std::vector<int> order;
  Size kept = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) > 0) continue;
    order.push_back(axis);
    kept *= rest.emplace_back(x.size(axis));
  }
  order.insert(to_front ? order.begin() : order.end(), axes.begin(), axes.end());
  const Size summed = ops::reduced_count(x, axes);
  return b.reshape(b.transpose(x, order), to_front ? Shape{summed, kept} : Shape{kept, summed});
}

Value contract(Builder& b, Value x, const std::vector<int>& x_axes, Value y,
               const std::vector<int>& y_axes) {
  Shape shape;
  const Value left = as_matrix(b, x, x_axes, false, shape);
  const Value right = as_matrix(b, y, y_axes, true, shape);
  return b.reshape(b.matmul(left, right), shape);
}

Object outer(Call& c) {
  const DType dtype = c.common_type({"self", "vec2"});
  return c.b.binary(dtype == DType::kBool ? Op::kAnd : Op::kMul,
                    c.b.unsqueeze(c.operand("self", dtype), 1), c.operand("vec2", dtype));
}

Object kronecker(Call& c) {
  const DType dtype = c.common_type({"self", "other"});
  Value x = c.operand("self", dtype);
  Value y = c.operand("other", dtype);
  while (x.rank() < y.rank()) x = c.b.unsqueeze(x, 0);
  while (y.rank() < x.rank()) y = c.b.unsqueeze(y, 0);
  const Value tiled = ops::tile(c.b, y, x.shape());
  for (int axis = 0; axis < y.rank(); ++axis)
    x = ops::repeat_interleave(c.b, x, axis, y.size(axis));
  return c.b.mul(x, tiled);
}

// Without `dim`, the vectors lie along the first axis of size 3.
Object cross(Call& c) {
  const Shape& shape = c.self().shape();
  const int axis = normalize_axis(
      c.has("dim") ? c.integer("dim") : std::ranges::find(shape, Size(3)) - shape.begin(),
      c.self().rank());
  const auto turned = [&](Value x, int shift) { return ops::roll(c.b, x, axis, -shift); };
  return c.b.sub(c.b.mul(turned(c.self(), 1), turned(second(c), 2)),
                 c.b.mul(turned(c.self(), 2), turned(second(c), 1)));
}

Object bilinear(Call& c) {
  const Value result =
      ops::einsum(c.b, "...i,oij,...j->...o", {c.self(), c.tensor("weight"), second(c)});
  return c.has("bias") ? c.b.add(result, c.tensor("bias")) : result;
}

// The sum over `sumdim` of three tensors' product. Each lacks the axes in its `expand` list.
Object trilinear(Call& c) {
  const int rank = c.self().rank() + static_cast<int>(c.sizes("expand1").size());
  const auto letters_without = [&](Call::Key key) {
    const std::vector<int> missing = c.axes(key, rank);
    std::string letters;
    for (int axis = 0; axis < rank; ++axis) {
      if (std::ranges::count(missing, axis) == 0) letters += static_cast<char>('a' + axis);
    }
    return letters;
  };
  const std::string equation =
      fmt::format("{},{},{}->{}", letters_without("expand1"), letters_without("expand2"),
                  letters_without("expand3"), letters_without("sumdim"));
  return ops::einsum(c.b, equation, {c.self(), second(c), c.tensor("i3")});
}

Value difference_between(Call& c, Call::Key x, Call::Key y) {
  const DType dtype = float_type_for(c.common_type({x, y}));
  return c.b.sub(c.operand(x, dtype), c.operand(y, dtype));
}

Value distances(Call& c, Value x, Value y) {
  const Value gaps = c.b.sub(c.b.unsqueeze(x, -2), c.b.unsqueeze(y, -3));
  return ops::norm(c.b, gaps, c.number("p"), {-1}, false);
}

// Row i of the upper triangle starts at i * (2n - i - 1) / 2. The other pairs go to a spare place.
Object pairwise_distances(Call& c) {
  const Size n = c.self().size(0);
  const Size pairs = floor_div(n * (n - 1), 2);
  const Value places = c.b.index_tensor({n, n}, [&](const Shape& at) {
    const Size place = floor_div(at[0] * (2 * n - at[0] - 1), 2) + at[1] - at[0] - 1;
    return select(is_less(at[0], at[1]), place, pairs);
  });
  const Value all = distances(c, c.self(), c.self());
  const Value packed =
      c.b.scatter(c.b.fill(all.dtype(), 0, {pairs + 1}), all, {places}, {attr::Indexing::kIndexed});
  return c.b.narrow(packed, 0, 0, pairs);
}

Object cosine_similarity(Call& c) {
  const DType dtype = c.common_type({"x1", "x2"});
  const Shape shape = c.b.broadcast_shape(c.self().shape(), second(c).shape());
  const int axis = c.axis("dim", static_cast<int>(shape.size()));
  const auto unit = [&](Call::Key key) {
    const Value x = c.b.broadcast_to(c.operand(key, ops::widened(dtype)), shape);
    return c.b.div(x, c.b.max(ops::norm(c.b, x, 2, {axis}, true), c.number("eps")));
  };
  const Value first = unit("x1");
  return c.b.cast(c.b.reduce(Op::kAdd, c.b.mul(first, unit("x2")), {axis}), dtype);
}

// Each run of rows, which ends at its offset, meets its own matrix. Rows past the last give zeros.
Value multiply_runs(Builder& b, Value x, Value matrices, Value ends) {
  if (x.rank() != 2 || matrices.rank() != 3) {
    throw InputError("graphc groups only the rows of a matrix, against a stack of matrices");
  }
  const Size rows = x.size(0);
  const Size groups = matrices.size(0);
  const Value passed = b.less_equal(b.unsqueeze(b.cast(ends, DType::kI64), 1), b.iota({rows}, 0));
  const Value group = b.reduce(Op::kAdd, b.cast(passed, DType::kI64), {0});
  const Value products = ops::multiply_chosen(b, x, matrices, b.min(group, groups - 1));
  return b.select(b.unsqueeze(b.less(group, groups), 1), products, 0);
}

Object grouped_matmul(Call& c) {
  if (c.has("bias")) throw InputError("graphc has no bias for grouped products");
  const Value result = c.has("offs") ? multiply_runs(c.b, c.self(), second(c), c.tensor("offs"))
                                     : c.b.matmul(c.self(), second(c));
  return c.b.cast(result, c.dtype_or(result.dtype(), "out_dtype"));
}

}  // namespace

void add_products(OperatorTable& t) {
  t.add("matmul linalg_matmul vdot", "self, other", kMatrix, matmul);
  t.add("mm bmm", "self, mat2", kMatrix, matmul);
  t.add("mv", "self, vec", kMatrix, matmul);
  t.add("dot", "self, tensor", kMatrix, matmul);
  t.add("linear", "input, weight, bias=None", kMatrix,
        [](Call& c) { return ops::linear(c.b, c.self(), second(c), c.optional_tensor("bias")); });
  const auto add_matmul = [](Call& c) {
    return add_product(c, second(c), c.value(c.arguments.at(2)));
  };
  t.add("addmm", "self, mat1, mat2, beta=1, alpha=1", kMatrix, add_matmul);
  t.add("addmv", "self, mat, vec, beta=1, alpha=1", kMatrix, add_matmul);
  t.add("baddbmm", "self, batch1, batch2, beta=1, alpha=1", kMatrix, add_matmul);
  t.add("addbmm", "self, batch1, batch2, beta=1, alpha=1", kMatrix, [](Call& c) {
    const Value left = ops::flatten(c.b, c.b.move_axis(c.tensor("batch1"), 0, 1), 1, 2);
    return add_product(c, left, ops::flatten(c.b, c.tensor("batch2"), 0, 1));
  });
  t.add("addr", "self, vec1, vec2, beta=1, alpha=1", kMatrix, [](Call& c) {
    return add_product(c, c.b.unsqueeze(c.tensor("vec1"), 1), c.b.unsqueeze(c.tensor("vec2"), 0));
  });
  t.add("einsum", "equation, tensors, path=None", kMatrix, [](Call& c) {
    std::string equation = c.text("equation");
    std::erase(equation, ' ');
    return ops::einsum(c.b, equation, c.tensors("tensors"));
  });
  t.add("tensordot", "self, other, dims_self, dims_other", kMatrix, [](Call& c) {
    return contract(c.b, c.self(), c.axes("dims_self", c.self().rank()), second(c),
                    c.axes("dims_other", second(c).rank()));
  });
  t.add("inner", "self, other", kMatrix, [](Call& c) {
    if (c.self().rank() == 0 || second(c).rank() == 0) return c.b.mul(c.self(), second(c));
    return contract(c.b, c.self(), {c.self().rank() - 1}, second(c), {second(c).rank() - 1});
  });
  t.add("bilinear", "input1, input2, weight, bias=None", kMatrix, bilinear);
  t.add("_grouped_mm", "self, mat2, offs=None, bias=None, out_dtype=None", kMatrix, grouped_matmul);
  t.add("transformers::grouped_mm_fallback", "input, weight, offs", kMatrix, grouped_matmul);
  t.add("outer ger", "self, vec2", kPlain, outer);
  t.add("kron", "self, other", kPlain, kronecker);
  t.add("_trilinear", "i1, i2, i3, expand1, expand2, expand3, sumdim, unroll_dim=1", kMatrix,
        trilinear);
  t.add("cross", "self, other, dim=None", kPlain, cross);
  t.add("linalg_cross", "self, other, dim=-1", kPlain, cross);
  t.add("linalg_vecdot", "x, y, dim=-1", kMatrix, [](Call& c) {
    const Value terms = c.b.mul(ops::widen(c.b, c.self()), ops::widen(c.b, second(c)));
    return c.b.cast(c.b.reduce(Op::kAdd, terms, {c.axis("dim", terms.rank())}), c.self().dtype());
  });

  t.add("cdist _cdist_forward", "x1, x2, p=2.0, compute_mode=None", kPlain,
        [](Call& c) { return distances(c, c.self(), second(c)); });
  t.add("pdist _pdist_forward", "self, p=2.0", kPlain, pairwise_distances);
  t.add("pairwise_distance", "x1, x2, p=2.0, eps=1e-06, keepdim=False", kPlain, [](Call& c) {
    const Value gaps = c.b.add(difference_between(c, "x1", "x2"), c.number("eps"));
    return ops::norm(c.b, gaps, c.number("p"), {-1}, c.flag("keepdim"));
  });
  t.add("dist", "self, other, p=2", kPlain, [](Call& c) {
    const Value gaps = difference_between(c, "self", "other");
    return ops::norm(c.b, gaps, c.number("p"), ops::axes_from(0, gaps.rank()), false);
  });
  t.add("cosine_similarity", "x1, x2, dim=1, eps=1e-08", kPlain, cosine_similarity);
}

}  // namespace graphc::fx
