// Which kernels a graph becomes, and which runs of them are shared.
#include <algorithm>

#include "core/support/error.h"
#include "ir/builder/builder.h"
#include "ir/eval/evaluator.h"
#include "ir/text/text.h"
#include "passes/pipeline.h"
#include "test/support/catch.h"

namespace graphc {
namespace {

using Names = std::vector<std::string>;

// Each launch as its source nodes, joined by blanks.
Names kernels_of(std::string_view text, std::vector<std::string> disabled = {}) {
  Module module = parse_module(text);
  run_passes(module, {.disabled = std::move(disabled), .stage = Stage::kFused});
  Names kernels;
  for (const auto& node : module.main->nodes()) {
    if (node->op != Op::kFusion) continue;
    std::string& names = kernels.emplace_back();
    for (const int source : node->origins) {
      names += (names.empty() ? "" : " ") + module.sources[source].name;
    }
  }
  return kernels;
}

constexpr std::string_view kAttention = R"(func main(%q: f32[n, 8], %k: f32[8, n]) {
  %scores: f32[n, n] = matmul %q, %k
  %p = exp %scores
  %sum: f32[n] = reduce %p by add
  %r = rsqrt %sum
  %rs: f32[n, n] = view %r [i0]
  %weights = mul %p, %rs
  %mixed: f32[n, 8] = matmul %weights, %q
  %y = tanh %mixed
  return %y })";

TEST_CASE("a row's reductions share a kernel, and a matmul takes its epilogue") {
  CHECK(kernels_of(kAttention) == Names{"scores", "p sum r rs weights", "mixed y"});
  CHECK(kernels_of(kAttention, {"fuse"}).size() == 7);
}

TEST_CASE("a value with readers in several kernels is computed once") {
  CHECK(kernels_of(R"(func main(%x: f32[4, 4]) {
    %a = exp %x  %m: f32[4, 4] = matmul %a, %x  %y = add %m, %a
    return %y })") == Names{"a", "m y"});
}

TEST_CASE("the first reader of a value stores it, unless something needs it earlier") {
  CHECK(kernels_of(R"(func main(%x: f32[4, 4]) {
    %a = exp %x  %sum: f32[4] = reduce %a by add
    return %sum, %a })") == Names{"a sum"});
  CHECK(kernels_of(R"(func main(%x: f32[4, 4]) {
    %a = exp %x  %t: f32[4, 4] = view %a [i0 + 4*i1]  %s = scan %t by add  %y = add %s, %a
    return %y })") == Names{"a", "t s", "y"});
}

TEST_CASE("a value is not left to a kernel that would compute it on a few threads") {
  CHECK(kernels_of(R"(func main(%x: f32[1, 100000]) {
    %a = exp %x  %sum: f32[1] = reduce %a by add
    return %sum, %a })") == Names{"a", "sum"});
}

TEST_CASE("cheap work is repeated across a broadcast, and costly work is not") {
  CHECK(kernels_of(R"(func main(%x: f32[4, 9], %a: f32[9], %b: f32[9]) {
    %cheap = neg %a  %costly = erf %b
    %u: f32[4, 9] = view %cheap [i1]  %v: f32[4, 9] = view %costly [i1]
    %s = add %x, %u  %y = mul %s, %v
    return %y })") == Names{"costly", "cheap u v s y"});
}

TEST_CASE("a mask is recomputed by its readers, so it never takes quadratic memory") {
  CHECK(kernels_of(R"(func main(%x: f32[n, n], %keep: bool[n]) {
    %wide: bool[n, n] = view %keep [i1]
    %zero: f32[n, n] = fill 0  %low: f32[n, n] = fill -inf
    %mask = select %wide, %zero, %low
    %a = add %x, %mask  %b = sub %x, %mask
    return %a, %b })")
            .size() == 2);
}

TEST_CASE("a convolution reads its padding in place, and a reshaped output needs no kernel") {
  CHECK(kernels_of(R"(func main(%x: f32[n, 6, 6, 8], %w: f32[8, 3, 3, 8]) {
    %c: f32[n, 6, 6, 8] = conv %x, %w low [1, 1]
    %t = tanh %c
    %y: f32[n, 288] = view %t [288*i0 + i1]
    return %y })") == Names{"c t"});
}

constexpr std::string_view kSoftmaxAttention = R"(
  func main(%q: f32[n, 8], %k: f32[8, m], %v: f32[m, 4], %mask: f32[n, m]) {
    %scores: f32[n, m] = matmul %q, %k
    %logits = add %scores, %mask
    %top: f32[n] = reduce %logits by max
    %tops: f32[n, m] = view %top [i0]
    %shifted = sub %logits, %tops
    %e = exp %shifted
    %sum: f32[n] = reduce %e by add
    %sums: f32[n, m] = view %sum [i0]
    %p = div %e, %sums
    %y: f32[n, 4] = matmul %p, %v
    return %y)";

TEST_CASE("attention is one kernel, unless something else needs its probabilities") {
  const std::string text(kSoftmaxAttention);
  CHECK(kernels_of(text + "}") == Names{"scores logits top tops shifted e sum sums p y"});
  CHECK(kernels_of(text + "}", {"attention"}).size() == 3);
  CHECK(kernels_of(text + ", %p }").size() == 3);
}

TEST_CASE("sibling projections merge, and their scales move past the product") {
  const char* text = R"(func main(%x: f32[n, 2]) {
    %wq: f32[2, 4] = constant "q" {1, 2, 3, 4, 5, 6, 7, 8}
    %wk: f32[2, 4] = constant "k" {8, 7, 6, 5, 4, 3, 2, 1}
    %q: f32[n, 4] = matmul %x, %wq
    %k: f32[n, 4] = matmul %x, %wk
    %half: f32[n, 4] = fill 0.5
    %scaled = mul %q, %half
    %t: f32[4, n] = view %k [i0 + 4*i1]
    %y: f32[n, n] = matmul %scaled, %t
    return %y })";
  CHECK(kernels_of(text).size() == 2);
  CHECK(kernels_of(text, {"scales"}).size() == 3);
  CHECK(kernels_of(text, {"siblings"}).size() == 3);
}

// Layers of x = x + tanh(x @ w) @ v, whose widths are given, optionally marked as regions.
Module layers(const std::vector<int64_t>& widths, bool marked) {
  Module module{.inputs = {{"x"}}, .outputs = {"y"}};
  Builder b;
  Value x = b.parameter("x", {DType::kF32, {Size::symbol("n"), 4}});
  const auto begin_node = [&] {
    b.site().origins = {static_cast<int>(module.sources.size())};
    module.sources.push_back({"node", "Op", static_cast<int>(module.regions.size()) - 1});
  };
  const auto weight = [&](int64_t rows, int64_t columns) {
    const auto distinct = static_cast<double>(module.sources.size());
    return b.constant(Tensor::filled(Scalar::from_double(DType::kF32, distinct), {rows, columns}));
  };
  for (const int64_t width : widths) {
    if (marked) module.regions.push_back({"Layer"});
    begin_node();
    Value y = b.matmul(x, weight(4, width));
    begin_node();
    y = b.unary(Op::kTanh, y);
    begin_node();
    y = b.matmul(y, weight(width, 4));
    begin_node();
    x = b.add(x, y);
  }
  module.main = b.finish({x});
  run_passes(module, {});
  return module;
}

TEST_CASE("equal layers become calls of one function, around an odd one") {
  const Module module = layers({8, 8, 8, 6, 8, 8}, false);
  REQUIRE(module.report.subgraphs.size() == 1);
  CHECK(module.report.subgraphs[0].calls == 5);
  CHECK(module.report.subgraphs[0].nodes == 4);
  const auto& nodes = module.main->nodes();
  CHECK(std::count_if(nodes.begin(), nodes.end(), [](auto& n) { return n->op == Op::kCall; }) == 5);
}

TEST_CASE("a marked region with other types is a variant that says why") {
  const std::vector<SubgraphReport> reports = layers({8, 6, 8}, true).report.subgraphs;
  REQUIRE(reports.size() == 2);
  CHECK(reports[0].name == "layer");
  CHECK(reports[0].calls == 2);
  CHECK(reports[1].note == "a variant of layer: it reads f32[4, 6] in place of f32[4, 8]");
}

TEST_CASE("kernels that differ only in scalars share a body once there are three") {
  const auto distinct_kernels = [](std::string_view third) {
    Module module = parse_module(fmt::format(R"(func main(%x: f32[4]) {{
      %s: f32[4] = fill 2  %t: f32[4] = fill 3  %u: f32[4] = fill {}
      %a = mul %x, %s  %b = mul %x, %t  %c = mul %x, %u
      return %a, %b, %c }})",
                                             third));
    run_passes(module, {.disabled = {"cse"}});
    const Tensor ones = Tensor::filled(Scalar::from_double(DType::kF32, 1), {4});
    CHECK(evaluate(*module.main, {{ones}})[2].at(3).to_string() == third);
    return module.report.partitions[0].kernels.size();
  };
  CHECK(distinct_kernels("3") == 2);
  CHECK(distinct_kernels("5") == 1);
}

TEST_CASE("only optional passes can be disabled") {
  CHECK_THROWS_AS(kernels_of(kAttention, {"legalize"}), InputError);
}

}  // namespace
}  // namespace graphc
