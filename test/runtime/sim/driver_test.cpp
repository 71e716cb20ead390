// The rules of the driver: contexts, launch limits, ordering between streams, and capture.
#include <dlfcn.h>
#include <unistd.h>

#include <thread>

#include "test/runtime/sim/harness.h"

namespace graphc::sim_test {
namespace {

constexpr const char* kPtx = R"(
.version 9.0
.target sm_80
.address_size 64

.entry increment(.param .u64 address) {
  .reg .b64 pointer;
  ld.param.u64 pointer, [address];
  red.global.add.u32 [pointer], 1;
}

.entry bounded() .maxntid 128, 1, 1 {
  .shared .b8 tile[1024];
  st.shared.u8 [tile], 0;
}
)";

CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
  CUstream stream = nullptr;
  ok(cuStreamCreate(&stream, flags));
  return stream;
}

CUevent record(CUstream stream) {
  CUevent event = nullptr;
  ok(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  ok(cuEventRecord(event, stream));
  return event;
}

// A counter in mapped host memory, which shows how many kernels have run so far.
struct Fixture {
  Fixture() {
    ok(cuMemHostAlloc(reinterpret_cast<void**>(&count), 4, CU_MEMHOSTALLOC_DEVICEMAP));
    ok(cuMemHostGetDevicePointer(&mapped, count, 0));
    *count = 0;
  }

  CUresult increment(CUstream on) const {
    return launch(module["increment"], {.threads = 1, .stream = on}, mapped);
  }
  void begin_capture(CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) const {
    ok(cuStreamBeginCapture(stream, mode));
  }
  CUresult end_capture() { return cuStreamEndCapture(stream, &graph); }
  CUresult replay() const {
    CUgraphExec executable = nullptr;
    ok(cuGraphInstantiate(&executable, graph, 0));
    ok(cuGraphLaunch(executable, stream));
    ok(cuGraphExecDestroy(executable));
    return cuStreamSynchronize(stream);
  }

  Context context;
  Module module{kPtx};
  CUstream stream = new_stream();
  CUstream other = new_stream();
  CUgraph graph = nullptr;
  int* count = nullptr;
  CUdeviceptr mapped = 0;
};

CUresult on_another_thread(bool with_context, const std::function<CUresult()>& call) {
  CUcontext context = nullptr;
  ok(cuCtxGetCurrent(&context));
  CUresult result = CUDA_SUCCESS;
  std::thread([&] {
    if (with_context) cuCtxPushCurrent(context);
    result = call();
  }).join();
  return result;
}

}  // namespace

TEST_CASE("the library exports the versioned entry points, and nothing of its insides") {
  CHECK(dlsym(RTLD_DEFAULT, "cuMemAlloc_v2") == reinterpret_cast<void*>(&cuMemAlloc));
  CHECK(dlsym(RTLD_DEFAULT, "cuMemAlloc") == nullptr);
  CHECK(dlsym(RTLD_DEFAULT, "_ZN6graphc3sim10last_errorEv") == nullptr);
}

TEST_CASE_METHOD(Fixture, "calls need a context, live handles and sane arguments") {
  CUdeviceptr address = 0;
  CUmodule loaded = nullptr;
  CUfunction function = nullptr;
  float milliseconds = 0;
  CHECK(on_another_thread(false, cuCtxSynchronize) == CUDA_ERROR_INVALID_CONTEXT);
  CHECK(on_another_thread(true, cuCtxSynchronize) == CUDA_SUCCESS);
  CHECK(cuMemAlloc(&address, 0) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuMemAlloc(&address, SIZE_MAX) == CUDA_ERROR_OUT_OF_MEMORY);
  CHECK(cuMemAlloc(nullptr, 4) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuMemFree(allocate(8) + 4) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuMemsetD32(allocate(8), 0, 3) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuMemcpyHtoD(allocate(8), count, 8) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuModuleLoadData(&loaded, "\177ELF") == CUDA_ERROR_NO_BINARY_FOR_GPU);
  CHECK(cuModuleLoadData(&loaded, ".version 9.0 .target sm_90") == CUDA_ERROR_NO_BINARY_FOR_GPU);
  CHECK(cuModuleGetFunction(&function, module.handle(), "absent") == CUDA_ERROR_NOT_FOUND);
  CHECK(cuEventElapsedTime(&milliseconds, record(stream), record(stream)) ==
        CUDA_ERROR_NOT_SUPPORTED);
  ok(cuStreamDestroy(other));
  CHECK(increment(other) == CUDA_ERROR_INVALID_HANDLE);
}

TEST_CASE_METHOD(Fixture, "the host cannot read a device address") {
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  CHECK(write(ends[1], reinterpret_cast<void*>(upload(std::vector<int>(1))), 4) == -1);
  CHECK(errno == EFAULT);
  close(ends[0]);
  close(ends[1]);
}

TEST_CASE_METHOD(Fixture, "launch limits") {
  CUfunction bounded = module["bounded"];
  constexpr CUresult kRefused = CUDA_ERROR_INVALID_VALUE;
  CHECK(launch(bounded, {.blocks = 0}) == kRefused);
  CHECK(launch(bounded, {.blocks_y = 65536}) == kRefused);
  CHECK(launch(bounded, {.threads = 128}) == CUDA_SUCCESS);
  CHECK(launch(bounded, {.threads = 129}) == kRefused);
  CHECK(launch(module["increment"], {.threads = 1025}, mapped) == kRefused);
  CHECK(launch(bounded, {.shared_bytes = 47 << 10}) == CUDA_SUCCESS);
  CHECK(launch(bounded, {.shared_bytes = (47 << 10) + 1}) == kRefused);
  CHECK_THAT(graphcSimLastError(), ContainsSubstring("cuFuncSetAttribute"));
  constexpr auto kLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  CHECK(cuFuncSetAttribute(bounded, kLimit, (162 << 10) + 1) == kRefused);
  CHECK(cuFuncSetAttribute(bounded, kLimit, 162 << 10) == CUDA_SUCCESS);
  CHECK(launch(bounded, {.shared_bytes = 162 << 10}) == CUDA_SUCCESS);
  ok(cuCtxSynchronize());
}

TEST_CASE_METHOD(Fixture, "work runs only when something waits for it") {
  ok(increment(stream));
  CUevent first = record(stream);
  ok(increment(stream));
  ok(cuStreamSynchronize(other));
  ok(cuStreamSynchronize(nullptr));
  CHECK(cuEventQuery(first) == CUDA_ERROR_NOT_READY);
  CHECK(*count == 0);
  ok(cuStreamWaitEvent(other, first, 0));
  ok(cuStreamSynchronize(other));
  CHECK(*count == 1);
  while (cuStreamQuery(stream) == CUDA_ERROR_NOT_READY) continue;
  CHECK(*count == 2);
  ok(increment(new_stream(CU_STREAM_DEFAULT)));
  ok(cuStreamSynchronize(nullptr));
  CHECK(*count == 3);
}

TEST_CASE_METHOD(Fixture, "copies are as late as a device may make them") {
  const CUdeviceptr word = upload(std::vector<int>{1});
  int pageable = 2;
  SECTION("a pinned source is read when the stream gets there") {
    ok(cuMemcpyHtoDAsync(word, count, 4, stream));
    *count = 5;
    ok(cuMemcpyDtoHAsync(&pageable, word, 4, stream));
    CHECK(pageable == 2);
    ok(cuStreamSynchronize(stream));
    CHECK(pageable == 5);
  }
  SECTION("a non-blocking stream overtakes a copy on the null stream") {
    ok(cuMemcpyHtoD(word, &pageable, 4));
    pageable = 3;
    ok(cuMemcpyDtoHAsync(count, word, 4, stream));
    ok(cuStreamSynchronize(stream));
    CHECK(*count == 1);
    CHECK(download<int>(word, 1)[0] == 2);
  }
  SECTION("a large copy arrives whole") {
    const std::vector<uint64_t> values = random_bits(400'001, 1);
    CHECK(download<uint64_t>(upload(values), values.size()) == values);
  }
}

TEST_CASE_METHOD(Fixture, "a host function runs in stream order and may not call the driver") {
  ok(increment(stream));
  ok(cuLaunchHostFunc(
      stream, [](void* value) { *static_cast<int*>(value) *= cuCtxSynchronize(); }, count));
  ok(increment(stream));
  ok(cuStreamSynchronize(stream));
  CHECK(*count == CUDA_ERROR_NOT_PERMITTED + 1);
}

TEST_CASE_METHOD(Fixture, "a fault surfaces at the wait, and stays") {
  ok(launch(module["increment"], {.stream = stream}, CUdeviceptr{0}));
  ok(increment(stream));
  CHECK(cuStreamSynchronize(stream) == CUDA_ERROR_ILLEGAL_ADDRESS);
  CHECK(cuStreamSynchronize(other) == CUDA_ERROR_ILLEGAL_ADDRESS);
  CHECK_THAT(graphcSimLastError(), ContainsSubstring("red.global.add.u32 [pointer], 1;"));
  CHECK(*count == 0);
}

TEST_CASE_METHOD(Fixture, "a captured graph runs at each launch, and not before") {
  begin_capture();
  ok(cuStreamWaitEvent(other, record(stream), 0));
  ok(cuMemsetD32Async(mapped, 10, 1, stream));
  int expected = 11;
  SECTION("a branch that waits") {
    ok(cuStreamWaitEvent(other, record(stream), 0));
  }
  SECTION("a branch that forgets to wait runs first") {
    expected = 10;
  }
  ok(increment(other));
  ok(cuStreamWaitEvent(stream, record(other), 0));
  ok(end_capture());
  ok(cuCtxSynchronize());
  for (int run = 0; run < 2; ++run) {
    CHECK(*count == 0);
    ok(replay());
    CHECK(std::exchange(*count, 0) == expected);
  }
}

TEST_CASE_METHOD(Fixture, "nodes of a graph that share memory must be ordered") {
  const CUdeviceptr words = allocate(16);
  const bool waits = GENERATE(false, true);
  const CUdeviceptr target = words + GENERATE(0, 4, 12);
  begin_capture();
  ok(cuStreamWaitEvent(other, record(stream), 0));
  ok(cuMemcpyDtoDAsync(words + 4, words, 4, stream));
  if (waits) ok(cuStreamWaitEvent(other, record(stream), 0));
  ok(cuMemsetD32Async(target, 1, 1, other));
  ok(cuStreamWaitEvent(stream, record(other), 0));
  if (waits || target == words + 12) return ok(end_capture());
  CHECK(end_capture() == CUDA_ERROR_LAUNCH_FAILED);
  CHECK_THAT(graphcSimLastError(), ContainsSubstring(target == words ? "node 1 (a copy) reads"
                                                                     : "node 1 (a copy) writes"));
}

TEST_CASE_METHOD(Fixture, "a graph does not keep its memory or code alive") {
  const CUdeviceptr word = allocate(4);
  begin_capture();
  ok(cuMemcpyHtoDAsync(word, count, 4, stream));
  ok(launch(module["increment"], {.stream = stream}, word));
  ok(end_capture());
  ok(replay());
  const int freed = GENERATE(0, 1, 2);
  if (freed == 0) ok(cuMemFree(word));
  if (freed == 1) ok(cuMemFreeHost(count));
  if (freed == 2) ok(cuModuleUnload(module.handle()));
  CHECK(replay() == CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_CASE_METHOD(Fixture, "a forbidden call invalidates the capture") {
  const CUdeviceptr word = allocate(4);
  ok(increment(other));
  CUevent outside = record(other);
  CUdeviceptr address = 0;
  begin_capture();
  constexpr CUresult kUnsupported = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  switch (GENERATE(range(0, 7))) {
    case 0: CHECK(cuMemAlloc(&address, 4) == kUnsupported); break;
    case 1: CHECK(cuMemFree(word) == kUnsupported); break;
    case 2: CHECK(cuStreamSynchronize(stream) == kUnsupported); break;
    case 3: CHECK(cuStreamQuery(stream) == kUnsupported); break;
    case 4: CHECK(cuCtxSynchronize() == kUnsupported); break;
    case 5: CHECK(cuEventSynchronize(record(stream)) == CUDA_ERROR_CAPTURED_EVENT); break;
    default: CHECK(cuStreamWaitEvent(stream, outside, 0) == CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  }
  CHECK(increment(stream) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  CHECK(end_capture() == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  CHECK(graph == nullptr);
  CHECK(increment(stream) == CUDA_SUCCESS);
}

TEST_CASE_METHOD(Fixture, "the other rules of capture") {
  CUdeviceptr address = allocate(4);
  const auto allocate_elsewhere = [&] {
    return on_another_thread(true, [&] { return cuMemAlloc(&address, 4); });
  };
  SECTION("not on the null stream") {
    CHECK(cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL) ==
          CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
  SECTION("a blocking stream's capture shuts the null stream") {
    stream = new_stream(CU_STREAM_DEFAULT);
    begin_capture();
    CHECK(increment(nullptr) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  SECTION("forks rejoin") {
    begin_capture();
    ok(cuStreamWaitEvent(other, record(stream), 0));
    ok(increment(other));
    CHECK(end_capture() == CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  }
  SECTION("it ends on its own stream") {
    begin_capture();
    ok(cuStreamWaitEvent(other, record(stream), 0));
    CHECK(cuStreamEndCapture(other, &graph) == CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  }
  SECTION("a thread-local one leaves other threads free, and ends on its own thread") {
    begin_capture();
    CHECK(allocate_elsewhere() == CUDA_SUCCESS);
    CHECK(on_another_thread(true, [&] { return end_capture(); }) ==
          CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  }
  SECTION("a global one restricts them") {
    begin_capture(CU_STREAM_CAPTURE_MODE_GLOBAL);
    CHECK(allocate_elsewhere() == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
  SECTION("copies use pinned memory") {
    const int pageable = 1;
    begin_capture();
    CHECK(cuMemcpyHtoDAsync(address, &pageable, 4, stream) ==
          CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
}

TEST_CASE_METHOD(Fixture, "any call can be made to fail, and leaks show in the counters") {
  const GraphcSimCounters before = counters();
  CUdeviceptr address = 0;
  graphcSimFailCall(2, CUDA_ERROR_OUT_OF_MEMORY);
  const CUdeviceptr first = allocate(100);
  CHECK(cuMemAlloc(&address, 100) == CUDA_ERROR_OUT_OF_MEMORY);
  CHECK(graphcSimFailCall(5, CUDA_ERROR_UNKNOWN) == 0);
  CHECK(counters().live_device_bytes == before.live_device_bytes + 100);
  CHECK(counters().live_objects == before.live_objects + 1);
  ok(cuMemFree(first));
  CHECK(graphcSimFailCall(0, 0) == 4);
  CHECK(counters().live_device_bytes == before.live_device_bytes);
  CHECK(counters().live_objects == before.live_objects);
}

TEST_CASE_METHOD(Fixture, "a graph of nodes is refused unless an edge orders two that conflict") {
  CUcontext own = nullptr;
  ok(cuCtxGetCurrent(&own));
  ok(cuGraphCreate(&graph, 0));
  const CUDA_MEMSET_NODE_PARAMS fill = {
      .dst = allocate(4), .elementSize = 1, .width = 4, .height = 1};
  CUgraphNode first = nullptr, second = nullptr;
  ok(cuGraphAddMemsetNode(&first, graph, nullptr, 0, &fill, own));
  ok(cuGraphAddMemsetNode(&second, graph, nullptr, 0, &fill, own));
  CUgraphExec executable = nullptr;
  CHECK(cuGraphInstantiate(&executable, graph, 0) == CUDA_ERROR_LAUNCH_FAILED);
  CHECK_THAT(graphcSimLastError(), ContainsSubstring("node 2 (a fill) writes"));
  const CUgraphEdgeData early = {CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0,
                                 CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  CHECK(cuGraphAddDependencies_v2(graph, &first, &second, &early, 1) == CUDA_ERROR_INVALID_VALUE);
  ok(cuGraphAddDependencies_v2(graph, &first, &second, nullptr, 1));
  CHECK(cuGraphAddDependencies_v2(graph, &first, &second, nullptr, 1) == CUDA_ERROR_INVALID_VALUE);
  ok(replay());
}

TEST_CASE_METHOD(Fixture,
                 "a global capture forbids another thread's wait, unless that is relaxed") {
  const bool is_relaxed = GENERATE(true, false);
  begin_capture(CU_STREAM_CAPTURE_MODE_GLOBAL);
  const CUresult waited = on_another_thread(true, [&] {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (is_relaxed) cuThreadExchangeStreamCaptureMode(&mode);
    return cuStreamSynchronize(other);
  });
  CHECK(waited == (is_relaxed ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED));
  CHECK(end_capture() == (is_relaxed ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED));
}

}  // namespace graphc::sim_test
