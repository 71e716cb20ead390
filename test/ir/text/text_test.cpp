#include "ir/text/text.h"

#include "core/support/error.h"
#include "ir/index_map.h"
#include "ir/verifier.h"
#include "test/support/catch.h"

namespace graphc {
namespace {

constexpr std::string_view kEveryOperator = R"(symbol k [..7]
symbol n [1..512]
symbol t [0..]

func block(%a: f32[n, 4]) {
  %0: f32[n, 4] = tanh %a
  return %0
}

func "loop body"(%go: bool[]) {
  return %go
}

func step() {
  %0: i64[] = index [k + t]
  return %0
}

func main(%x: f32[n, 4], %"0": i64[1] = i64[1] {-3}, state %"h/\"\x0a": u8[2] = u8[2] {0, 255}) {
  %0: f32[4, 2] = constant "w" {1, -0, 0.1, 1e+20, inf, -inf, nan, 1e-45}
  %1: f32[n, 2] = matmul %x, %0
  %2: f32[n, 2, 2] = view %x [4*i0 + i1 + 2*i2] @host
  %3: f32[n, 2, 2] = transfer %2 @cuda/2
  %4: f32[n + 1, 3] = pad %1 low [1, 0] with -inf
  %5: f32[n, 6] = concat %x, %1 axis 1
  %6: i64[n, 4] = sort %x descending
  %7: f32[n, 4] = gather %x, %6 axes [0, *]
  %8: f32[n, 4] = scatter %x, %7, %6 axes [0, *] by max
  %9: f32[n] = reduce %3 by add axes 2
  %10: f32[n] = scan %9 by mul
  %11: f32[2, 1, 1] = fill 0.5
  %12: f32[n, 2, 2] = conv %3, %11 strides [2] low [1] groups 2
  read_size %"0" [0] as k "the count"
  require [min(k, n)] "k must not be 0"
  %13: f32[n, 4] = if %x when [k] then block else block
  %14: f32[n, 4] = call block(%13)
  %15: f32[n, 4] = fusion block(%14) "it is an output"
  %16: bool[] = fill false
  %17: bool[] = while %16 carried 1 do "loop body"
  %18: i64[n] = for carried 0 each t below [n] do step
  %19: f16[n], %20: bool[] = custom %x "my.Op" "{\"a\": 1}" unknown @host/1
  %21: f64[40] = constant "large" {...}
  return %15 as "y:0", %20, state %"h/\"\x0a"
}
)";

TEST_CASE("text reads back as it was printed") {
  const Module module = parse_module(kEveryOperator);
  verify(module);
  CHECK(print(module) == kEveryOperator);
  CHECK(module.inputs[1].name == "0");
  CHECK(module.states[0].name == "h/\"\n");
  CHECK(module.outputs == std::vector<std::string>{"y:0", "output1"});
  CHECK_THAT(print(module, {.all_weights = true}), ContainsSubstring("\"large\" {0, 0, 0"));
}

TEST_CASE("branches and loops print the symbols that they bind") {
  const std::string text = print(parse_module(R"(
    func keep(%v: f32[length]) { return %v }
    func twice(%v: f32[length]) { %w: f32[2*length] = append %v, %v  return %w }
    func turn(%v: f32[length]) {
      %w: f32[u] = if %v when [t] then twice else keep binds [u]
      return %w
    }
    func main(%x: f32[n]) {
      %y: f32[length] = for %x carried 1 each t below [3] do turn binds [length]
      return %y
    })"));
  CHECK_THAT(text, ContainsSubstring("binds [u]") && ContainsSubstring("binds [length]"));
  verify(parse_module(text));
  CHECK(print(parse_module(text)) == text);
}

TEST_CASE("written text may leave out what is implied") {
  const Module module = parse_module(R"(
    func main(%x: f32[n]) {  # a comment
      %twice = add %x, %x
      %grew = less %x, %twice
      return %grew
    })");
  CHECK(print(module, {.origins = true}) == R"(symbol n [0..]

func main(%x: f32[n]) {
  %0: f32[n] = add %x, %x  # twice
  %1: bool[n] = less %x, %0  # grew
  return %1
}
)");
}

TEST_CASE("names that collide are told apart") {
  const auto main = std::make_shared<Function>("main");
  const Shape shape = {Size::symbol("n"), Size::symbol("n", {1, 4}), Size::symbol("i0")};
  const Node parameter{.types = {{DType::kF32, shape}}, .attributes = attr::Parameter{0, "x"}};
  const Value x = main->append(parameter).value();
  main->append(parameter);
  const std::vector<Size> at = coordinates(shape);
  const Node& view = main->append({Op::kView, {x}, {x.type()}, attr::IndexMap{at[1] + shape[2]}});
  main->set_results({view.value()});
  const std::string text = print(Module{.main = main});
  CHECK_THAT(text, ContainsSubstring("(%x: f32[n, n_2, i0_], %x_2: f32[n, n_2, i0_])"));
  CHECK_THAT(text, ContainsSubstring("symbol n_2 [1..4]"));
  CHECK(print(parse_module(text)) == text);
}

TEST_CASE("a mistake in the text has a line and a column") {
  const auto [statement, message] = GENERATE(table<std::string, std::string>({
      {"%y = frob %x", "line 2, column 6: 'frob' is not an operator"},
      {"%y = add %x, %z", "line 2, column 15: %z is not defined above"},
      {"%x = neg %x", "%x is defined twice"},
      {"%y = cast %x", "write the type of each result of this cast"},
      {"%y: f32[4] = view %x [i1]", "there is no coordinate i1 here"},
      {"%y: u8[] = fill 256", "256 does not fit in u8"},
      {"%y: f32[2] = constant {1}", "f32[2] has 2 elements, not 1"},
      {"%y = call f(%x)", "no function f is defined above"},
      {"require [1] \"open", "this string is not closed"},
  }));
  CHECK_THROWS_WITH(parse_module("func main(%x: f32[4]) {\n" + statement + "\nreturn %x }"),
                    ContainsSubstring(message));
}

TEST_CASE("truncated text is refused or is a shorter module") {
  for (size_t length = 0; length + 2 < kEveryOperator.size(); ++length) {
    const std::string_view text = kEveryOperator.substr(0, length);
    if (text.ends_with("\n}") || text.ends_with("\n}\n") || text.ends_with("\n}\n\n")) continue;
    REQUIRE_THROWS_AS(parse_module(text), InputError);
  }
}

}  // namespace
}  // namespace graphc
