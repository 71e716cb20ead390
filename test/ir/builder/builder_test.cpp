#include "ir/builder/builder.h"

#include <algorithm>
#include <numeric>

#include "core/support/error.h"
#include "ir/eval/evaluator.h"
#include "ir/verifier.h"
#include "test/support/catch.h"

namespace graphc {
namespace {

using Numbers = std::vector<int64_t>;

Tensor counting(const Numbers& shape) {
  Tensor tensor = Tensor::zeros(DType::kI64, shape);
  auto* first = tensor.mutable_data<int64_t>();
  std::iota(first, first + tensor.element_count(), 0);
  return tensor;
}

Tensor list(const Numbers& values) {
  return Tensor::from_vector(DType::kI64, {static_cast<int64_t>(values.size())}, values);
}

Numbers run(const FunctionRef& function, const std::vector<Tensor>& arguments) {
  verify(*function);
  const Tensor result = evaluate(*function, arguments)[0];
  return {result.data<int64_t>(), result.data<int64_t>() + result.element_count()};
}

int64_t count_of(Op op, const FunctionRef& function) {
  const auto& nodes = function->nodes();
  return std::count_if(nodes.begin(), nodes.end(), [&](auto& node) { return node->op == op; });
}

TEST_CASE("shape arithmetic becomes size expressions") {
  const Size n = Size::symbol("n");
  Builder b;
  const Value x = b.parameter("x", {DType::kF32, {n, 6}});
  const Value shape = b.size_vector(b.concat({x, x}, 0).shape());
  const Value rows = b.take(shape, b.fill(DType::kI64, 0), 0);
  CHECK(b.known_sizes(rows) == Shape{2 * n});
  CHECK(b.known_sizes(b.reduce(Op::kMul, shape, {0})) == Shape{12 * n});
  CHECK(b.known_sizes(b.select(b.equal(shape, -1), 1, shape)) == Shape{2 * n, 6});
  const Value scaled = b.unary(Op::kFloor, b.mul(b.cast(rows, DType::kF32), 0.25));
  CHECK(b.known_sizes(b.cast(scaled, DType::kI64)) == Shape{floor_div(n, 2)});
  // 0.7f is not seven tenths, so only the run can say what this rounds to.
  CHECK_FALSE(b.known_sizes(b.cast(b.mul(b.cast(rows, DType::kF32), 0.7), DType::kI64)));
}

TEST_CASE("only the sizes that are not known are read, and each once") {
  Builder b;
  const Value given = b.parameter("given", {DType::kI64, {1}});
  const std::vector<Size> sizes =
      b.read_sizes(b.concat({b.size_vector({4}), given, given}, 0), {0, kUnbounded});
  CHECK(sizes[0] == 4);
  CHECK(sizes[1] == sizes[2]);
  CHECK(count_of(Op::kReadSize, b.finish({})) == 1);
}

TEST_CASE("views compose, and cancel") {
  const Size n = Size::symbol("n");
  Builder b;
  const Value x = b.parameter("x", {DType::kF32, {n, n + 1, 12}});
  const Value heads = b.transpose(b.reshape(x, {n, n + 1, 3, 4}), {0, 2, 1, 3});
  CHECK(heads.node->operands[0] == x);
  CHECK(b.reshape(b.transpose(heads, {0, 2, 1, 3}), x.shape()) == x);
}

TEST_CASE("either of two unknown sizes may broadcast") {
  Builder b;
  const Value x = b.parameter("x", {DType::kI64, {Size::symbol("n")}});
  const Value y = b.parameter("y", {DType::kI64, {Size::symbol("m")}});
  const FunctionRef sum = b.finish({b.add(x, y)});
  CHECK(run(sum, {list({5}), counting({3})}) == Numbers{5, 6, 7});
  CHECK(run(sum, {counting({3}), list({5})}) == Numbers{5, 6, 7});
  CHECK(run(sum, {counting({3}), counting({3})}) == Numbers{0, 2, 4});
  CHECK(run(sum, {list({5}), counting({0})}).empty());
  CHECK_THROWS_WITH(run(sum, {counting({2}), counting({3})}), ContainsSubstring("broadcast"));
}

TEST_CASE("broadcasting many unknown sizes gives one short size, in any order") {
  Builder b;
  Shape forward = {1};
  Shape backward = {1};
  for (int step = 0; step < 16; ++step) {
    const auto symbol = [](int which) { return Size::symbol("n" + std::to_string(which % 8)); };
    forward = b.broadcast_shape(forward, {symbol(step)});
    backward = b.broadcast_shape({symbol(15 - step)}, backward);
  }
  CHECK(forward == backward);
  CHECK(forward[0].to_string().size() < 200);
}

TEST_CASE("a size that is 1 only when the other is too leaves the other as it is") {
  const Size n = Size::symbol("n");
  CHECK(Builder().broadcast_shape({min(n, 512), max(n, 1)}, {n, n}) == Shape{n, n});
}

TEST_CASE("slices follow Python, with bounds that are constant or read at run time") {
  struct Case {
    Numbers bounds;
    Numbers expected;
  };
  const Case given = GENERATE(Case{{1, kUnbounded, 2}, {1, 3}}, Case{{-2, 99, 1}, {3, 4}},
                              Case{{-1, -kUnbounded - 1, -2}, {4, 2, 0}}, Case{{7, 9, 1}, {}},
                              Case{{3, -9, -1}, {3, 2, 1, 0}}, Case{{0, 5, kUnbounded}, {0}});
  const bool read = GENERATE(false, true);
  Builder b;
  const Value x = b.parameter("x", {DType::kI64, {Size::symbol("n")}});
  const Value bounds = b.parameter("bounds", {DType::kI64, {2}});
  const Shape ends = read ? b.read_sizes(bounds) : Shape{given.bounds[0], given.bounds[1]};
  const FunctionRef slice = b.finish({b.slice(x, 0, ends[0], ends[1], given.bounds[2])});
  CHECK(run(slice, {counting({5}), list({given.bounds[0], given.bounds[1]})}) == given.expected);
}

TEST_CASE("branches capture outer values, and may differ in size") {
  const Size n = Size::symbol("n");
  Builder b;
  const Value x = b.parameter("x", {DType::kI64, {n}});
  const Value y = b.parameter("y", {DType::kI64, {1}});
  const FunctionRef choice = b.finish(b.if_else(
      is_less(n, 3),
      [&] {
        return std::vector{b.concat({x, x}, 0)};
      },
      [&] { return std::vector{b.add(y, 1)}; }));
  CHECK(run(choice, {counting({2}), list({7})}) == Numbers{0, 1, 0, 1});
  CHECK(run(choice, {counting({3}), list({7})}) == Numbers{8});
}

TEST_CASE("operands that cannot fit are refused") {
  Builder b;
  const Value x = b.parameter("x", {DType::kF32, {2, 3}});
  CHECK_THROWS_AS(b.matmul(x, x), InputError);
  CHECK_THROWS_AS(b.reshape(x, {4}), InputError);
  CHECK_THROWS_AS(b.add(x, b.transpose(x, {1, 0})), InputError);
  CHECK_THROWS_AS(b.add(x, b.cast(x, DType::kF16)), InputError);
  CHECK_THROWS_AS(b.transpose(x, {0, 0}), InputError);
  CHECK_THROWS_AS(b.take(x, b.fill(DType::kI64, 2), 0), InputError);
}

}  // namespace
}  // namespace graphc
