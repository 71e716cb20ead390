// What must hold for every graph, checked on seeded random ones. GRAPHC_TEST_SEEDS asks for more.
#include <cstdlib>

#include "core/tensor/compare.h"
#include "ir/eval/evaluator.h"
#include "ir/text/text.h"
#include "ir/verifier.h"
#include "passes/pipeline.h"
#include "test/passes/random_graph.h"
#include "test/support/catch.h"

namespace graphc {
namespace {

int seed_count() {
  const char* given = std::getenv("GRAPHC_TEST_SEEDS");
  return given != nullptr ? std::stoi(given) : 300;
}

std::vector<Tensor> results_of(const Module& module) {
  std::vector<Tensor> results;
  for (const int64_t size : {1, 5}) {
    for (Tensor& result : evaluate(*module.main, test::random_arguments(module, size))) {
      results.push_back(std::move(result));
    }
  }
  return results;
}

// Passes may round differently, and a result may be a small difference of values near 1.
bool agrees(const Tensor& got, const Tensor& expected) {
  if (got.shape() != expected.shape() || got.dtype() != expected.dtype()) return false;
  for (int64_t i = 0; i < got.element_count(); ++i) {
    if (got.data<float>()[i] != Approx(expected.data<float>()[i]).margin(1e-4).epsilon(1e-4)) {
      return false;
    }
  }
  return true;
}

TEST_CASE("no pass changes a result, and partitions stay acyclic") {
  const std::vector<std::string_view> optional = optional_passes();
  int with_reuse = 0;
  int with_boundaries = 0;
  for (int seed = 0; seed < seed_count(); ++seed) {
    CAPTURE(seed);
    Module module = test::random_module(seed, 2 + seed % 19, seed % 3 == 0 ? 15 : 0);
    const std::vector<Tensor> expected = results_of(module);
    std::string before = print(module);
    PassOptions options;
    if (seed % 4 == 3) options.disabled.emplace_back(optional[seed / 4 % optional.size()]);
    options.observer = [&](std::string_view pass, const Module& current, double /*seconds*/) {
      const std::string after = print(current);
      INFO("after " << pass << ":\n" << after << "\nbefore it:\n" << before);
      const std::vector<Tensor> got = results_of(current);
      REQUIRE(got.size() == expected.size());
      for (size_t i = 0; i < got.size(); ++i) {
        INFO("result " << i << ": " << compare_tensors(got[i], expected[i], 1e-4).summary);
        REQUIRE(agrees(got[i], expected[i]));
      }
      before = after;
    };
    REQUIRE_NOTHROW(run_passes(module, options));

    const std::vector<PartitionReport>& partitions = module.report.partitions;
    for (int id = 1; id < std::ssize(partitions); ++id) {
      REQUIRE(partitions[id].device != partitions[id - 1].device);
      for (const int earlier : partitions[id].after) REQUIRE(earlier < id);
    }
    with_reuse += module.report.subgraphs.empty() ? 0 : 1;
    with_boundaries += partitions.size() > 1 ? 1 : 0;
  }
  CHECK(with_reuse > seed_count() / 10);
  CHECK(with_boundaries > seed_count() / 10);
}

TEST_CASE("any module reads back from its text") {
  for (int seed = 0; seed < seed_count() / 3; ++seed) {
    CAPTURE(seed);
    Module module = test::random_module(seed, 15, 15);
    if (seed % 2 == 0) run_passes(module, {});
    const std::string text = print(module, {.all_weights = true});
    const Module parsed = parse_module(text);
    verify(parsed);
    REQUIRE(print(parsed, {.all_weights = true}) == text);
    REQUIRE(results_of(parsed) == results_of(module));
  }
}

}  // namespace
}  // namespace graphc
