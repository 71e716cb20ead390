#include "passes/partition/partition.h"

#include <bit>
#include <random>

#include "core/support/error.h"
#include "ir/eval/evaluator.h"
#include "ir/text/text.h"
#include "ir/verifier.h"
#include "test/support/catch.h"

namespace graphc {
namespace {

using Names = std::vector<std::string>;

Module partitioned(std::string_view text) {
  Module module = parse_module(text);
  verify(module);
  partition(module);
  verify(module);
  return module;
}

void check_partition(std::string_view before, std::string_view after) {
  CHECK(print(partitioned(before)) == print(parse_module(after)));
}

TEST_CASE("a diamond through the host takes three partitions, and explains them") {
  const Module module = partitioned(R"(func main(%x: f32[n]) {
    %a = exp %x
    %b = erf %a @host
    %c = add %a, %b
    return %c })");
  const std::vector<PartitionReport>& reports = module.report.partitions;
  REQUIRE(reports.size() == 3);
  CHECK(reports[1].device == Device::kHost);
  CHECK(reports[1].nodes == Names{"b"});
  CHECK(reports[1].forced_by == "b");
  CHECK(reports[1].reason ==
        "'b' (erf) runs on the host, as --host-ops asks, and needs 'a' (exp) from partition 0");
  CHECK(reports[1].bytes_in.to_string() == "4*n");
  CHECK(reports[2].after == std::vector{0, 1});
  REQUIRE(module.report.operators.size() == 3);
  CHECK(module.report.operators[1].name == "erf");
  CHECK(module.report.operators[1].on_host == 1);
}

TEST_CASE("siblings share partitions, and a value crosses once") {
  check_partition(R"(func main(%x: f32[4]) {
    %a = exp %x  %b = erf %a @host  %c = neg %b
    %d = sin %x  %e = add %a, %d @host  %f = add %e, %b
    return %c, %f })",
                  R"(func main(%x: f32[4]) {
    %a = exp %x  %d = sin %x
    %ha = transfer %a @host/1  %hd = transfer %d @host/1
    %b = erf %ha @host/1  %e = add %ha, %hd @host/1
    %gb = transfer %b @cuda/2  %ge = transfer %e @cuda/2
    %c = neg %gb @cuda/2  %f = add %ge, %gb @cuda/2
    return %c, %f })");
}

TEST_CASE("a broadcast happens after the transfer") {
  check_partition(R"(func main(%x: f32[8, 4], %s: f32[4]) {
    %a = exp %s  %wide: f32[8, 4] = view %a [i1]  %y = mul %x, %wide @host
    return %y })",
                  R"(func main(%x: f32[8, 4], %s: f32[4]) {
    %a = exp %s  %ha = transfer %a @host/1
    %wide: f32[8, 4] = view %ha [i1] @host/1  %y = mul %x, %wide @host/1
    return %y })");
}

TEST_CASE("views and work on weights wait for their readers") {
  check_partition(R"(func main(%x: f32[2]) {
    %packed: i8[] = constant {3}  %w: f32[] = cast %packed  %wide: f32[2] = view %w [0]
    %a = exp %x  %b = erf %a @host  %y = mul %b, %wide
    return %y })",
                  R"(func main(%x: f32[2]) {
    %a = exp %x  %ha = transfer %a @host/1  %b = erf %ha @host/1  %gb = transfer %b @cuda/2
    %packed: i8[] = constant {3}  %w: f32[] = cast %packed @cuda/2
    %wide: f32[2] = view %w [0] @cuda/2  %y = mul %gb, %wide @cuda/2
    return %y })");
}

TEST_CASE("a size read from data orders nodes, and copies no tensor") {
  check_partition(R"(func main(%x: i64[1]) {
    %a = neg %x @host
    read_size %a [0] as k
    require [k] "empty"
    %r: f32[k] = fill 1  %y = exp %r  %guarded = abs %x
    return %y, %guarded })",
                  R"(func main(%x: i64[1]) {
    %a = neg %x @host
    read_size %a [0] as k @host
    require [k] "empty" @host
    %r: f32[k] = fill 1  %y = exp %r @cuda/1  %guarded = abs %x @cuda/1
    return %y, %guarded })");
}

TEST_CASE("a state stays on the device that updates it") {
  const Module module = partitioned(R"(func main(%x: f32[1], state %s: f32[1] = f32[1] {0}) {
    %y = erf %s @host  %next = add %s, %x
    return %y, state %next })");
  CHECK(module.main->parameters()[1].node->device == Device::kCuda);
  CHECK_THAT(print(module), ContainsSubstring("transfer %s @host/1"));
  CHECK(module.report.partitions[1].reason ==
        "'y' (erf) runs on the host, as --host-ops asks, unlike partition 0");
}

TEST_CASE("a loop body brings its values to the other device and back") {
  const std::string main = R"(func main(%x: f32[4]) {
    %y: f32[4] = for %x carried 1 each t below [3] do body
    return %y })";
  check_partition("func body(%v: f32[4]) { %e = erf %v @host  return %e }" + main,
                  R"(func body(%v: f32[4]) {
    %h = transfer %v @host  %e = erf %h @host  %g = transfer %e
    return %g })" + main);
}

TEST_CASE("a graph that computes nothing has one partition") {
  CHECK(partitioned("func main(%x: f32[4]) { return %x }").report.partitions.size() == 1);
}

struct RandomDag {
  std::string text;
  std::vector<uint32_t> needs;  // for each node, a bit for each of its operands
  uint32_t on_host = 0;
};

RandomDag random_dag(int nodes, std::mt19937& random) {
  RandomDag dag{.text = "func main(%x: f32[2]) {\n"};
  std::string results = "%x";
  for (int node = 0; node < nodes; ++node) {
    dag.needs.push_back(0);
    const auto operand = [&]() -> std::string {
      const int back = 1 + static_cast<int>(random() % 6);
      if (back > node) return "%x";
      dag.needs.back() |= 1U << (node - back);
      return fmt::format("%{}", node - back);
    };
    const std::string left = operand();
    const bool host = random() % 3 == 0;
    dag.on_host |= host ? 1U << node : 0;
    dag.text += fmt::format("%{} = sub {}, {} {}\n", node, left, operand(), host ? "@host" : "");
    results += fmt::format(", %{}", node);
  }
  dag.text += "return " + results + "}";
  return dag;
}

// Tries every way to take the nodes, one runnable set of a single device at a time.
int brute_force_minimum(const RandomDag& dag) {
  const uint32_t all = (1U << dag.needs.size()) - 1;
  std::vector<int> fewest(all + 1, 100);
  fewest[0] = 0;
  for (uint32_t done = 0; done < all; ++done) {
    if (fewest[done] == 100) continue;
    for (const uint32_t candidates : {dag.on_host & ~done, all & ~dag.on_host & ~done}) {
      for (uint32_t taken = candidates; taken != 0; taken = (taken - 1) & candidates) {
        uint32_t needed = 0;
        for (uint32_t rest = taken; rest != 0; rest &= rest - 1) {
          needed |= dag.needs[std::countr_zero(rest)];
        }
        if ((needed & ~(done | taken)) != 0) continue;
        fewest[done | taken] = std::min(fewest[done | taken], fewest[done] + 1);
      }
    }
  }
  return fewest[all];
}

TEST_CASE("partitions are acyclic, as few as brute force finds, and keep the results") {
  const Tensor x = Tensor::from_vector(DType::kF32, {2}, std::vector{1.5F, -2.0F});
  for (int seed = 0; seed < 400; ++seed) {
    std::mt19937 random(seed);
    const RandomDag dag = random_dag(1 + seed % 12, random);
    CAPTURE(seed, dag.text);
    const Module module = partitioned(dag.text);
    const std::vector<PartitionReport>& reports = module.report.partitions;
    REQUIRE(std::ssize(reports) == brute_force_minimum(dag));

    std::vector<int> partition_of(dag.needs.size(), -1);
    for (int id = 0; id < std::ssize(reports); ++id) {
      REQUIRE((reports[id].after.empty() || reports[id].after.back() < id));
      for (const std::string& name : reports[id].nodes) partition_of[std::stoi(name)] = id;
    }
    for (size_t node = 0; node < dag.needs.size(); ++node) {
      const bool on_host = reports.at(partition_of[node]).device == Device::kHost;
      REQUIRE(on_host == ((dag.on_host >> node & 1) != 0));
      for (uint32_t rest = dag.needs[node]; rest != 0; rest &= rest - 1) {
        REQUIRE(partition_of[std::countr_zero(rest)] <= partition_of[node]);
      }
    }
    REQUIRE(evaluate(*module.main, {&x, 1}) == evaluate(*parse_module(dag.text).main, {&x, 1}));
  }
}

TEST_CASE("a deep chain does not overflow the stack") {
  constexpr int kNodes = 100'000;
  std::string text = "func main(%0: f32[2]) {\n";
  for (int node = 1; node <= kNodes; ++node) {
    text += fmt::format("%{} = neg %{} {}\n", node, node - 1, node % 1000 == 500 ? "@host" : "");
  }
  CHECK(partitioned(text + fmt::format("return %{} }}", kNodes)).report.partitions.size() == 201);
}

}  // namespace
}  // namespace graphc
