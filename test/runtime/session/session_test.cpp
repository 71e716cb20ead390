#include "test/runtime/handmade_artifact.h"
#include "test/support/catch.h"

namespace graphc::test {
namespace {

using manifest::For;
using manifest::If;
using manifest::While;

const Size n = Size::symbol("n", {0, 1000});
const Size k = Size::symbol("k", {0, 1'000'000});

uint64_t live_device_bytes(const Session& session) {
  return session.model().gpu()->driver().simulator_counters().live_device_bytes;
}

TEST_CASE("a run is one graph launch and one wait, at any size") {
  HandmadeArtifact artifact;
  add_chain(artifact);
  Session session(artifact.load());
  for (const int size : {3, 100, 3, 1000, 100}) {
    CHECK(run(session, Ints(size, size)) == Ints(size, size + 3));
    const RunStats& stats = session.run();
    CHECK(stats.kernel_launches == 3);
    CHECK(stats.graph_launches == 1);
    CHECK(stats.synchronizations == 1);
    CHECK(stats.allocations == 0);
    CHECK(stats.host_to_device_bytes == 4 * size);
    CHECK(stats.device_to_host_bytes == 4 * size);
    if (stats.simulated) CHECK(stats.simulated->global_store_bytes == 3 * 4 * size);
  }
  CHECK(run(session, {}).empty());
  CHECK(session.run().kernel_launches == 0);
}

TEST_CASE("plans and graphs for ever new sizes stay bounded") {
  HandmadeArtifact artifact;
  add_chain(artifact);
  Session session(artifact.load());
  const auto run_sizes = [&](int from, int to) {
    for (int size = from; size > to; --size) REQUIRE(run(session, Ints(size, 1)) == Ints(size, 4));
    return session.model().gpu()->driver().simulator_counters();
  };
  const GraphcSimCounters early = run_sizes(200, 100);
  const GraphcSimCounters late = run_sizes(100, 0);
  CHECK(late.live_objects == early.live_objects);
  CHECK(late.live_device_bytes == early.live_device_bytes);
  // By now a shape must come twice to be worth a graph.
  CHECK(session.stats().graph_captures == 0);
  CHECK(session.run().graph_launches == 1);
}

TEST_CASE("an output can be the next run's input") {
  HandmadeArtifact artifact;
  add_chain(artifact);
  Session session(artifact.load());
  run(session, {1, 2});
  session.set_input("x", session.output_view(0));
  session.run();
  session.run();
  CHECK(values_of(session.output_view(0)) == Ints{7, 8});
}

TEST_CASE("a cpu artifact runs without a driver") {
  HandmadeArtifact artifact(Device::kHost);
  add_chain(artifact);
  Session session(Model::load(artifact.write()));
  CHECK(session.model().device_name() == "cpu");
  CHECK(run(session, {1, 2}) == Ints{4, 5});
  CHECK(session.run().synchronizations == 0);
}

TEST_CASE("a host partition costs one more wait, and only its tensors cross") {
  HandmadeArtifact artifact;
  const int x = artifact.input("x", n);
  const int a = artifact.local(n);
  const int d = artifact.local(n);
  const int y = artifact.output("y", n);
  const manifest::Step first = artifact.add(x, a, n, 1);
  const manifest::Step last = artifact.add(d, y, n, 100);
  artifact.device = Device::kHost;
  const int b = artifact.local(n);
  const int c = artifact.local(n);
  const int w = artifact.weight("w", {5, 6, 7});
  const int z = artifact.output("y", 3);
  // The host's work on `w` depends on nothing that the device does, so it splits no graph.
  artifact.steps() = {first,
                      artifact.add(w, z, 3, 1),
                      artifact.copy(a, b, n),
                      artifact.add(b, c, n, 10),
                      artifact.copy(c, d, n),
                      last};
  Session session(artifact.load());
  CHECK(run(session, {1, 2}) == Ints{112, 113});
  CHECK(session.outputs()[1].name == "y_1");
  CHECK(values_of(session.outputs()[1].tensor) == Ints{6, 7, 8});
  const RunStats& stats = session.run();
  CHECK(stats.graph_launches == 2);
  CHECK(stats.synchronizations == 2);
  CHECK(stats.host_to_device_bytes == 16);
}

TEST_CASE("the host does not overwrite what a pending upload has yet to read") {
  HandmadeArtifact artifact;
  const int y = artifact.output("y", 2);
  artifact.device = Device::kHost;
  const int x = artifact.input("x", 1);
  const int a = artifact.local(1);
  const int b = artifact.local(1);  // takes the place of `a` in the arena
  artifact.steps() = {artifact.add(x, a, 1, 1), artifact.copy(a, y, 1, 0), artifact.add(x, b, 1, 2),
                      artifact.copy(b, y, 1, 1)};
  Session session(artifact.load());
  CHECK(run(session, {10}) == Ints{11, 12});
}

TEST_CASE("each call of a function gets its own arguments") {
  HandmadeArtifact artifact;
  using Storage = manifest::Storage;
  artifact.manifest.functions.push_back({"twice",
                                         {{"in", Storage::kParameter, 0, Device::kCuda, 8},
                                          {"middle", Storage::kLocal, 0, Device::kCuda, 8},
                                          {"out", Storage::kParameter, 1, Device::kCuda, 8}},
                                         {artifact.add(0, 1, 2, 1), artifact.add(1, 2, 2, 1)}});
  const int x = artifact.input("x", 2);
  const int w = artifact.weight("w", {20, 30});
  const int y = artifact.output("y", 2);
  const int z = artifact.output("z", 2);
  artifact.steps() = {{manifest::Call{1, {x, y}}}, {manifest::Call{1, {w, z}}}};
  Session session(artifact.load());
  CHECK(run(session, {1, 2}) == Ints{3, 4});
  CHECK(values_of(session.output_view(1)) == Ints{22, 32});
  CHECK(session.run().host_to_device_bytes == 8);
}

TEST_CASE("a state stays on its device between runs") {
  HandmadeArtifact artifact(GENERATE(Device::kCuda, Device::kHost));
  const int total = artifact.state("total", {5});
  const int y = artifact.output("y", 1);
  artifact.steps() = {artifact.add(total, y, 1, 1), artifact.copy(y, total, 1)};
  Session session(artifact.load());
  session.run();
  CHECK(session.run().host_to_device_bytes == 0);
  CHECK(values_of(session.states()[0].tensor) == Ints{7});
  session.set_state("total", ints({40}));
  session.run();
  CHECK(values_of(session.output_view(0)) == Ints{41});
  session.reset_states();
  CHECK(values_of(session.states()[0].tensor) == Ints{5});
  CHECK_THROWS_WITH(session.set_state("total", ints({1, 2})), ContainsSubstring("expects i32[1]"));
}

TEST_CASE("a size that the run reads places the buffers after it") {
  const Device device = GENERATE(Device::kCuda, Device::kHost);
  HandmadeArtifact artifact(device);
  const int x = artifact.input("x", n);
  const int a = artifact.local(k);
  const int y = artifact.output("y", k);
  artifact.steps() = {artifact.read(x, k),
                      {manifest::Require{is_less_equal(k, n), "too many elements are asked for"}},
                      artifact.add(x, a, k, 1),
                      artifact.add(a, y, k, 1)};
  Session session(artifact.load());
  CHECK(run(session, {2, 7, 9}) == Ints{4, 9});
  CHECK(run(session, {0, 7, 9}).empty());
  CHECK(run(session, {3, 7, 9}) == Ints{5, 9, 11});
  const RunStats& stats = session.run();
  CHECK(stats.allocations == 0);
  CHECK(stats.graph_captures == 0);
  CHECK(stats.graph_launches == (device == Device::kCuda ? 2 : 0));
  CHECK_THROWS_WITH(run(session, {4, 7, 9}),
                    ContainsSubstring("too many elements") && ContainsSubstring("k = 4"));
  CHECK_THROWS_WITH(run(session, {-1, 7, 9}), "the first element is -1, but must be at least 0");
}

TEST_CASE("a branch runs one side") {
  HandmadeArtifact artifact;
  const int x = artifact.input("x", 1);
  const int y = artifact.output("y", 1);
  artifact.steps() = {artifact.read(x, k),
                      {If{k, {artifact.add(x, y, 1, 10)}, {artifact.add(x, y, 1, 20)}}}};
  Session session(artifact.load());
  CHECK(run(session, {1}) == Ints{11});
  CHECK(run(session, {0}) == Ints{20});
  CHECK(run(session, {1}) == Ints{11});
}

TEST_CASE("a counted loop unrolls into one graph") {
  HandmadeArtifact artifact;
  const Size i = Size::index("i", n);
  artifact.input("x", n);
  const int seed = artifact.local(1);
  const int row = artifact.local(1);
  const int other = artifact.local(1);  // must not take the place of `seed` in the arena
  const int y = artifact.output("y", n);
  artifact.steps() = {artifact.add(artifact.weight("w", {100}), seed, 1, 0),
                      {For{i,
                           n,
                           {artifact.add(seed, row, 1, i), artifact.add(row, other, 1, 1),
                            artifact.copy(other, y, 1, i)}}}};
  Session session(artifact.load());
  CHECK(run(session, Ints(3)) == Ints{101, 102, 103});
  CHECK(session.run().graph_launches == 1);
  CHECK(session.run().host_to_device_bytes == 0);
  CHECK(run(session, {}).empty());
}

TEST_CASE("a long loop neither grows nor captures on every iteration") {
  // With `k` as an argument, no two iterations launch the same work.
  const bool body_changes = GENERATE(false, true);
  HandmadeArtifact artifact;
  const int x = artifact.input("x", 1);
  const int next = artifact.local(1);
  const int scratch = artifact.local(body_changes ? k : 1);
  const int y = artifact.output("y", 1);
  artifact.steps() = {
      artifact.copy(x, y, 1),
      artifact.read(y, k),
      {While{k,
             {artifact.add(y, scratch, 1, body_changes ? k : 0), artifact.add(y, next, 1, -1),
              artifact.copy(next, y, 1), artifact.read(y, k)}}}};
  Session session(artifact.load());
  CHECK(run(session, {2}) == Ints{0});
  const uint64_t memory = live_device_bytes(session);
  session.set_input("x", ints({500}));
  const RunStats& stats = session.run();
  CHECK(values_of(session.output_view(0)) == Ints{0});
  CHECK(stats.kernel_launches == 1000);
  CHECK(stats.graph_captures <= (body_changes ? 4 : 0));
  if (!body_changes) CHECK(stats.graph_launches == 502);
  CHECK(live_device_bytes(session) == memory);
}

TEST_CASE("a buffer that a loop appends to keeps its contents as it grows") {
  HandmadeArtifact artifact(GENERATE(Device::kCuda, Device::kHost));
  const int x = artifact.input("x", n);
  const int count = artifact.local(1);
  const int y = artifact.output("y", k);
  artifact.steps() = {artifact.copy(x, count, 1),
                      artifact.read(count, k),
                      {While{is_less(k, n),
                             {artifact.add(count, count, 1, 1), artifact.read(count, k),
                              artifact.copy(count, y, 1, k - 1)}}}};
  Session session(artifact.load());
  Ints expected;
  for (int value = 1; value <= 200; ++value) expected.push_back(value);
  CHECK(run(session, Ints(200, 0)) == expected);
}

TEST_CASE("a plugin's operator runs between launches") {
  HandmadeArtifact artifact(Device::kHost);
  artifact.manifest.plugins = {"host.so"};
  const int x = artifact.input("x", n);
  const int a = artifact.local(n);
  const int y = artifact.output("y", n);
  artifact.steps() = {
      artifact.add(x, a, n, 1),
      {manifest::PluginCall{
          "Reverse", "{}", Device::kHost, {{a, DType::kI32, {n}}}, {{y, DType::kI32, {n}}}}}};
  Session session(artifact.load());
  CHECK(run(session, {1, 2, 3}) == Ints{4, 3, 2});
}

TEST_CASE("profiling and tracing see each launch") {
  HandmadeArtifact artifact;
  add_chain(artifact);
  artifact.manifest.kernels[1].operations = n;
  Session session(artifact.load());
  session.set_input("x", ints({1, 2}));
  const std::vector<LaunchProfile> profile = session.profile();
  REQUIRE(profile.size() == 3);
  CHECK(profile[1].kernel == 1);
  CHECK(profile[1].bytes == 16);
  CHECK(profile[1].operations == 2);
  if (device_under_test() == DeviceChoice::kSimulator) {
    CHECK(profile[1].simulated->global_load_bytes == 8);
    CHECK(!profile[1].milliseconds);
  } else {
    CHECK(profile[1].milliseconds.value() > 0);
  }
  Ints seen;
  session.trace([&](int /*kernel*/, const std::vector<NamedTensor>& buffers) {
    seen.push_back(buffers[1].tensor.data<int32_t>()[0]);
  });
  CHECK(seen == Ints{2, 3, 4});
}

}  // namespace
}  // namespace graphc::test
