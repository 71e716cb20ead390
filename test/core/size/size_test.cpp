#include "core/size/size.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/size/conditions.h"
#include "core/size/rounding.h"
#include "core/support/error.h"
#include "test/support/catch.h"

namespace graphc {
namespace {

Size resolve(std::string_view name) {
  return Size::symbol(name);
}

// An expression beside its value at one point, worked out with plain integers.
struct Sample {
  Size size;
  int64_t value;
};

Sample combine(int operation, const Sample& a, const Sample& b) {
  const auto quotient = [&] {
    return static_cast<int64_t>(
        std::floor(static_cast<double>(a.value) / static_cast<double>(b.value)));
  };
  switch (operation) {
    case 0:
    case 1: return {a.size + b.size, a.value + b.value};
    case 2: return {a.size - b.size, a.value - b.value};
    case 3:
    case 4: return {a.size * b.size, a.value * b.value};
    case 5: return {min(a.size, b.size), std::min(a.value, b.value)};
    case 6: return {max(a.size, b.size), std::max(a.value, b.value)};
    case 7: return {is_equal(a.size, b.size), a.value == b.value};
    case 8: return {is_less(a.size, b.size), a.value < b.value};
    case 9:
    case 10: return b.value == 0 ? a : Sample{floor_div(a.size, b.size), quotient()};
    default: return b.value == 0 ? a : Sample{mod(a.size, b.size), a.value - b.value * quotient()};
  }
}

TEST_CASE("equal sizes are one object") {
  const Size n = Size::symbol("n");
  const Size m = Size::symbol("m");
  CHECK(n + n == 2 * n);
  CHECK((n + 1) * (m + 2) == m * n + 2 * n + m + 2);
  CHECK(min(n, m) == min(m, n));
  CHECK(floor_div(n * m * 32, m * 8) == 4 * n);
  CHECK(floor_div(floor_div(n - 1, 2), 2) + 1 == floor_div(n + 3, 4));
  CHECK(min(n, kUnbounded) == n);
  CHECK(is_equal(n * m, -1) == 0);
  CHECK(min(min(n, 512), n) == min(n, 512));
}

TEST_CASE("a size padded to whole windows is a multiple of them") {
  const Size n = Size::symbol("n");
  const Size padding = mod(4 - mod(n, 4), 4);
  CHECK(cancel_remainders(n + padding) == 4 * ceil_div(n, 4));
  CHECK(cancel_remainders(4 * ceil_div(n, 4) - padding) == n);
  CHECK(cancel_remainders(n + mod(n, 2)) == 2 * ceil_div(n, 2));
  CHECK(cancel_remainders(n - mod(n, 4)) == 4 * floor_div(n, 4));
  CHECK(cancel_remainders(n + mod(n, 4)) == n + mod(n, 4));
  CHECK(mod(n + padding, 2) == 0);
}

TEST_CASE("cancelling remainders keeps the value") {
  const Size n = Size::symbol("n", {});
  for (const int64_t outer : {2, 3, 4}) {
    for (const int64_t inner : {2, 3, 8}) {
      for (const int64_t sign : {-2, -1, 1}) {
        const Size remainder = mod(5 + sign * mod(n - 1, inner), outer);
        for (const Size size : {n + remainder, n - remainder, 2 * n + remainder}) {
          for (int64_t value = -9; value < 10; ++value) {
            CHECK(cancel_remainders(size).evaluate({{n, value}}) == size.evaluate({{n, value}}));
          }
        }
      }
    }
  }
}

TEST_CASE("positions come apart into their coordinates") {
  const Size n = Size::symbol("n");
  const Size i = Size::index("i", n);
  const Size j = Size::index("j", n + 1);
  const Size k = Size::index("k", 8);
  const Size position = (i * (n + 1) + j) * 8 + k;
  CHECK(floor_div(position, (n + 1) * 8) == i);
  CHECK(mod(floor_div(position, 8), n + 1) == j);
  CHECK(mod(position, 8) == k);
  CHECK(mod(8 * i + k, 64) == 8 * mod(i, 8) + k);
  CHECK(recombine(floor_div(i, 12) * 12 + mod(floor_div(i, 4), 3) * 4 + mod(i, 4)) == i);
}

TEST_CASE("positions in a cropped or sliced image come apart too") {
  const Size h = Size::symbol("h", {3, kUnbounded});
  const Size w = Size::symbol("w", {5, kUnbounded});
  const bool sliced = GENERATE(false, true);
  const Size height = sliced ? h - min(h, 7) : h - 2;
  const Size width = sliced ? w - 8 - min(w - 8, 0) : floor_div(w + 1, 2) - 2;
  CHECK((height * width).range() == Range{sliced ? 0 : 1, kUnbounded});
  const Size c = Size::index("c", 24);
  const Size y = Size::index("y", height);
  const Size x = Size::index("x", width);
  const Size position = (c * height + y) * width + x;
  CHECK(floor_div(position, height * width) == c);
  CHECK(mod(floor_div(position, width), height) == y);
  CHECK(mod(position, width) == x);
}

TEST_CASE("positions come apart where the extents have no known sign") {
  const Size height = Size::symbol("h") - 2;
  const Size width = Size::symbol("w") - Size::symbol("cropped");
  const Size c = Size::index("c", 24);
  const Size y = Size::index("y", height);
  const Size x = Size::index("x", width);
  const Size position = (c * height + y) * width + x;
  CHECK(floor_div(position, height * width) == c);
  CHECK(floor_div(position, 4 * height * width) == floor_div(c, 4));
  CHECK(mod(floor_div(position, width), height) == y);
  CHECK(mod(position, width) == x);
  const Size flat = Size::index("flat", height * width);
  CHECK(recombine(floor_div(flat, width) * width + mod(flat, width)) == flat);
}

TEST_CASE("size arithmetic refuses to overflow") {
  CHECK_THROWS_AS(Size(kUnbounded) + 1, InputError);
  const Size n = Size::symbol("n");
  CHECK_THROWS_AS((n * n).evaluate({{n, int64_t{1} << 40}}), InputError);
}

TEST_CASE("the lowest integer divides like any other, or is refused") {
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  const Size n = Size::symbol("n");
  const Size m = Size::symbol("m", {1, kUnbounded});
  CHECK_THROWS_AS(floor_div(kLowest * n, -1), InputError);
  CHECK_THROWS_AS(exact_quotient(kLowest * n * m, -m), InputError);
  CHECK(floor_div(kLowest * n + 1, 6).evaluate({{n, 1}}) == (kLowest + 1) / 6 - 1);
  CHECK(mod(n + kLowest, 2 * m).evaluate({{n, 1}, {m, 2}}) == 1);
  CHECK(Size::symbol("n", {kLowest, 0}) == Size::symbol("n", {-kUnbounded, 0}));
}

TEST_CASE("sizes print and parse") {
  for (const char* text : {"2*n + 1", "m - n", "3*((n + 1)//2)", "min(n, 512)", "-(n%4)"}) {
    CHECK(parse_size(text, resolve).to_string() == text);
  }
  CHECK_THROWS_WITH(parse_size("2*(n + ", resolve), ContainsSubstring("character 8"));
  CHECK_THROWS_AS(parse_size(std::string(10000, '('), resolve), InputError);
}

TEST_CASE("the longest sizes divide, print and parse") {
  Size dividend = 1;
  Size all = 1;
  SizeBindings point;
  for (int i = 0; i < 11; ++i) {
    const Size symbol = resolve("s" + std::to_string(i));
    dividend *= symbol + 1;
    all *= symbol;
    point[symbol] = i + 2;
  }
  const int64_t value = dividend.evaluate(point);
  for (const Size divisor : {all, resolve("s0") + 3, Size(7)}) {
    const Size quotient = floor_div(dividend, divisor);
    CHECK(quotient.evaluate(point) == value / divisor.evaluate(point));
    CHECK(parse_size(arithmetic_text(quotient), resolve) == quotient);
    CHECK(mod(dividend, divisor).evaluate(point) == value % divisor.evaluate(point));
  }
}

TEST_CASE("simplification keeps values, and proofs are true") {
  std::mt19937 random(1);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  for (int trial = 0; trial < 6000; ++trial) {
    const Sample n{Size::symbol("n"), 1 + below(9)};
    const Sample m{Size::symbol("m", {2, 6}), 2 + below(5)};
    const Sample u{Size::symbol("u", {}), below(9) - 4};
    const Sample unsure{u.size + 5, u.value + 5};  // an extent of no known sign
    std::vector<Sample> pool = {n,
                                m,
                                {Size::symbol("z"), below(3)},
                                u,
                                {Size::index("x", unsure.size), below(unsure.value)},
                                {Size::index("i", n.size * m.size), below(n.value * m.value)},
                                {Size::index("j", n.size), below(n.value)},
                                {Size::index("k", 4), below(4)}};
    SizeBindings bindings;
    for (const Sample& symbol : pool) bindings[symbol.size] = symbol.value;
    pool.push_back(unsure);
    for (const int64_t constant : {1, 2, 4, 12, -3}) pool.push_back({constant, constant});
    const auto pick = [&](int64_t recent) { return pool[pool.size() - 1 - below(recent)]; };
    for (int step = 0; step < 7; ++step) {
      const Sample a = pick(step > 0 && below(2) == 0 ? 2 : static_cast<int64_t>(pool.size()));
      const Sample b = pick(static_cast<int64_t>(pool.size()));
      const Sample result = combine(static_cast<int>(below(13)), a, b);
      const bool right = result.size.evaluate(bindings) == result.value &&
                         recombine(result.size).evaluate(bindings) == result.value &&
                         result.size.range().contains(result.value) &&
                         (!provably_less_equal(a.size, b.size) || a.value <= b.value);
      if (!right) {
        FAIL(a.size.to_string() << " and " << b.size.to_string() << " gave "
                                << result.size.to_string());
      }
      if (std::abs(result.value) < 10000) pool.push_back(result);
    }
  }
  SUCCEED();
}

}  // namespace
}  // namespace graphc
