#include "ir/eval/evaluator.h"

#include <cmath>
#include <map>

#include "core/support/error.h"
#include "ir/text/text.h"
#include "ir/verifier.h"
#include "test/support/catch.h"

namespace graphc {
namespace {

std::string show(const Tensor& tensor) {
  std::string text;
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    text += (i > 0 ? ", " : "") + tensor.at(i).to_string();
  }
  return text;
}

// Runs a module on the defaults of its inputs. Results are separated by " | ".
std::string run(const std::string& text) {
  const Module module = parse_module(text);
  verify(module);
  std::vector<Tensor> arguments;
  arguments.reserve(module.inputs.size());
  for (const Input& input : module.inputs) arguments.push_back(input.default_value.value());
  std::string shown;
  for (const Tensor& result : evaluate(*module.main, arguments)) shown += " | " + show(result);
  return shown.substr(3);
}

// Runs statements that end by defining %y.
std::string compute(const std::string& statements) {
  return run("func main() {" + statements + " return %y }");
}

std::string vector_of(std::string_view name, std::string_view dtype, std::string_view values) {
  const auto count = std::count(values.begin(), values.end(), ',') + 1;
  return fmt::format("%{}: {}[{}] = constant {{{}}}\n", name, dtype, count, values);
}

Tensor counting(const std::vector<int64_t>& shape, int64_t period) {
  Tensor tensor = Tensor::zeros(DType::kF32, shape);
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    tensor.set(i, Scalar::from_int(DType::kF32, i * 7 % period - 3));
  }
  return tensor;
}

TEST_CASE("elementwise operators are right at the edges") {
  struct Case {
    const char *op, *dtype, *a, *b, *expected;
  };
  const Case cases[] = {
      {"round", "f32", "0.5, 1.5, -2.5", nullptr, "0, 2, -2"},
      {"sigmoid", "f32", "-200, 0, 200", nullptr, "0, 0.5, 1"},
      {"neg", "i8", "-128, 5", nullptr, "-128, -5"},
      {"abs", "i64", "-9223372036854775808, -2", nullptr, "-9223372036854775808, 2"},
      {"not", "bool", "true, false", nullptr, "false, true"},
      {"not", "u8", "0, 15", nullptr, "255, 240"},
      {"add", "u8", "200, 1", "100, 2", "44, 3"},
      {"add", "f16", "2048, 65504", "1, 65504", "2048, inf"},
      {"sub", "u64", "0", "1", "18446744073709551615"},
      {"div", "i32", "-7, 7, -2147483648", "2, -8, -1", "-3, 0, -2147483648"},
      {"div", "u64", "18446744073709551615", "18446744073709551615", "1"},
      {"rem", "i64", "-7, 7, -9223372036854775808", "2, -4, -1", "-1, 3, 0"},
      {"rem", "f32", "-7.5", "2", "-1.5"},
      {"pow", "i32", "2, 2, -1, 1, 0", "10, -1, -3, -5, 0", "1024, 0, -1, 1, 1"},
      {"min", "f32", "nan, 1, 1", "1, nan, 2", "nan, nan, 1"},
      {"max", "f64", "nan, 1, 1", "1, nan, 2", "nan, nan, 2"},
      {"shift_left", "i8", "1, 1, 1", "7, 8, -1", "-128, 0, 0"},
      {"shift_right", "i16", "-8, -8, 8", "1, 16, 99", "-4, -1, 0"},
      {"less", "u64", "1, 18446744073709551615", "18446744073709551615, 1", "true, false"},
      {"not_equal", "f32", "nan, 0", "nan, -0", "true, false"},
  };
  for (const Case& c : cases) {
    CAPTURE(c.op, c.dtype);
    const std::string b = c.b != nullptr ? vector_of("b", c.dtype, c.b) : "";
    CHECK(compute(fmt::format("{}{}%y = {} %a{}", vector_of("a", c.dtype, c.a), b, c.op,
                              b.empty() ? "" : ", %b")) == c.expected);
  }
  for (const std::string op : {"div", "rem"}) {
    CHECK_THROWS_AS(compute(vector_of("a", "u8", "1, 0") + "%y = " + op + " %a, %a"), InputError);
  }
  CHECK(compute(vector_of("c", "bool", "true, false") + vector_of("a", "i16", "1, 2") +
                vector_of("b", "i16", "3, 4") + "%y = select %c, %a, %b") == "1, 4");
  CHECK(compute(vector_of("a", "f32", "1") + "%y: u32[1] = bitcast %a") == "1065353216");
}

TEST_CASE("every cast agrees with Scalar::cast") {
  const std::vector<double> values = {0, -0.4, 1.5, -129, 65520, 16777217, 1e19, -1e30, NAN};
  const auto count = static_cast<int64_t>(values.size());
  for (int from = 0; from <= static_cast<int>(DType::kF64); ++from) {
    Tensor x = Tensor::zeros(static_cast<DType>(from), {count});
    for (int64_t i = 0; i < count; ++i) x.set(i, Scalar::from_double(x.dtype(), values[i]));
    for (int to = 0; to <= static_cast<int>(DType::kF64); ++to) {
      Tensor expected = Tensor::zeros(static_cast<DType>(to), {count});
      for (int64_t i = 0; i < count; ++i) expected.set(i, x.at(i));
      const Node cast{.op = Op::kCast, .types = {{expected.dtype(), {count}}}};
      SizeBindings sizes;
      CAPTURE(x.type_string(), expected.type_string());
      CHECK(show(evaluate(cast, {&x, 1}, sizes)[0]) == show(expected));
    }
  }
}

TEST_CASE("a view reads where its index map points") {
  const std::string map = GENERATE("1650*i0 + 33*i1 + i2", "i0 + 3*i1 + 150*i2", "i1", "7",
                                   "4949 - 1650*i0 - 33*i1 - i2", "i0 + i1 + 2*i2",
                                   "33*(i1//2) + i2", "i0*i1 + i2%5", "min(i1, 9) + max(i2, n)");
  CAPTURE(map);
  const Module module = parse_module(fmt::format(
      "func main(%x: f32[4950], %s: f32[n]) {{ %y: f32[n, 50, 33] = view %x [{}] return %y }}",
      map));
  const std::vector<Tensor> arguments = {counting({4950}, 4951), counting({3}, 1)};
  const Tensor y = evaluate(*module.main, arguments)[0];
  int wrong = 0;
  for (int64_t i = 0; i < 4950; ++i) {
    const std::map<std::string_view, int64_t> at = {
        {"n", 3}, {"i0", i / 1650}, {"i1", i / 33 % 50}, {"i2", i % 33}};
    const Size position = parse_size(map, [&](std::string_view name) { return at.at(name); });
    wrong += y.at(i) == arguments[0].at(position.value()) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a reshape shares its data") {
  const Module module =
      parse_module("func main(%x: f32[n, 4]) { %y: f32[2*n, 2] = view %x [2*i0 + i1] return %y }");
  const Tensor x = counting({3, 4}, 5);
  CHECK(evaluate(*module.main, {&x, 1})[0].bytes().data() == x.bytes().data());
}

TEST_CASE("operators move, reduce and sort") {
  const std::string x = "%x: i32[2, 3] = constant {3, 1, 2, 6, 5, 4}\n";
  const std::string i = "%i: i8[2, 2] = constant {2, 0, -1, 2}\n";
  const std::string u = "%u: i32[2, 2] = index [10*i0 + i1 + 10]\n";
  CHECK(compute(x + "%y: i32[3, 4] = pad %x low [1, 0] with 9") ==
        "9, 9, 9, 9, 3, 1, 2, 9, 6, 5, 4, 9");
  CHECK(compute(x + u + "%y: i32[2, 5] = concat %x, %u axis 1") ==
        "3, 1, 2, 10, 11, 6, 5, 4, 20, 21");
  CHECK(compute(x + i + "%y: i32[2, 2] = gather %x, %i axes [0, *]") == "2, 3, 4, 4");
  CHECK(compute(x + i + u + "%y = scatter %x, %u, %i axes [0, *] by add") == "14, 1, 12, 6, 5, 45");
  CHECK(compute(x + "%y: i32[2] = reduce %x by mul") == "6, 120");
  CHECK(compute(x + "%y: i32[] = reduce %x by min axes 2") == "1");
  CHECK(compute(x + "%y = scan %x by add") == "3, 4, 6, 6, 11, 15");
  CHECK(compute("%x: f32[2, 0] = fill 1 %y: f32[2] = reduce %x by max") == "-inf, -inf");
  CHECK(compute("%x: f16[5000] = fill 1 %y: f16[] = reduce %x by add") == "5000");
  const std::string keys = vector_of("k", "f32", "2, nan, 1, 2");
  CHECK(compute(keys + "%y: i64[4] = sort %k") == "2, 0, 3, 1");
  CHECK(compute(keys + "%y: i64[4] = sort %k descending") == "1, 0, 3, 2");
}

TEST_CASE("matmul equals the sum of products") {
  const Module module = parse_module(
      "func main(%a: f32[2, m, k], %b: f32[2, k, n]) {"
      "%y: f32[2, m, n] = matmul %a, %b return %y }");
  const int64_t depth = GENERATE(0, 5, 19);
  const std::vector<Tensor> given = {counting({2, 35, depth}, 11), counting({2, depth, 3}, 13)};
  Tensor expected = Tensor::zeros(DType::kF32, {2, 35, 3});
  for (int64_t i = 0; i < expected.element_count(); ++i) {
    for (int64_t k = 0; k < depth; ++k) {
      expected.mutable_data<float>()[i] +=
          given[0].data<float>()[i / 3 * depth + k] *
          given[1].data<float>()[(i / 105 * depth + k) * 3 + i % 3];
    }
  }
  CHECK(show(evaluate(*module.main, given)[0]) == show(expected));
  CHECK(compute("%a: i8[1, 2] = fill -100 %b: i8[2, 1] = fill 100 %y: i32[1, 1] = matmul %a, %b") ==
        "-20000");
}

TEST_CASE("conv takes strides, dilations, pads and groups") {
  // Channel 0 holds 0, 1, 2, ... and channel 1 holds 100, 101, ...
  CHECK(compute("%x: f32[1, 6, 2] = index [i1 + 100*i2]"
                "%w: f32[2, 2, 1] = constant {1, 10, -1, 1}"
                "%y: f32[1, 3, 2] = conv %x, %w strides [2] dilations [2] low [1] groups 2") ==
        "10, 101, 31, 2, 53, 2");
  CHECK(compute("%x: f32[2, 2, 3, 2] = index [i0 + 3*i1 + i2] %w: f32[1, 2, 2, 2] = fill 1 "
                "%y: f32[2, 1, 3, 1] = conv %x, %w") == "16, 24, 14, 24, 32, 18");
}

TEST_CASE("control flow and sizes read from data") {
  CHECK(run(R"(
    func twice(%v: i64[k]) { %y = add %v, %v  return %y }
    func same(%v: i64[k]) { return %v }
    func step(%total: i64[]) {
      %t: i64[] = index [t]
      %next = add %total, %t
      return %next, %next
    }
    func halve(%go: bool[], %v: i64[], %two: i64[]) {
      %half = div %v, %two
      %again = less %two, %half
      return %again, %half
    }
    func main(%x: i64[2*n + 1] = i64[3] {2, 4, 40}) {
      read_size %x [n] as k
      %r: i64[k] = index [i0]
      %chosen = if %r when [k - 4] then same else twice
      %zero: i64[] = fill 0
      %sum: i64[], %sums: i64[k] = for %zero carried 1 each t below [k] do step
      %yes: bool[] = fill true
      %last: i64[] = view %x [2*n]
      %two: i64[] = fill 2
      %stop, %small = while %yes, %last, %two carried 2 do halve
      return %chosen, %sum, %sums, %small
    })") == "0, 2, 4, 6 | 6 | 0, 1, 3, 6 | 2");
}

TEST_CASE("bad data is an input error") {
  const std::string x = vector_of("x", "i64", "1, 2");
  CHECK_THROWS_WITH(compute(x + "%y: i64[2] = gather %x, %x axes [*]"),
                    "index 2 is out of range for an axis of size 2");
  CHECK_THROWS_AS(compute(x + "%y: i64[2] = view %x [i0 + 1]"), InputError);
  CHECK_THROWS_AS(compute(x + "%y: i64[2] = view %x [-i0]"), InputError);
  CHECK_THROWS_WITH(compute(x + R"(read_size %x [0] as k require [k - 1] "too few" %y = neg %x)"),
                    "too few");
  CHECK_THROWS_WITH(run("symbol n [3..] func main(%x: i8[n] = i8[1] {0}) { return %x }"),
                    "n is 1, but must be at least 3");
  CHECK_THROWS_WITH(run("func main(%x: i8[2*n] = i8[1] {0}) { return %x }"),
                    "'x' must be i8[2*n], but is i8[1]");
}

}  // namespace
}  // namespace graphc
