// The C API, through its C++ wrapper.
#include <atomic>
#include <thread>

#include "runtime/include/graphc_dlpack.h"
#include "runtime/session/routes.h"
#include "test/runtime/handmade_artifact.h"
#include "test/support/catch.h"
// Last, since its Model and Session make the names of the runtime's own ambiguous.
#include "runtime/include/graphc.hpp"

namespace graphc::test {
namespace {

constexpr GraphcMemory kHost = GRAPHC_MEMORY_HOST;
constexpr GraphcMemory kDevice = GRAPHC_MEMORY_DEVICE;

api::Model load(const HandmadeArtifact& artifact) {
  return api::Model(artifact.write(), static_cast<GraphcDevice>(device_under_test()));
}

Ints read(api::Session& session, const GraphcTensor& tensor) {
  Ints values(tensor.shape[0]);
  session.copy(tensor, kHost, values.data(), 4 * values.size());
  return values;
}

Ints read(api::Session& session, const api::Buffer& buffer, int64_t count, size_t offset = 0) {
  return read(session,
              {GRAPHC_I32, 1, &count, static_cast<char*>(buffer.data()) + offset, buffer.memory()});
}

api::Buffer filled(const api::Model& model, GraphcMemory memory, const Ints& values) {
  api::Buffer buffer(model, memory, 4 * values.size());
  const int64_t count = std::ssize(values);
  api::Session(model).copy({GRAPHC_I32, 1, &count, values.data()}, memory, buffer.data(),
                           buffer.bytes());
  return buffer;
}

void set_x(api::Session& session, const api::Buffer& buffer) {
  const auto count = static_cast<int64_t>(buffer.bytes() / 4);
  session.set_input("x", GRAPHC_I32, {count}, buffer.data(), buffer.memory());
}

int64_t bytes_copied(const api::Session& session) {
  const GraphcRunStats stats = session.stats();
  return stats.host_to_device_bytes + stats.device_to_host_bytes + stats.device_to_device_bytes +
         stats.host_to_host_bytes;
}

// y = w + 1, beside a state that counts the runs.
void add_weight_model(HandmadeArtifact& artifact, const Ints& w) {
  const int runs = artifact.state("runs", {0});
  artifact.steps() = {artifact.add(artifact.weight("w", w), artifact.output("y", 2), 2, 1),
                      artifact.add(runs, runs, 1, 1)};
}

struct CallerStream {
  CallerStream() {
    gpu->in_context([&] { stream = gpu->make_stream(); });
  }
  std::shared_ptr<const Gpu> gpu = Gpu::open(device_under_test());
  Gpu::Owned<CUstream> stream;
};

TEST_CASE("the C API describes and runs a model, and turns errors into codes") {
  HandmadeArtifact artifact;
  add_chain(artifact);
  GraphcModel* model = nullptr;
  CHECK(graphc_model_load("no/such/folder", GRAPHC_DEVICE_SIMULATOR, 0, &model) ==
        GRAPHC_BAD_INPUT);
  CHECK_THAT(graphc_last_error(), ContainsSubstring("no/such/folder"));
  REQUIRE(graphc_model_load(artifact.write().c_str(), GRAPHC_DEVICE_SIMULATOR, 0, &model) ==
          GRAPHC_OK);
  CHECK(std::string(graphc_model_device(model)) == "sim");
  CHECK(graphc_model_count(model, GRAPHC_INPUT) == 1);
  GraphcTensorInfo info;
  REQUIRE(graphc_model_describe(model, GRAPHC_OUTPUT, 0, &info) == GRAPHC_OK);
  CHECK(std::string(info.name) + info.shape_text == "y[n]");
  CHECK(info.shape[0] == -1);
  CHECK(graphc_model_describe(model, GRAPHC_STATE, 0, &info) == GRAPHC_BAD_INPUT);

  GraphcSession* session = nullptr;
  REQUIRE(graphc_session_create(model, &session) == GRAPHC_OK);
  graphc_model_free(model);
  CHECK(graphc_session_run(session) == GRAPHC_BAD_INPUT);
  CHECK(graphc_session_set_input(session, "x", nullptr) == GRAPHC_BAD_INPUT);
  Ints data = {1, 2};
  const int64_t size = 2;
  GraphcTensor tensor = {GRAPHC_I32, 1, &size, data.data()};
  REQUIRE(graphc_session_set_input(session, "x", &tensor) == GRAPHC_OK);
  data[1] = 20;
  REQUIRE(graphc_session_run(session) == GRAPHC_OK);
  REQUIRE(graphc_session_output(session, 0, &tensor) == GRAPHC_OK);
  CHECK(tensor.shape[0] == 2);
  CHECK(static_cast<const int32_t*>(tensor.data)[1] == 23);
  graphc_session_free(session);
}

TEST_CASE("inputs and outputs go by every kind of memory") {
  const Device target = GENERATE(Device::kCuda, Device::kHost);
  const GraphcMemory own = target == Device::kCuda ? kDevice : kHost;
  HandmadeArtifact artifact(target);
  add_chain(artifact);
  const api::Model model = load(artifact);
  api::Session session(model);
  for (const GraphcMemory from : {own, kHost}) {
    for (const GraphcMemory to : {own, kHost}) {
      const api::Buffer x = filled(model, from, {1, 2, 3});
      const api::Buffer y(model, to, 16);
      set_x(session, x);
      CHECK(session.output_shape(0) == std::vector<int64_t>{3});
      session.bind_output(0, y);
      session.run();
      if (from == own && to == own) CHECK(bytes_copied(session) == 0);
      CHECK(session.output(0).data == y.data());
      CHECK(read(session, y, 3) == Ints{4, 5, 6});

      // Too badly aligned for a kernel's vectors.
      session.set_input("x", GRAPHC_I32, {2}, static_cast<char*>(x.data()) + 4, from);
      session.bind_output(0, to, static_cast<char*>(y.data()) + 4, 12);
      session.run();
      CHECK(read(session, y, 3) == Ints{4, 5, 6});
      CHECK(read(session, session.output(0)) == Ints{5, 6});

      // An update in place, and then the session's own output as its input.
      set_x(session, x);
      session.bind_output(0, x);
      session.run();
      session.bind_output(0, to);
      session.run();
      CHECK(session.output(0).memory == to);
      session.set_input("x", session.output(0));
      session.run();
      session.run();
      CHECK(read(session, session.output(0)) == Ints{10, 11, 12});
    }
  }
}

TEST_CASE("host partitions read and write tensors that the caller has on the device") {
  HandmadeArtifact artifact;
  artifact.device = Device::kHost;
  add_chain(artifact);
  const api::Model model = load(artifact);
  api::Session session(model);
  const api::Buffer x = filled(model, kDevice, {1, 2});
  set_x(session, x);
  session.bind_output(0, kDevice);
  session.run();
  CHECK(session.output(0).memory == kDevice);
  CHECK(read(session, session.output(0)) == Ints{4, 5});
}

TEST_CASE("an output whose size depends on data goes to the caller's device memory") {
  HandmadeArtifact artifact;
  const Size k = Size::symbol("k", {0, 100});
  const int x = artifact.input("x", 3);
  artifact.steps() = {artifact.read(x, k), artifact.add(x, artifact.output("y", k), k, 1)};
  const api::Model model = load(artifact);
  api::Session session(model);
  const api::Buffer two = filled(model, kDevice, {2, 7, 9});
  const api::Buffer three = filled(model, kDevice, {3, 7, 9});
  const api::Buffer y(model, kDevice, 8);
  set_x(session, two);
  session.bind_output(0, y);
  CHECK(session.output_shape(0) == std::vector<int64_t>{-1});
  session.run();
  CHECK(read(session, y, 2) == Ints{3, 8});
  set_x(session, three);
  CHECK_THROWS_WITH(session.run(), "output 'y' has 12 bytes, but the memory bound to it has 8");
}

TEST_CASE("one session feeds another on the caller's stream, with no copy and no wait") {
  HandmadeArtifact artifact;
  add_chain(artifact);
  const api::Model model = load(artifact);
  const CallerStream caller;
  void* stream = GENERATE(true, false) ? caller.stream.get() : nullptr;
  const api::Buffer x = filled(model, kDevice, {0, 0});
  api::Session first(model);
  api::Session second(model);
  set_x(first, x);
  first.bind_output(0, kDevice);
  second.bind_output(0, kDevice);
  for (const unsigned char byte : {1, 2}) {
    caller.gpu->in_context([&] {
      GRAPHC_CUDA(caller.gpu->driver(), cuMemsetD8Async, address_of(x.data()), byte, 8,
                  static_cast<CUstream>(stream));
    });
    first.run_on_stream(stream);
    second.set_input("x", first.output(0));
    second.run_on_stream(stream);
    for (const api::Session* session : {&first, &second}) {
      CHECK(bytes_copied(*session) == 0);
      CHECK(session->stats().graph_launches == 1);
      CHECK(session->stats().synchronizations == 0);
    }
    CHECK(read(second, second.output(0)) == Ints(2, 0x01010101 * byte + 6));
  }
}

TEST_CASE("runs on different streams stay in order, and host inputs may change at once") {
  HandmadeArtifact artifact;
  const int x = artifact.input("x", 1);
  const int older = artifact.state("older", {0});
  const int newer = artifact.state("newer", {0});
  artifact.steps() = {artifact.copy(newer, older, 1), artifact.copy(x, newer, 1)};
  const api::Model model = load(artifact);
  const std::array<CallerStream, 2> callers;
  const GraphcMemory memory = GENERATE(kHost, kDevice);
  const std::array values = {filled(model, memory, {1}), filled(model, memory, {2})};
  api::Session session(model);
  for (int run = 0; run < 2; ++run) {
    set_x(session, values[run]);
    session.run_on_stream(callers[run].stream.get());
  }
  CHECK(read(session, session.state("older")) == Ints{1});
  CHECK(read(session, session.state("newer")) == Ints{2});
  session.set_state("older", session.state("newer"));
  CHECK(read(session, session.state("older")) == Ints{2});
  session.reset_states();
  CHECK(read(session, session.state("older")) == Ints{0});
}

TEST_CASE("bad data in a run that nobody waited for is reported by the wait") {
  HandmadeArtifact artifact;
  const int x = artifact.input("x", 2);
  artifact.steps() = {artifact.add_unless_negative(x, artifact.output("y", 2), 2, 1)};
  const api::Model model = load(artifact);
  const api::Buffer bad = filled(model, kDevice, {1, -1});
  const api::Buffer good = filled(model, kDevice, {1, 2});
  api::Session session(model);
  session.bind_output(0, kDevice);
  set_x(session, bad);
  session.run_on_stream(nullptr);
  CHECK_THROWS_WITH(session.wait(), ContainsSubstring("an element is negative"));
  CHECK_THROWS_AS(session.output(0), api::Failure);
  set_x(session, good);
  session.run();
  CHECK(read(session, session.output(0)) == Ints{2, 3});
}

TEST_CASE("tensors that keep moving are copied, and cost no more graphs") {
  HandmadeArtifact artifact;
  add_chain(artifact);
  const api::Model model = load(artifact);
  api::Session session(model);
  session.bind_output(0, kDevice);
  std::vector<api::Buffer> buffers;
  int64_t captures = 0;
  for (int run = 0; run < 20; ++run) {
    set_x(session, buffers.emplace_back(filled(model, kDevice, {run})));
    session.run();
    captures += session.stats().graph_captures;
    REQUIRE(read(session, session.output(0)) == Ints{run + 3});
  }
  CHECK(captures == kMostPlacings + 1);
  CHECK(bytes_copied(session) == 4);
  for (int run = 0; run < kRunsToRest; ++run) session.run();
  CHECK(bytes_copied(session) == 0);
}

TEST_CASE("memory that a run cannot use is refused") {
  HandmadeArtifact artifact;
  add_chain(artifact);
  artifact.steps().push_back(artifact.copy(0, artifact.output("z", 1), 1));
  const api::Model model = load(artifact);
  api::Session session(model);
  const Ints host(2);
  CHECK_THROWS_WITH(session.set_input("x", GRAPHC_I32, {2}, host.data(), kDevice),
                    ContainsSubstring("input 'x' is not in the memory of GPU 0"));
  session.set_input("x", GRAPHC_I32, {2}, host.data());
  const api::Buffer y(model, kDevice, 8);
  session.bind_output(0, kDevice, y.data(), 4);
  CHECK_THROWS_WITH(session.run(), ContainsSubstring("has 8 bytes, but the memory bound to it"));
  session.bind_output(0, y);
  session.bind_output(1, y);
  CHECK_THROWS_WITH(session.run(), "outputs 0 and 1 are bound to memory that overlaps");
  session.bind_output(1, kDevice);
  session.run();
  CHECK_THROWS_WITH(session.bind_output(0, kDevice, const_cast<void*>(session.output(1).data), 4),
                    ContainsSubstring("the session's own memory"));
  CHECK_THROWS_WITH(session.copy(session.output(0), kDevice, y.data(), 4),
                    ContainsSubstring("there is room for 4"));
}

TEST_CASE("DLPack tensors convert both ways, unless they are strided or on another device") {
  HandmadeArtifact artifact;
  add_chain(artifact);
  const api::Model model = load(artifact);
  alignas(8) std::array<char, 64> data{};
  std::array<int64_t, 3> shape = {2, 1, 3};
  for (int dtype = 0; dtype <= GRAPHC_F64; ++dtype) {
    const GraphcTensor source = {static_cast<GraphcDType>(dtype), 3, shape.data(), data.data(),
                                 dtype % 2 == 0 ? kHost : kDevice};
    DLTensor converted;
    GraphcTensor back;
    api::check(graphc_tensor_to_dlpack(model.handle(), &source, &converted));
    api::check(graphc_tensor_from_dlpack(model.handle(), &converted, &back));
    CHECK((back.dtype == source.dtype && back.memory == source.memory && back.data == source.data));
  }
  std::array<int64_t, 3> strides = {3, 77, 1};
  DLTensor given = {data.data(),  {kDLCPU, 0},    3, {kDLBfloat, 16, 1},
                    shape.data(), strides.data(), 8};
  GraphcTensor tensor;
  const auto convert = [&] {
    api::check(graphc_tensor_from_dlpack(model.handle(), &given, &tensor));
  };
  convert();
  CHECK((tensor.dtype == GRAPHC_BF16 && tensor.data == &data[8]));
  strides[0] = 4;
  CHECK_THROWS_WITH(convert(), ContainsSubstring("axis 0 has the stride 4, not 3"));
  given.device = {kDLCUDA, 5};
  CHECK_THROWS_WITH(convert(), ContainsSubstring("DLPack's device 5"));
}

TEST_CASE("new weights reach every session, which keeps its state") {
  const Device target = GENERATE(Device::kCuda, Device::kHost);
  HandmadeArtifact artifact(target);
  add_weight_model(artifact, {1, 2});
  api::Model model = load(artifact);
  api::Session session(model);
  session.run();
  HandmadeArtifact other(target);
  add_weight_model(other, {10, 20});
  model.replace_weights(other.write());
  session.run();
  CHECK(read(session, session.output(0)) == Ints{11, 21});
  CHECK(read(session, session.state("runs")) == Ints{2});

  other.weights.back().tensor = Tensor::zeros(DType::kF32, {2});
  CHECK_THROWS_WITH(model.replace_weights(other.write()), ContainsSubstring("'w' is f32[2]"));
  const char* code = target == Device::kCuda ? "kernels.ptx" : "host.so";
  write_file_atomically(other.write() / code, "other code");
  Checksums::write(other.path());
  CHECK_THROWS_WITH(model.replace_weights(other.path()), ContainsSubstring(code));
  other.steps().pop_back();
  CHECK_THROWS_WITH(model.replace_weights(other.write()),
                    ContainsSubstring("manifest.json differs"));
  session.run();
  CHECK(read(session, session.output(0)) == Ints{11, 21});
}

TEST_CASE("sessions on several threads share one set of weights, even as it is replaced",
          "[threads]") {
  const Device target = GENERATE(Device::kCuda, Device::kHost);
  std::array<HandmadeArtifact, 2> artifacts = {HandmadeArtifact(target), HandmadeArtifact(target)};
  add_weight_model(artifacts[0], {1, 2});
  add_weight_model(artifacts[1], {10, 20});
  api::Model model = load(artifacts[0]);
  artifacts[1].write();
  std::atomic<int> wrong = 0;
  std::vector<std::thread> threads(8);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      api::Session session(model);
      for (int run = 0; run < 50; ++run) {
        session.run();
        const Ints y = read(session, session.output(0));
        if (y != Ints{2, 3} && y != Ints{11, 21}) ++wrong;
        std::this_thread::yield();
      }
      if (read(session, session.state("runs")) != Ints{50}) ++wrong;
    });
  }
  for (int swap = 1; swap <= 20; ++swap) model.replace_weights(artifacts[swap % 2].path());
  for (std::thread& thread : threads) thread.join();
  CHECK(wrong == 0);
}

TEST_CASE("any driver call may fail in a run on the caller's stream or in a change of weights",
          "[simulator]") {
  HandmadeArtifact artifact;
  add_chain(artifact);
  artifact.steps().push_back(
      artifact.add(artifact.weight("w", {1, 2}), artifact.output("z", 2), 2, 1));
  artifact.write();
  const Driver driver = Driver::load_simulator();
  const auto fail_call = driver.library().get<decltype(graphcSimFailCall)>("graphcSimFailCall");
  const uint64_t objects = driver.simulator_counters().live_objects;
  uint64_t call = 1;
  for (bool fired = true; fired; ++call) {
    CAPTURE(call);
    {
      api::Model model(artifact.path(), GRAPHC_DEVICE_SIMULATOR);
      const api::Buffer x = filled(model, kDevice, {1, 2});
      api::Session keeps_old_weights(model);  // as a failure while freeing goes unreported
      api::Session session(model);
      const auto work = [&] {
        set_x(session, x);
        session.bind_output(0, kDevice);
        session.bind_output(1, kDevice);
        model.replace_weights(artifact.path());
        session.run_on_stream(nullptr);
        session.set_input("x", session.output(0));
        session.run_on_stream(nullptr);
        return read(session, session.output(0));
      };
      fail_call(call, CUDA_ERROR_OUT_OF_MEMORY);
      GraphcStatus status = GRAPHC_OK;
      try {
        work();
      } catch (const api::Failure& failure) {
        status = failure.status();
        CHECK_THAT(failure.what(), ContainsSubstring("CUDA_ERROR_OUT_OF_MEMORY"));
      }
      fired = fail_call(0, 0) == 0;
      CHECK(status == (fired ? GRAPHC_ENVIRONMENT : GRAPHC_OK));
      CHECK(work() == Ints{7, 8});
    }
    REQUIRE(driver.simulator_counters().live_objects == objects);
  }
  CHECK(call > 50);
}

TEST_CASE("a session holds no copy of the weights", "[simulator]") {
  HandmadeArtifact artifact;
  add_weight_model(artifact, Ints(100'000));
  const api::Model model = load(artifact);
  const Driver driver = Driver::load_simulator();
  const uint64_t before = driver.simulator_counters().live_device_bytes;
  api::Session session(model);
  session.run();
  CHECK(before >= 400'000);
  CHECK(driver.simulator_counters().live_device_bytes - before < 1000);
}

}  // namespace
}  // namespace graphc::test
