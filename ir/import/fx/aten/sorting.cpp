// Sorting, searching and counting.
#include "core/support/error.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/indexing.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::fx {
namespace {

ops::Sorted sorted(Call& c) {
  const Value x = c.self();
  if (x.rank() == 0) return {x, c.b.fill(DType::kI64, 0)};
  return ops::sort(c.b, x, c.axis("dim", x.rank()), c.flag("descending"));
}

// The element of a given rank along an axis, and where it is.
List ranked(Call& c, Value x, int axis, Value rank) {
  Shape shape = x.shape();
  shape[axis] = 1;
  const Value order = c.b.argsort(x, axis, false);
  const Value position = ops::gather_elements(c.b, order, c.b.broadcast_to(rank, shape), axis);
  const Value value = ops::gather_elements(c.b, x, position, axis);
  if (c.flag("keepdim")) return {value, position};
  return {c.b.squeeze(value, axis), c.b.squeeze(position, axis)};
}

// NaN sorts last, and any NaN makes the median one.
List median(Call& c, Value x, int axis) {
  const Value has_nan = ops::any(c.b, ops::is_nan(c.b, x), {axis}, true);
  const Value middle = c.b.size_scalar(floor_div(x.size(axis) - 1, 2));
  return ranked(c, x, axis, c.b.select(has_nan, x.size(axis) - 1, middle));
}

// A binary search of every value at once, in as many steps as the longest sequence needs.
Object search(Call& c, Call::Key key) {
  constexpr int64_t kLongest = (int64_t{1} << 31) - 1;
  Builder& b = c.b;
  const DType dtype = c.common_type({"self", key});
  const Value values = c.operand("self", dtype);
  Value sequence = c.operand(key, dtype);
  if (c.has("sorter")) {
    sequence = ops::gather_elements(b, sequence, ops::from_start(b, c.tensor("sorter")), -1);
  }
  const Size length = sequence.size(-1);
  const bool right = c.flag("right") || c.text("side") == "right";
  int64_t step = 1;
  while (2 * step <= std::min(length.range().max, kLongest)) step *= 2;
  Value passed = b.fill(DType::kI64, 0, values.shape());
  for (; step > 0 && length != 0; step /= 2) {
    const Value next = b.min(b.add(passed, step), length);
    const Value position = b.sub(next, 1);
    const Value element = sequence.rank() == 1 ? b.take(sequence, position, 0)
                                               : ops::gather_elements(b, sequence, position, -1);
    passed =
        b.select(right ? b.less(values, element) : b.less_equal(values, element), passed, next);
  }
  return b.cast(passed, c.flag("out_int32") ? DType::kI32 : DType::kI64);
}

Object is_in(Call& c) {
  const Call::Key wanted = c.either("elements", "element");
  const Call::Key offered = c.either("test_elements", "test_element");
  const DType dtype = c.common_type({wanted, offered});
  const Value matches = c.b.equal(c.b.unsqueeze(c.operand(wanted, dtype), -1),
                                  ops::flatten(c.b, c.operand(offered, dtype), 0, -1));
  const Value found = ops::any(c.b, matches, {-1}, false);
  return c.flag("invert") ? c.b.unary(Op::kNot, found) : found;
}

Object histogram(Call& c) {
  Builder& b = c.b;
  const Value x =
      b.cast(ops::flatten(b, c.self(), 0, -1), float_type_for(ops::widened(c.self().dtype())));
  const Size bins = c.size("bins");
  Value low = c.operand("min", x.dtype());
  Value high = c.operand("max", x.dtype());
  if (c["min"].constant() && c["min"].constant() == c["max"].constant()) {
    low = b.reduce(Op::kMin, x, {0});
    high = b.reduce(Op::kMax, x, {0});
    const Value margin = b.cast(b.equal(low, high), x.dtype());
    low = b.sub(low, margin);
    high = b.add(high, margin);
  }
  const Value place = b.cast(b.div(b.mul(b.sub(x, low), bins), b.sub(high, low)), DType::kI64);
  const Value inside = b.binary(Op::kAnd, b.less_equal(low, x), b.less_equal(x, high));
  const Value counts =
      b.scatter(b.fill(DType::kI32, 0, {bins}), b.cast(inside, DType::kI32),
                {ops::clip(b, place, 0, bins - 1)}, {attr::Indexing::kIndexed}, Op::kAdd);
  return b.cast(counts, c.self().dtype());
}

// What is not asked for is empty.
Object unique(Call& c) {
  const Value x = c.has("dim") ? c.self() : ops::flatten(c.b, c.self(), 0, -1);
  const ops::Unique found = ops::unique(c.b, x, c.has("dim") ? c.axis("dim", x.rank()) : 0, true);
  const Value inverse = c.has("dim") ? found.inverse : c.b.reshape(found.inverse, c.self().shape());
  const Object not_asked = Unusable{"the graph did not ask unique() for this result"};
  return List{found.values, c.flag("return_inverse") ? inverse : not_asked,
              c.flag("return_counts") ? found.counts : not_asked};
}

}  // namespace

void add_sorting(OperatorTable& t) {
  const auto sort = [](Call& c) {
    const ops::Sorted result = sorted(c);
    return List{result.values, result.positions};
  };
  const auto argsort = [](Call& c) { return sorted(c).positions; };
  t.add("sort.default|stable", "self, dim=-1, descending=False, stable=None", kPlain, sort);
  t.add("argsort.default|stable", "self, dim=-1, descending=False, stable=None", kPlain, argsort);
  t.add("topk", "self, k, dim=-1, largest=True, sorted=True", kPlain, [](Call& c) {
    const ops::Sorted top =
        ops::top_k(c.b, c.self(), c.size("k"), c.axis("dim", c.self().rank()), c.flag("largest"));
    return List{top.values, top.positions};
  });
  t.add("kthvalue", "self, k, dim=-1, keepdim=False", kPlain, [](Call& c) {
    return ranked(c, c.self(), normalize_axis(c.integer("dim"), c.self().rank()),
                  c.b.size_scalar(c.size("k") - 1));
  });
  t.add("median", "self", kPlain,
        [](Call& c) { return median(c, ops::flatten(c.b, c.self(), 0, -1), 0).front(); });
  t.add("median.dim", "self, dim, keepdim=False", kPlain, [](Call& c) {
    return median(c, c.self(), normalize_axis(c.integer("dim"), c.self().rank()));
  });

  t.add("bucketize.Tensor|Scalar", "self, boundaries, out_int32=False, right=False", kPlain,
        [](Call& c) { return search(c, "boundaries"); });
  t.add("searchsorted.Tensor|Scalar",
        "sorted_sequence, self, out_int32=False, right=False, side=None, sorter=None", kPlain,
        [](Call& c) { return search(c, "sorted_sequence"); });
  t.add("isin.Tensor_Tensor", "elements, test_elements, assume_unique=False, invert=False", kPlain,
        is_in);
  t.add("isin.Tensor_Scalar", "elements, test_element, assume_unique=False, invert=False", kPlain,
        is_in);
  t.add("isin.Scalar_Tensor", "element, test_elements, assume_unique=False, invert=False", kPlain,
        is_in);
  t.add("histc", "self, bins=100, min=0, max=0", kPlain, histogram);
  t.add("_unique2", "self, sorted=True, return_inverse=False, return_counts=False", kMisrecorded,
        unique);
  t.add("unique_dim", "self, dim, sorted=True, return_inverse=False, return_counts=False",
        kMisrecorded, unique);
}

}  // namespace graphc::fx
