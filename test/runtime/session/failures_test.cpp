#include "core/support/error.h"
#include "runtime/session/binding.h"
#include "test/runtime/handmade_artifact.h"
#include "test/support/catch.h"

namespace graphc::test {
namespace {

namespace fs = std::filesystem;

const Size n = Size::symbol("n", {1, 8});
const Size m = Size::symbol("m");

struct Simulator {
  Driver driver = Driver::load_simulator();
  decltype(&graphcSimFailCall) fail_call =
      driver.library().get<decltype(graphcSimFailCall)>("graphcSimFailCall");
  decltype(&graphcSimClearFault) clear_fault =
      driver.library().get<decltype(graphcSimClearFault)>("graphcSimClearFault");
};

SizeBindings bind(const Shape& a, const std::vector<int64_t>& given_a, const Shape& b = {},
                  const std::vector<int64_t>& given_b = {}) {
  const manifest::TensorSpec first{"a", DType::kF32, a};
  const manifest::TensorSpec second{"b", DType::kF32, b};
  return bind_symbols(std::vector<GivenShape>{{&first, given_a}, {&second, given_b}});
}

TEST_CASE("symbols are solved from shapes in any order") {
  CHECK(bind({2 * n + 1}, {7}) == SizeBindings{{n, 3}});
  CHECK(bind({n + m, n * m}, {5, 6}, {n}, {2}) == SizeBindings{{n, 2}, {m, 3}});
}

TEST_CASE("a shape that does not fit is explained") {
  CHECK_THROWS_WITH(bind({n, 4}, {3, 5}),
                    "input 'a' has shape [3, 5], but the model expects [n, 4]: axis 1 must be 4");
  CHECK_THROWS_WITH(bind({n, 4}, {3}), ContainsSubstring("its rank must be 2"));
  CHECK_THROWS_WITH(bind({n}, {9}), ContainsSubstring("n is 9, but must be at most 8"));
  CHECK_THROWS_WITH(bind({2 * n}, {5}), ContainsSubstring("no whole n makes 2*n equal to 5"));
  CHECK_THROWS_WITH(bind({n}, {2}, {n}, {3}),
                    ContainsSubstring("input 'b'") && ContainsSubstring("n is 2 in input 'a'"));
  CHECK_THROWS_WITH(bind({n * m}, {6}), ContainsSubstring("do not determine"));
}

TEST_CASE("a wrong, mistyped or missing input is named") {
  HandmadeArtifact artifact;
  add_chain(artifact);
  Session session(artifact.load());
  CHECK_THROWS_WITH(session.set_input("z", ints({1})), "the model has no input 'z'; it has 'x'");
  CHECK_THROWS_WITH(session.set_input("x", Tensor::zeros(DType::kF64, {2})),
                    ContainsSubstring("input 'x' is f64[2], but the model expects i32[n]"));
  CHECK_THROWS_WITH(session.run(), "no value is given for the input 'x' (i32[n])");
  CHECK_THROWS_AS(session.output_view(0), InputError);
}

TEST_CASE("an input with a default need not be given") {
  HandmadeArtifact artifact;
  add_chain(artifact);
  artifact.weights.push_back({"usual", ints({10})});
  artifact.manifest.inputs[0].initial = "usual";
  Session session(artifact.load());
  session.run();
  CHECK(values_of(session.output_view(0)) == Ints{13});
  CHECK(run(session, {1, 2}) == Ints{4, 5});
}

TEST_CASE("a kernel's fault is an input error that costs no copy, and the session survives it") {
  const Device device = GENERATE(Device::kCuda, Device::kHost);
  HandmadeArtifact artifact(device);
  const int x = artifact.input("x", 2);
  artifact.steps() = {artifact.add_unless_negative(x, artifact.output("y", 2), 2, 1)};
  Session session(artifact.load());
  CHECK_THROWS_WITH(run(session, {1, -1}),
                    "an element is negative (in the kernel refuse_negative)");
  CHECK_THROWS_AS(session.output_view(0), InputError);
  CHECK(run(session, {1, 2}) == Ints{2, 3});
  CHECK(session.run().device_to_host_bytes == (device == Device::kCuda ? 8 : 0));
}

TEST_CASE("states that a failed run may have changed are refused until they are set") {
  HandmadeArtifact artifact(GENERATE(Device::kCuda, Device::kHost));
  const int first = artifact.state("first", {0});
  const int second = artifact.state("second", {0});
  artifact.steps() = {
      artifact.add(first, first, 1, 1),
      artifact.add_unless_negative(artifact.input("x", 1), artifact.output("y", 1), 1, 0),
      artifact.add(second, second, 1, 1)};
  Session session(artifact.load());
  run(session, {5});
  CHECK_THROWS_WITH(run(session, {1, 2}), ContainsSubstring("has shape"));
  CHECK(values_of(session.states()[0].tensor) == Ints{1});

  session.set_input("x", ints({-1}));
  if (GENERATE(true, false)) {
    CHECK_THROWS_WITH(session.run(), ContainsSubstring("negative"));
  } else {
    session.bind_output(0, {artifact.device});
    CHECK_THROWS_WITH((session.run_on(nullptr), session.wait()), ContainsSubstring("negative"));
  }
  CHECK_THROWS_WITH(session.states(), ContainsSubstring("the state 'first'"));
  session.set_state("first", ints({7}));
  session.set_input("x", ints({5}));
  CHECK_THROWS_WITH(session.run(), ContainsSubstring("the state 'second'"));
  session.set_state("second", ints({7}));
  session.run();
  CHECK(values_of(session.states()[1].tensor) == Ints{8});
}

TEST_CASE("a run that fails before it changes a state keeps the states") {
  HandmadeArtifact artifact(Device::kHost);
  const int runs = artifact.state("runs", {0});
  artifact.steps() = {
      artifact.add_unless_negative(artifact.input("x", 1), artifact.output("y", 1), 1, 0),
      artifact.add(runs, runs, 1, 1)};
  Session session(artifact.load());
  CHECK_THROWS_AS(run(session, {-1}), InputError);
  run(session, {1});
  CHECK(values_of(session.states()[0].tensor) == Ints{1});
}

TEST_CASE("the simulator's checks see through the arena", "[simulator]") {
  HandmadeArtifact artifact;
  const int x = artifact.input("x", 4);
  const int a = artifact.local(4);
  const int b = artifact.local(4);
  const int y = artifact.output("y", 4);
  SECTION("a read past a buffer's end") {
    artifact.steps() = {artifact.add(x, a, 5, 0), artifact.add(a, y, 4, 0)};
  }
  SECTION("a read of what only a dead buffer wrote") {
    artifact.steps() = {artifact.add(x, a, 4, 0), artifact.add(a, b, 2, 0),
                        artifact.add(b, y, 4, 0)};
  }
  Session session(artifact.load());
  CHECK_THROWS_AS(run(session, {1, 2, 3, 4}), InternalError);
  Simulator().clear_fault();
}

TEST_CASE("the failure of any driver call is reported, and leaks nothing", "[simulator]") {
  HandmadeArtifact artifact;
  const int x = artifact.input("x", n);
  const int total = artifact.state("total", {0});
  const int w = artifact.weight("w", {1, 2, 3});
  artifact.steps() = {artifact.copy(x, total, 1), artifact.read(total, m),
                      artifact.add_unless_negative(w, artifact.output("y", m), m, 1),
                      artifact.add(w, artifact.output("branch", 3), 3, 1)};
  artifact.manifest.kernels[0].variants[0].shared_bytes = 16;
  const fs::path folder = artifact.write();
  const Simulator simulator;
  const GraphcSimCounters before = simulator.driver.simulator_counters();

  uint64_t call = 1;
  for (bool fired = true; fired; ++call) {
    CAPTURE(call);
    std::string message;
    {
      // Outside the try, so that the injected failure does not land in a destructor.
      std::shared_ptr<const Model> model;
      std::optional<Session> session;
      simulator.fail_call(call, CUDA_ERROR_OUT_OF_MEMORY);
      try {
        model = Model::load(folder, {DeviceChoice::kSimulator});
        session.emplace(model);
        run(*session, {2});
      } catch (const EnvironmentError& error) {
        message = error.what();
      }
      fired = simulator.fail_call(0, 0) == 0;
      if (session) {
        session->reset_states();
        CHECK(run(*session, {2}) == Ints{2, 3});
      }
    }
    if (!message.empty()) CHECK_THAT(message, ContainsSubstring("CUDA_ERROR_OUT_OF_MEMORY"));
    CHECK(fired == !message.empty());
    const GraphcSimCounters after = simulator.driver.simulator_counters();
    REQUIRE(after.live_objects == before.live_objects);
    REQUIRE(after.live_device_bytes == before.live_device_bytes);
  }
  CHECK(call > 50);
}

TEST_CASE("a damaged artifact is refused by name") {
  HandmadeArtifact artifact(Device::kHost);
  artifact.steps() = {artifact.add(artifact.weight("w", {1, 2}), artifact.output("y", 2), 2, 1)};
  for (const char* file : {"manifest.json", "weights.safetensors", "host.so"}) {
    const fs::path& folder = artifact.write();
    fs::resize_file(folder / file, fs::file_size(folder / file) - 3);
    CHECK_THROWS_WITH(Model::load(folder), ContainsSubstring(file));
    fs::remove(folder / file);
    CHECK_THROWS_AS(Model::load(folder), InputError);
  }
  artifact.manifest.targets[0].library.clear();
  CHECK_THROWS_WITH(artifact.load(), ContainsSubstring("--emit-only"));
  artifact.manifest.targets[0].library = "host.so";
  artifact.manifest.targets[0].extensions = {"avx9000"};
  CHECK_THROWS_WITH(artifact.load(), ContainsSubstring("need a processor with avx9000"));
  artifact.weights[0].tensor = ints({1});
  CHECK_THROWS_WITH(artifact.load(), ContainsSubstring("the weight 'w' is i32[1]"));
}

}  // namespace
}  // namespace graphc::test
