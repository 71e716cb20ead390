// Each check finds a planted bug, and lets the same kernel pass without it.
#include "test/runtime/sim/harness.h"

namespace graphc::sim_test {
namespace {

const Shape kBlock{.threads = 64, .shared_bytes = 256};

struct Bug {
  const char* kernel;
  CUresult code;
  int thread;
  const char* message;
};

constexpr CUresult kStray = CUDA_ERROR_ILLEGAL_ADDRESS;
constexpr CUresult kMisaligned = CUDA_ERROR_MISALIGNED_ADDRESS;
constexpr CUresult kFailed = CUDA_ERROR_LAUNCH_FAILED;

constexpr Bug kBugs[] = {
    {"global_read_overrun", kStray, 63, "out-of-bounds read of 4 bytes at offset 256 of"},
    {"global_write_underrun", kStray, 0, "out-of-bounds write of 4 bytes at offset -4 of"},
    {"global_atomic_overrun", kStray, 63, "out-of-bounds update of 4 bytes at offset 256 of"},
    {"global_misaligned", kMisaligned, 5, "misaligned write of 16 bytes at offset 20 of"},
    {"shared_overrun", kStray, 63, "offset 256 of a 256-byte shared array"},
    {"dynamic_shared_overrun", kStray, 63, "offset 256 of a 256-byte shared array"},
    {"shared_misaligned", kMisaligned, 5, "misaligned read of 16 bytes"},
    {"shared_uninitialized", kFailed, 0, "uninitialized read of 2 bytes"},
    {"local_overrun", kStray, 7, "offset 32 of the 32 bytes of local memory"},
    {"read_after_write", kFailed, 32, "which thread 0 of the block read with no barrier"},
    {"write_after_read", kFailed, 32, "which thread 0 of the block wrote with no barrier"},
    {"warp_barrier_across_warps", kFailed, 32, "race: write"},
    {"warp_barrier_of_half_the_lanes", kFailed, 0, "which thread 16 of the block wrote"},
    {"named_barrier_of_one_warp", kFailed, 0, "which thread 32 of the block wrote"},
    {"write_after_write", kFailed, 1, "which thread 0 of the block wrote"},
    {"write_after_broadcast", kFailed, 63, "which thread 31 of the block read"},
    {"read_beside_atomic", kFailed, 0, "race: read"},
    {"copy_not_awaited", kFailed, 0, "while a cp.async to it is pending"},
    {"copy_awaited_after_barrier", kFailed, 0, "which thread 1 of the block wrote"},
    {"copy_over_live_stage", kFailed, 0, "which thread 1 of the block read"},
    {"lanes_skip_barrier", kFailed, 32, "deadlock: lanes 0x00ffffff of the warp wait here"},
    {"warps_at_different_barriers", kFailed, 0, "deadlock: the thread waits at this barrier"},
    {"barrier_awaits_too_many", kFailed, 0, "deadlock: too few threads reach barrier 1"},
    {"lane_outside_its_mask", kFailed, 31, "not in its own member mask"},
    {"matrix_load_by_part_of_a_warp", kFailed, 32, "needs all 32 lanes"},
    {"traps", kFailed, 37, "trap"},
};

void declare(std::initializer_list<GraphcSimRegion> regions) {
  graphcSimSetLaunchRegions(regions.begin(), regions.size());
}

}  // namespace

TEST_CASE("planted bugs are reported with their kernel and thread") {
  const Context context;
  const Module module(ptx_of("kernels/bugs.cu"));
  for (const Bug& bug : kBugs) {
    INFO(bug.kernel);
    CHECK(module.fault(bug.kernel, kBlock, upload(std::vector<int>(64)), 0) == "none");
    const std::string fault = module.fault(bug.kernel, kBlock, upload(std::vector<int>(64)), 1);
    CHECK_THAT(fault, ContainsSubstring(std::to_string(bug.code) + " kernel " + bug.kernel +
                                        ", block (0, 0, 0), thread (" + std::to_string(bug.thread) +
                                        ", 0, 0): "));
    CHECK_THAT(fault, ContainsSubstring(bug.message));
  }
}

TEST_CASE("the lowest faulty block is reported on any number of threads") {
  const Context context;
  graphcSimSetThreads(GENERATE(1, 2, 8));
  CHECK_THAT(Module(ptx_of("kernels/bugs.cu"))
                 .fault("late_blocks_overrun", {.blocks = 40, .threads = 64}, allocate(256), 1),
             ContainsSubstring("block (3, 0, 0), thread (0, 0, 0)"));
}

TEST_CASE("global memory must be live and written") {
  const Context context;
  const Module module(ptx_of("kernels/bugs.cu"));
  const CUdeviceptr to = allocate(256);
  const CUdeviceptr from = allocate(256);
  ok(cuMemsetD8(from, 1, 255));

  SECTION("to the byte") {
    CHECK_THAT(module.fault("copy", kBlock, to, from),
               ContainsSubstring("thread (63, 0, 0): uninitialized read of 4 bytes at offset 252"));
  }
  SECTION("a device copy carries the state along") {
    ok(cuMemsetD8(to, 1, 256));
    ok(cuMemcpyDtoD(to, from, 256));
    CHECK_THAT(module.fault("copy", kBlock, from, to), ContainsSubstring("uninitialized"));
  }
  SECTION("a copy to the host is a read") {
    char host[256];
    CHECK(cuMemcpyDtoH(host, from, 256) == kFailed);
    CHECK_THAT(graphcSimLastError(), ContainsSubstring("byte 255 of a 256-byte copy"));
  }
  SECTION("a large write marks its own bytes and no others") {
    constexpr size_t kBytes = 3 << 20;
    const CUdeviceptr large = allocate(kBytes + 8);
    ok(cuMemsetD32(large + 4, 7, kBytes / 4));
    CHECK(download<int>(large + 4, kBytes / 4) == std::vector<int>(kBytes / 4, 7));
    CHECK_THAT(module.fault("copy", kBlock, to, large), ContainsSubstring("thread (0, 0, 0)"));
    CHECK_THAT(module.fault("copy", kBlock, to, large + kBytes + 8 - 256),
               ContainsSubstring("thread (63, 0, 0)"));
  }
  SECTION("an address is not used again after it is freed") {
    ok(cuMemFree(from));
    upload(std::vector<int>(64));
    CHECK(module.attempt("copy", kBlock, to, from) == kStray);
  }
  SECTION("a host pointer is no device address") {
    const std::vector<int> host(64);
    CHECK(module.attempt("copy", kBlock, to, host.data()) == kStray);
  }
}

TEST_CASE("declared regions divide an arena") {
  const Context context;
  const Module module(ptx_of("kernels/bugs.cu"));
  const CUdeviceptr arena = upload(std::vector<int>(256));
  const GraphcSimRegion input{arena, 256, 0, "input"};
  const GraphcSimRegion output{arena + 512, 256, 1, "output"};

  declare({input, output, {arena, 0, 1, "empty"}});
  CHECK(module.fault("copy", kBlock, output.address, input.address) == "none");
  declare({input, output});
  CHECK_THAT(
      module.fault("copy", kBlock, output.address, input.address + 4),
      ContainsSubstring("out-of-bounds read of 4 bytes at offset 256 of 'input' (256 bytes)"));
  declare({input, output});
  CHECK_THAT(module.fault("copy", kBlock, input.address, output.address),
             ContainsSubstring("of 'input' (256 bytes), which is read-only"));
  // The declaration lasted for one launch.
  CHECK(module.fault("copy", kBlock, input.address, output.address) == "none");
  // One request may span regions.
  declare({{arena, 100, 0, "head"}, {arena + 100, 156, 0, "tail"}, output});
  CHECK(module.fault("copy", kBlock, output.address, input.address) == "none");
  declare({{arena, 1028, 0, "too long"}});
  CHECK(launch(module["copy"], kBlock, arena, arena) == CUDA_ERROR_INVALID_VALUE);

  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  ok(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  CHECK(graphcSimMarkUninitialized(arena + 8, 4, stream) == CUDA_SUCCESS);
  declare({input, output});
  ok(launch(module["copy"], {.stream = stream}, output.address, input.address));
  ok(cuStreamEndCapture(stream, &graph));
  ok(cuGraphInstantiate(&executable, graph, 0));
  ok(cuGraphLaunch(executable, stream));
  CHECK(cuStreamSynchronize(stream) == kFailed);
  CHECK_THAT(graphcSimLastError(),
             ContainsSubstring("uninitialized read of 4 bytes at offset 8 of 'input'"));
}

}  // namespace graphc::sim_test
