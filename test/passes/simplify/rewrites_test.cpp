// Each graph-to-graph pass: IR text in, IR text out.
#include <fmt/core.h>

#include "ir/rewrite.h"
#include "ir/text/text.h"
#include "ir/verifier.h"
#include "passes/lower/lower_precision.h"
#include "passes/partition/order.h"
#include "passes/simplify/common_subexpressions.h"
#include "passes/simplify/fold_constants.h"
#include "passes/simplify/refine_sizes.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/sink_views.h"
#include "test/support/catch.h"

namespace graphc {
namespace {

std::string after(const FunctionPass& pass, std::string_view text) {
  Module module = parse_module(text);
  module.main = order_nodes(*pass(*module.main));
  verify(module);
  return print(module);
}

void check_pass(const FunctionPass& pass, std::string_view before, std::string_view expected) {
  CHECK(after(pass, before) == after(order_nodes, expected));
}

TEST_CASE("dead code goes, but a size that is in use keeps its producer") {
  const Module module = parse_module(R"(func main(%x: i64[1]) {
    %dead = neg %x
    %used = abs %x
    read_size %used [0] as k "k"
    read_size %dead [0] as j "j"
    %y: f32[k] = fill 1
    return %y })");
  std::vector<Op> ops;
  const FunctionRef cleaned = order_nodes(*module.main);
  for (const auto& node : cleaned->nodes()) ops.push_back(node->op);
  CHECK(ops == std::vector{Op::kParameter, Op::kAbs, Op::kReadSize, Op::kFill});
}

TEST_CASE("equal work and equal weights merge, in either operand order") {
  check_pass(merge_common_subexpressions, R"(func main(%x: f32[2]) {
    %v: f32[2] = constant "v" {1, 2}
    %w: f32[2] = constant "w" {1, 2}
    %a = add %x, %v  %b = add %w, %x
    %c = sub %x, %v  %d = sub %w, %x
    return %a, %b, %c, %d })",
             R"(func main(%x: f32[2]) {
    %v: f32[2] = constant "v" {1, 2}
    %a = add %x, %v  %c = sub %x, %v  %d = sub %v, %x
    return %a, %a, %c, %d })");
}

TEST_CASE("zeros of either sign, and work on different devices, stay apart") {
  const char* text = R"(func main(%x: f32[2]) {
    %p: f32[2] = fill 0  %n: f32[2] = fill -0
    %a = mul %x, %p  %b = mul %x, %n  %c = mul %x, %n @host
    return %a, %b, %c })";
  check_pass(merge_common_subexpressions, text, text);
}

TEST_CASE("only identities that hold for every float are used") {
  check_pass(simplify, R"(func main(%x: f32[2]) {
    %zero: f32[2] = fill 0  %one: f32[2] = fill 1  %two: f32[2] = fill 2  %three: f32[2] = fill 3
    %a = mul %one, %x  %b = sub %a, %zero  %c = add %b, %zero  %d = mul %c, %zero
    %e = pow %d, %two  %f = div %e, %two  %g = div %f, %three  %h = sqrt %g  %y = div %one, %h
    return %y })",
             R"(func main(%x: f32[2]) {
    %zero: f32[2] = fill 0  %half: f32[2] = fill 0.5  %three: f32[2] = fill 3
    %c = add %x, %zero  %d = mul %c, %zero
    %e = mul %d, %d  %f = mul %e, %half  %g = div %f, %three  %y = rsqrt %g
    return %y })");
}

TEST_CASE("work on weights is folded, unless it expands them") {
  const auto fold = [](const Function& main) { return fold_constants(main, weight_bytes(main)); };
  check_pass(fold, R"(func main(%x: f32[2, 2]) {
    %w: f32[2, 2] = constant "w" {1, 2, 3, 4}
    %t: f32[2, 2] = view %w [i0 + 2*i1]
    %n = neg %t
    %q: i8[2, 2] = constant "q" {1, 2, 3, 4}
    %d: f32[2, 2] = cast %q
    %a = add %x, %n  %y = mul %a, %d
    return %y })",
             R"(func main(%x: f32[2, 2]) {
    %n: f32[2, 2] = constant "w" {-1, -3, -2, -4}
    %q: i8[2, 2] = constant "q" {1, 2, 3, 4}
    %d: f32[2, 2] = cast %q
    %a = add %x, %n  %y = mul %a, %d
    return %y })");
}

TEST_CASE("a check narrows its symbol, and sizes then simplify") {
  Module module = parse_module(R"(func main(%x: f32[n], %table: f32[512]) {
    require [min(n, 1)] "not empty"
    require [1 - min(n - min(n, 512), 1)] "fits the table"
    %y: f32[min(n, 512)] = view %table [i0]
    return %y })");
  module.main = refine_sizes(module.main);
  CHECK(print(module) == print(parse_module(R"(symbol n [1..512]
    func main(%x: f32[n], %table: f32[512]) { %y: f32[n] = view %table [i0]  return %y })")));
}

TEST_CASE("input symbols that must be equal become one") {
  Module module = parse_module(R"(symbol v [2..9]
    func main(%k: f32[n], %v: f32[v], %w: f32[w], %other: f32[m]) {
    require [1 - min(max(w - v, v - w), 1)] "equal"
    require [1 - min(max(n - w, w - n), 1)] "equal too"
    require [1 - min(max(n - m, 0), 1)] "only no longer"
    return %v })");
  module.main = refine_sizes(module.main);
  const auto& parameters = module.main->parameters();
  CHECK(parameters[0].size(0) == Size::symbol("n", {2, 9}));
  CHECK(parameters[1].size(0) == parameters[0].size(0));
  CHECK(parameters[2].size(0) == parameters[0].size(0));
  CHECK(parameters[3].size(0).name() == "m");
  CHECK(std::ranges::count(module.main->nodes(), Op::kRequire, [](auto& n) { return n->op; }) == 1);
}

TEST_CASE("transposes between convolutions cancel") {
  check_pass(sink_views, R"(func main(%x: f32[1, 5, 3], %w: f32[3, 1, 3]) {
    %a: f32[1, 5, 3] = conv %x, %w
    %first: f32[1, 3, 5] = view %a [i1 + 3*i2]
    %t = tanh %first
    %last: f32[1, 5, 3] = view %t [i1 + 5*i2]
    %y: f32[1, 5, 3] = conv %last, %w
    return %y })",
             R"(func main(%x: f32[1, 5, 3], %w: f32[3, 1, 3]) {
    %a: f32[1, 5, 3] = conv %x, %w
    %t = tanh %a
    %y: f32[1, 5, 3] = conv %t, %w
    return %y })");
}

TEST_CASE("a norm after a convolution keeps its rows") {
  const char* text = R"(func main(%x: f32[1, 5, 3], %w: f32[3, 1, 3]) {
    %a: f32[1, 5, 3] = conv %x, %w
    %sum: f32[1, 5] = reduce %a by add
    %sums: f32[1, 5, 3] = view %sum [i1]
    %y = div %a, %sums
    return %y })";
  check_pass(sink_views, text, text);
}

FunctionRef to_fp16(const Function& function) {
  return lower_precision(function, DType::kF16, std::vector<bool>(function.nodes().size()));
}

TEST_CASE("fp16 narrows matmul operands and keeps the model's own types") {
  check_pass(to_fp16, R"(func main(%x: f32[2, 2], %w: f32[2, 2]) {
    %a = exp %x
    %m: f32[2, 2] = matmul %a, %w
    %y = add %m, %a
    return %y })",
             R"(func main(%x: f32[2, 2], %w: f32[2, 2]) {
    %a = exp %x
    %h: f16[2, 2] = cast %a
    %v: f16[2, 2] = cast %w
    %m: f32[2, 2] = matmul %h, %v
    %y = add %m, %a
    return %y })");
}

TEST_CASE("other readers see a rounded operand only where that changes little") {
  // `stream` defines %a, which a matmul reads, and `use` makes %y from the two.
  const auto sees_rounded = [](std::string_view stream, std::string_view use) {
    const std::string text = fmt::format(R"(func main(%x: f32[2, 2], %w: f32[2, 2]) {{
      %p: f32[2, 2] = matmul %x, %w
      %squares = mul %x, %x  %sum: f32[2] = reduce %squares by add  %r = rsqrt %sum
      %rs: f32[2, 2] = view %r [i0]
      {}  %m: f32[2, 2] = matmul %a, %w  {}
      return %y, %m }})",
                                         stream, use);
    return after(to_fp16, text).find("f32[2, 2] = cast") != std::string::npos;
  };
  CHECK(sees_rounded("%a = tanh %p", "%y = add %m, %a"));
  CHECK(sees_rounded("%a = mul %x, %rs", "%y = add %m, %a"));
  CHECK(!sees_rounded("%a = add %x, %p", "%y = add %m, %a"));
  CHECK(!sees_rounded("%a = mul %x, %rs", "%y = neg %a"));
  CHECK(!sees_rounded("%a = mul %x, %rs", "%s = add %m, %a  %t = neg %s  %y = sin %t"));
  CHECK(!sees_rounded("%a = tanh %p", "%y = floor %a"));
}

TEST_CASE("a weight too large for fp16 keeps its matmul in fp32") {
  const char* text = R"(func main(%x: f32[2, 2]) {
    %w: f32[2, 2] = constant "w" {1, 2, 3, 70000}
    %y: f32[2, 2] = matmul %x, %w
    return %y })";
  check_pass(to_fp16, text, text);
}

}  // namespace
}  // namespace graphc
