// graphc inside a program that uses the same GPU for work of its own.
#include <atomic>
#include <thread>

#include "test/runtime/handmade_artifact.h"
#include "test/support/catch.h"

namespace graphc::test {
namespace {

// The application's own use of the driver.
struct Application {
  template <typename Function, typename... Arguments>
  CUresult call(const char* name, Arguments... arguments) const {
    return gpu->driver().library().get<Function>(name)(arguments...);
  }

  std::shared_ptr<const Gpu> gpu = Gpu::open(device_under_test());
};

TEST_CASE("device-wide waits in another thread disturb neither side") {
  constexpr int kLaunches = 200;
  HandmadeArtifact artifact;
  const Size n = Size::symbol("n", {1, 1000});
  const int y = artifact.output("y", n);
  artifact.steps() = {artifact.add(artifact.input("x", n), y, n, 1)};
  for (int launch = 1; launch < kLaunches; ++launch) {
    artifact.steps().push_back(artifact.add(y, y, n, 1));
  }
  Session session(artifact.load());

  const Application application;
  std::atomic<int> failures = 0;
  std::jthread waiter([&](const std::stop_token& stop) {
    application.gpu->clean_up([&] {
      while (!stop.stop_requested()) {
        failures += application.call<decltype(cuCtxSynchronize)>("cuCtxSynchronize") != 0;
      }
    });
  });
  for (int size = 1; size <= 30; ++size) {
    REQUIRE(run(session, Ints(size, 5)) == Ints(size, 5 + kLaunches));
    REQUIRE(session.stats().graph_captures == 1);
  }
  waiter = {};
  CHECK(failures == 0);
}

TEST_CASE("a capture in another thread outlasts loading, running and freeing a model") {
  HandmadeArtifact artifact;
  add_chain(artifact);
  const Application application;
  const Driver& driver = application.gpu->driver();
  application.gpu->in_context([&] {
    const Gpu::Owned<CUstream> stream = application.gpu->make_stream();
    const Memory memory(application.gpu.get(), Device::kCuda, 4);
    // The strictest mode, and the one that PyTorch uses.
    REQUIRE(application.call<decltype(cuStreamBeginCapture)>(
                "cuStreamBeginCapture_v2", stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL) == 0);
    GRAPHC_CUDA(driver, cuMemsetD8Async, memory.address(), 0, 4, stream.get());
    Ints result;
    std::jthread([&] {
      try {
        Session session(artifact.load());
        result = run(session, {1, 2});
      } catch (const Error&) {
        result.clear();
      }
    }).join();
    CHECK(result == Ints{4, 5});
    CUgraph graph = nullptr;
    REQUIRE(application.call<decltype(cuStreamEndCapture)>("cuStreamEndCapture", stream.get(),
                                                           &graph) == CUDA_SUCCESS);
    GRAPHC_CUDA(driver, cuGraphDestroy, graph);
  });
}

TEST_CASE("a session follows the stream that is still writing a state's new value") {
  HandmadeArtifact artifact;
  const int total = artifact.state("total", {0});
  artifact.steps() = {artifact.add(total, artifact.output("y", 1), 1, 1)};
  Session session(artifact.load());
  const Gpu& gpu = *session.model().gpu();
  const bool in_default_stream = GENERATE(true, false);
  gpu.in_context([&] {
    const Gpu::Owned<CUstream> stream = in_default_stream ? nullptr : gpu.make_stream();
    const Memory value(&gpu, Device::kCuda, 4);
    GRAPHC_CUDA(gpu.driver(), cuMemsetD8Async, value.address(), 2, 4, stream.get());
    session.follow(stream.get());
    session.set_state("total", TensorView{DType::kI32, {1}, value.address(), Device::kCuda});
  });
  session.run();
  CHECK(values_of(session.output_view(0)) == Ints{0x02020203});
}

// A GPU gives a freed address out again, with other memory behind it.
TEST_CASE("a graph is replayed after its caller's memory was freed and allocated again") {
  constexpr int64_t kCount = 1 << 20;
  HandmadeArtifact artifact;
  const int x = artifact.input("x", kCount);
  artifact.steps() = {artifact.add(x, artifact.output("sum", 32), 32, 1),
                      artifact.copy(x, artifact.output("copy", kCount), kCount)};
  Session session(artifact.load());
  const Gpu& gpu = *session.model().gpu();
  for (int round = 0; round < 4; ++round) {
    std::array<Memory, 3> memory;
    gpu.in_context([&] {
      for (Memory& each : memory) each = Memory(&gpu, Device::kCuda, 4 * kCount);
    });
    const Tensor values = ints(Ints(kCount, round));
    session.copy(TensorView::of(values), {Device::kCuda, memory[0].address(), 4 * kCount});
    session.set_input("x", TensorView{DType::kI32, {kCount}, memory[0].address(), Device::kCuda});
    session.bind_output(0, {Device::kCuda, memory[1].address(), 4 * kCount});
    session.bind_output(1, {Device::kCuda, memory[2].address(), 4 * kCount});
    session.run();
    const std::vector<NamedTensor> outputs = session.outputs();
    CHECK(values_of(outputs[0].tensor) == Ints(32, round + 1));
    CHECK(outputs[1].tensor == values);
  }
}

}  // namespace
}  // namespace graphc::test
