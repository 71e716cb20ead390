#include <algorithm>
#include <random>

#include "core/artifact/manifest_json.h"
#include "core/artifact/manifest_targets.h"
#include "core/artifact/memory_plan.h"
#include "core/support/error.h"
#include "test/support/catch.h"

namespace graphc::manifest {
namespace {

const Size n = Size::symbol("n", {1, 64});
const Size k = Size::symbol("k");

// Has every kind of step. Its buffers are x, a, b, late, y.
Manifest example() {
  Manifest manifest{.target = "cuda", .precision = "fp32", .targets = {{"sm_80"}}};
  manifest.inputs = {{"x", DType::kF32, {n, 32}}};
  manifest.outputs = {{"y", DType::kF32, {n, 32}}};
  manifest.kernels = {
      {.name = "relu",
       .parameters = {{"in"}, {"out", true}},
       .sizes = {32 * n},
       .divisors = {n},
       .scratch_bytes = 8192,
       .variants = {{"relu_few", is_less(n, 4), 1, 32}, {"relu", 1, ceil_div(n, 4), 128}},
       .targets = {{"sm_80", {.cubin = "built/relu.cubin"}}},
       .nodes = {"a \"quoted\"\nname"}}};
  const auto buffer = [](const char* name, Storage storage, int index = 0) {
    return Buffer{name, storage, index, Device::kCuda, 128 * n};
  };
  const Buffer late{"late", Storage::kLocal, 0, Device::kCuda, k};
  const PluginTensor tensor{3, DType::kU8, {k}};
  manifest.functions = {
      {"main",
       {buffer("x", Storage::kInput), buffer("t", Storage::kLocal), buffer("t", Storage::kLocal),
        late, buffer("y", Storage::kOutput)},
       {{Call{1, {0, 1}}},
        {ReadSize{1, DType::kI32, 2, k, "a count"}},
        {Require{is_less(k, n), "too many"}},
        {While{k, {{Launch{0, {1, 2}}}, {Copy{2, 4, 128 * n}}}}},
        {If{k, {{For{Size::index("i", k), k, {{Copy{4, 3, 1, Size::index("i", k)}}}}}}}},
        {PluginCall{"Op", "{}", Device::kCuda, {tensor}, {tensor}}}}},
      {"block",
       {buffer("in", Storage::kParameter), buffer("out", Storage::kParameter, 1)},
       {{Launch{0, {0, 1}}}}}};
  manifest.report.partitions = {{.nodes = {"relu"}, .bytes_in = 4 * n}};
  manifest.report.operators = {{.name = "Op", .count = 1, .supported = false}};
  return manifest;
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST_CASE("a manifest reads back as it was written") {
  const std::string text = to_json(example());
  CHECK_THAT(text, ContainsSubstring(R"("n": {"min": 1, "max": 64})"));
  CHECK_THAT(text, ContainsSubstring(R"({"launch": "relu", "buffers": ["in", "out"]})"));
  CHECK_THAT(text, ContainsSubstring(R"({"call": "block", "buffers": ["x", 1]})"));
  const Manifest read = from_json(text);
  CHECK(to_json(read) == text);
  CHECK(read.inputs[0].shape == Shape{n, 32});
  CHECK(read.kernels[0].variants[0].condition == is_less(n, 4));
  CHECK(read.kernels[0].variants[1].condition == 1);
  CHECK(read.kernels[0].variants[1].blocks == ceil_div(n, 4));
  CHECK(read.kernels[0].divisors == Shape{n});
  CHECK(!read.report.operators[0].supported);
}

TEST_CASE("a manifest lists the features of the runtime that it uses") {
  Manifest manifest = example();
  CHECK_THAT(to_json(manifest), ContainsSubstring(R"("needs": [],)"));
  manifest.plugins = {"plugins/op.so"};
  manifest.kernels[0].targets["sm_80"].variants = {{.threads = 32, .tensor_maps = {{}}}};
  CHECK_THAT(to_json(from_json(to_json(manifest))),
             ContainsSubstring(R"("needs": ["plugins", "tensor_maps"],)"));
}

TEST_CASE("a GPU takes the most demanding cubin that it runs, else the PTX") {
  Kernel kernel;
  for (const char* name : {"sm_80", "sm_86", "sm_90", "sm_90a", "sm_100", "sm_103z"})
    kernel.targets[name].cubin = name;
  kernel.targets["sm_89"];  // not built
  CHECK(best_gpu_target(kernel, 80) == "sm_80");
  CHECK(best_gpu_target(kernel, 89) == "sm_86");
  CHECK(best_gpu_target(kernel, 90) == "sm_90a");
  CHECK(best_gpu_target(kernel, 91) == "sm_90");
  CHECK(best_gpu_target(kernel, 103) == "sm_100");
  CHECK(best_gpu_target(kernel, 120).empty());
}

TEST_CASE("symbols that share a name stay distinct") {
  Manifest manifest = example();
  manifest.inputs[0].shape = {n, Size::symbol("n", {2, 3})};
  const Shape shape = from_json(to_json(manifest)).inputs[0].shape;
  CHECK(shape == Shape{n, Size::symbol("n_2", {2, 3})});
}

TEST_CASE("a newer or damaged manifest is refused") {
  const std::string text = to_json(example());
  const auto with = [&](const char* from, const char* to) {
    return from_json(replaced(text, from, to));
  };
  CHECK_THROWS_WITH(with("\"format_version\": 2", "\"format_version\": 7"),
                    ContainsSubstring("format version 7"));
  CHECK_THROWS_WITH(with("\"needs\": [", "\"needs\": [\"time_travel\", \"plugins\""),
                    ContainsSubstring("needs a runtime with 'time_travel', which"));
  CHECK_THROWS_WITH(with("\"sm_80\": {", "\"sm_86\": {"), ContainsSubstring("code for 'sm_86'"));
  CHECK_THROWS_WITH(from_json(text.substr(0, text.size() / 2)), ContainsSubstring("not JSON"));
  CHECK_THROWS_WITH(with("[\"x\", 1]", "[\"x\", 9]"), ContainsSubstring("there is no buffer 9"));
  CHECK_THROWS_WITH(with("[\"x\", 1]", "[\"x\"]"), ContainsSubstring("there is no argument 1"));
  CHECK_THROWS_WITH(with("[\"in\", \"out\"]", "[\"in\"]"), ContainsSubstring("takes 2 buffers"));
  CHECK_THROWS_WITH(with("\"launch\": \"relu\"", "\"launch\": 3"), ContainsSubstring("kernel 3"));
  CHECK_THROWS_WITH(with("\"launch\": \"relu\", \"buffers\": [\"in\"",
                         "\"call\": \"block\", \"buffers\": [\"in\""),
                    ContainsSubstring("calls itself"));
  CHECK_THROWS_WITH(with("\"32*n\"", "\"32*q\""), ContainsSubstring("'q' is not declared"));
  CHECK_THROWS_WITH(with("built/relu", "../relu"), ContainsSubstring("leaves the artifact"));
  CHECK_THROWS_WITH(with("\"threads\": 128", "\"threads\": []"),
                    ContainsSubstring("threads: expected an integer"));
  CHECK_THROWS_WITH(with("\"threads\": 128", "\"threads\": 128, \"condition\": 0"),
                    ContainsSubstring("a variant for all sizes"));
  CHECK_THROWS_WITH(with("8192", "64"), ContainsSubstring("too few for its counters"));
  CHECK_THROWS_AS(from_json("[]"), InputError);
}

TEST_CASE("a buffer that a loop reads lives through the loop, and a late one is not planned") {
  const FlatProgram program = flatten(example());
  const MemoryPlan plan = plan_memory(program, {{n, 2}});
  CHECK(!plan.complete);
  CHECK(plan.offsets[3] == -1);
  CHECK(program.slots[1].last > program.slots[2].last);
  CHECK(plan.cuda.peak_live_bytes == 3 * 256);
  CHECK(plan.cuda.arena_bytes == 3 * 256);
  CHECK(plan.host.arena_bytes == 2 * 256);
}

// Each buffer is born in its own step. One in `long_lived` lasts up to `reach` steps.
std::vector<Lifetime> random_lifetimes(unsigned seed, int count, unsigned long_lived, int reach) {
  std::mt19937 random(seed);
  std::vector<Lifetime> buffers;
  for (int step = 0; step < count; ++step) {
    const auto span = 1 + random() % (random() % long_lived == 0 ? reach : 3);
    const auto bytes = (1 + random() % 4) << (8 + random() % 6);
    buffers.push_back({static_cast<int64_t>(bytes), step, step + static_cast<int>(span)});
  }
  return buffers;
}

bool is_sound(const std::vector<Lifetime>& buffers, const Placement& placement) {
  const std::vector<int64_t>& offsets = placement.offsets;
  for (size_t a = 0; a < buffers.size(); ++a) {
    const int64_t end = offsets[a] + buffers[a].bytes;
    if (offsets[a] % kArenaAlignment != 0 || end > placement.size.arena_bytes) return false;
    for (size_t b = a + 1; b < buffers.size() && buffers[b].first <= buffers[a].last; ++b) {
      if (offsets[b] < end && offsets[a] < offsets[b] + buffers[b].bytes) return false;
    }
  }
  return true;
}

void check_placement(const std::vector<Lifetime>& buffers) {
  const Placement placement = place_buffers(buffers);
  CHECK(is_sound(buffers, placement));
  CHECK(placement.size.arena_bytes >= placement.size.peak_live_bytes);
  CHECK(placement.size.arena_bytes * 100 <= placement.size.peak_live_bytes * 115);
}

TEST_CASE("placement is sound, and within 15% of the peak") {
  for (unsigned seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    check_placement(random_lifetimes(seed, 300, 2 + seed % 8, 10 + 5 * static_cast<int>(seed)));
  }
}

TEST_CASE("100,000 buffers are placed as well, whether few or many are alive at once") {
  check_placement(random_lifetimes(1, 100'000, 8, 40));
  check_placement(random_lifetimes(2, 100'000, 20, 10'000));
}

}  // namespace
}  // namespace graphc::manifest
