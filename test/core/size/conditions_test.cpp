#include "core/size/conditions.h"

#include <array>
#include <random>

#include "core/support/error.h"
#include "test/support/catch.h"

namespace graphc {
namespace {

const Size batch = Size::symbol("batch", {1, kUnbounded});
const Size n = Size::symbol("n");
const Size m = Size::symbol("m", {0, 9});
const Size k = Size::symbol("k", {-kUnbounded, kUnbounded});
const Size flag = Size::symbol("flag", {0, 1});

Size parse(const std::string& text) {
  return parse_size(text, [](std::string_view name) {
    for (const Size symbol : {batch, n, m, k, flag}) {
      if (symbol.name() == name) return symbol;
    }
    throw InputError("there is no {}", name);
  });
}

Size either(Size a, Size b) {
  return a + b - a * b;
}

TEST_CASE("conditions read as conditions") {
  CHECK(condition_text(is_less_equal(64 * batch, 1024)) == "batch <= 16");
  CHECK(condition_text(is_less(64 * batch, 1000)) == "batch < 16");
  CHECK(condition_text(is_less(3, 2 * n * m)) == "m*n > 1");
  CHECK(condition_text(is_less(n, m)) == "m > n");
  CHECK(condition_text(is_equal(n, 4)) == "n == 4");
  CHECK(condition_text(is_equal(batch, 1)) == "batch == 1");
  CHECK(condition_text(1 - is_equal(k, 0)) == "k != 0");
  CHECK(condition_text(is_equal(mod(n, 4), 0)) == "n%4 == 0");
  CHECK(condition_text(is_less(2, n) * is_less_equal(n, 8)) == "2 < n <= 8");
  CHECK(condition_text(either(is_less(n, 2), is_less(5, m)) * flag) ==
        "flag > 0 and (m > 5 or n < 2)");
  CHECK(condition_text(1 - is_less(n, 2) * is_less(5, m)) == "m <= 5 or n >= 2");
  CHECK(stored_condition_text(1 - min(n, 1) * (1 - min(m, 1))) == "m > 0 or n == 0");
  CHECK(condition_text(n - 1) == "n != 1");
}

TEST_CASE("a select reads as a choice, and other sizes as before") {
  CHECK(select(is_less(4, n), 2 * m, k).to_string() == "2*m if n > 4 else k");
  CHECK(floor_div(select(is_less(4, n), m, n), 2).to_string() == "(m if n > 4 else n)//2");
  CHECK(select(is_equal(n, 0), m, k).to_string() == "k if n > 0 else m");
  CHECK(min(n, 1).to_string() == "min(n, 1)");
  CHECK(arithmetic_text(is_less(4, n)) == "min(max(n - 4, 0), 1)");
}

TEST_CASE("conditions are read as Python reads them") {
  const auto value = [](const char* text) { return parse(text).evaluate({{n, 3}, {m, 5}}); };
  CHECK(value("1 < n <= 3") == 1);
  CHECK(value("1 < n < 3") == 0);
  CHECK(value("n == 3 or m != 5 and n >= 4") == 1);
  CHECK(value("(n == 3 or m != 5) and n >= 4") == 0);
  CHECK(value("7 if n > m else 8 if m > 5 else 9 + 1") == 10);
  CHECK(value("2*(n < m) + 1") == 3);
  CHECK_THROWS_WITH(parse("n if m > 1"), ContainsSubstring("expected 'else'"));
}

class RandomSizes {
 public:
  explicit RandomSizes(int seed) : random_(seed) {}

  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

  Size size(int depth) {
    if (depth == 0)
      return std::array<Size, 7>{
          batch, n, m, k, flag, between(-3, 9), between(0, 4)}[between(0, 6)];
    const Size a = size(depth - 1);
    const Size b = size(between(0, depth - 1));
    switch (between(0, 8)) {
      case 0: return a + b;
      case 1: return a - b;
      case 2: return a * b;
      case 3: return between(2, 6) * a;
      case 4: return floor_div(a, between(2, 4));
      case 5: return mod(a, between(2, 4));
      case 6: return min(a, b);
      case 7: return max(a, b);
      default: return select(condition(depth - 1), a, b);
    }
  }

  Size condition(int depth) {
    if (depth == 0) {
      const Size a = size(between(0, 1) + static_cast<int>(between(0, 9) == 0));
      const Size b = size(0);
      return std::array{is_less, is_less_equal, is_equal}[between(0, 2)](a, b);
    }
    const Size a = condition(depth - 1);
    const Size b = condition(between(0, depth - 1));
    return std::array{a * b,     either(a, b),   1 - a,        min(a, b),
                      max(a, b), is_equal(a, b), min(a + b, 1)}[between(0, 6)];
  }

  SizeBindings bindings() {
    return {{batch, between(1, 7)},
            {n, between(0, 9)},
            {m, between(0, 9)},
            {k, between(-6, 6)},
            {flag, between(0, 1)}};
  }

 private:
  std::mt19937 random_;
};

TEST_CASE("what is printed means the same") {
  for (int seed = 0; seed < 900; ++seed) {
    RandomSizes random(seed);
    const Size size =
        seed % 2 == 0 ? random.condition(seed / 2 % 3) : random.size(1 + seed / 2 % 3);
    const std::string stored = stored_condition_text(size);
    INFO(arithmetic_text(size) << "\n" << size.to_string() << "\n" << condition_text(size));
    const Size as_value = parse(size.to_string());
    const Size as_condition = parse(condition_text(size));
    const Size as_stored = parse(stored);
    bool agree = true;
    for (int trial = 0; trial < 60; ++trial) {
      const SizeBindings at = random.bindings();
      const int64_t value = size.evaluate(at);
      agree = agree && as_value.evaluate(at) == value &&
              as_condition.evaluate(at) == int{value != 0} &&
              (as_stored.evaluate(at) != 0) == (value != 0);
    }
    REQUIRE(agree);
    REQUIRE(stored_condition_text(as_stored) == stored);
    if (seed % 2 == 0) REQUIRE_THAT(condition_text(size) + stored, !ContainsSubstring("), 1)"));
  }
}

}  // namespace
}  // namespace graphc
