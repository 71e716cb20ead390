// Divergence, collectives, atomics and what the simulator counts.
#include <algorithm>
#include <bit>
#include <functional>

#include "test/runtime/sim/harness.h"

namespace graphc::sim_test {
namespace {

void check_each_thread(const Module& module, const char* kernel,
                       const std::function<int(int)>& expected_of) {
  INFO(kernel);
  const CUdeviceptr out = allocate(64 * 4);
  module.run(kernel, {.threads = 64}, out, upload(std::vector<int>(256)));
  std::vector<int> expected(64);
  for (int thread = 0; thread < 64; ++thread) expected[thread] = expected_of(thread);
  CHECK(download<int>(out, 64) == expected);
}

}  // namespace

TEST_CASE("control flow and addressing") {
  const Context context;
  const Module module(ptx_of("kernels/cooperation.cu"));
  check_each_thread(module, "diverge_and_meet", [](int thread) {
    int value = (thread ^ 1) + 1;
    int steps = 0;
    for (; value != 1 && steps < 20; ++steps) value = value % 2 == 0 ? value / 2 : 3 * value + 1;
    return steps + (value == 1 ? 0 : 100 * value);
  });
  for (const int launches : {40, 41}) {
    check_each_thread(module, "variables", [&](int thread) {
      return std::array{2, 3, 5, 7, 11}[thread % 5] + launches;
    });
  }
  check_each_thread(module, "indexed_branch", [](int thread) {
    return std::array{5, 11, 22}[thread % 3];
  });
  check_each_thread(module, "generic_addresses",
                    [](int thread) { return thread * (thread % 3 + 1); });
  check_each_thread(module, "spin_wait", [](int thread) { return 63 - thread; });
  check_each_thread(module, "partial_copies", [](int thread) { return thread % 17 * 8; });
}

TEST_CASE("shuffles and votes") {
  const Context context;
  const Module module(ptx_of("kernels/cooperation.cu"));
  check_each_thread(module, "shuffles", [](int self) {
    return (self % 8 >= 3 ? self - 3 : self) + 100 * (self % 32 < 27 ? self + 5 : self) +
           10000 * (self / 16 * 16 + 2);
  });
  check_each_thread(module, "votes", [](int self) {
    const int first = self / 16 * 16;
    int total = (first == 16 ? 10 : 0) + (first != 32 ? 20 : 0) + 1000 * (first + 15 - 20);
    for (int mate = first; mate < first + 16; ++mate) {
      total += (mate % 3 == 0 ? 1 : 0) + (mate / 5 == self / 5 ? 100 : 0);
    }
    return total;
  });
  check_each_thread(module, "block_votes", [](int thread) { return thread < 50 ? 1125 : 0; });
}

TEST_CASE("atomics hold across host threads") {
  const Context context;
  graphcSimSetThreads(4);
  constexpr int kThreads = 48 * 64;
  const CUdeviceptr out = upload(std::vector<int>(1));
  const CUdeviceptr scratch = upload(std::vector<int>(64));
  Module(ptx_of("kernels/cooperation.cu")).run("atomics", {48, 64}, out, scratch);
  CHECK(download<int>(out, 1)[0] == kThreads * (kThreads - 1) / 2);
  CHECK(download<int>(scratch, 9) == std::vector<int>{0, 6 - kThreads, kThreads - 1,
                                                      std::bit_cast<int>(kThreads * 0.5f), 0,
                                                      kThreads / 2, 2 * kThreads, kThreads - 1, 1});
}

TEST_CASE("grids and blocks have three axes, and arguments any layout") {
  const Context context;
  struct {
    char tag = -3;
    double scale = 0.5;
    short table[3] = {-20, 40, 60};
  } arguments;
  unsigned char flag = 200;
  constexpr int kCount = 2 * 3 * 4 * 5 * 3 * 7;
  CUdeviceptr out = allocate(4 * kCount);
  void* pointers[] = {&flag, &arguments, &out};
  ok(cuLaunchKernel(Module(ptx_of("kernels/cooperation.cu"))["indices"], 2, 3, 4, 5, 3, 7, 0,
                    nullptr, pointers, nullptr));
  std::vector<int> expected(kCount);
  for (int i = 0; i < kCount; ++i) {
    expected[i] = 197 + arguments.table[i / 5 % 3] / 2 + 1000 * (i / 15 % 7);
  }
  CHECK(download<int>(out, kCount) == expected);
}

TEST_CASE("counters follow the access pattern, on any number of threads") {
  const Context context;
  graphcSimSetThreads(GENERATE(1, 3));
  struct Pattern {
    int first, stride, active;
    uint64_t load_bytes, load_sectors, store_wavefronts;
  };
  const Pattern pattern = GENERATE(Pattern{0, 1, 32, 128, 4, 1}, Pattern{1, 1, 32, 128, 5, 1},
                                   Pattern{0, 0, 32, 4, 1, 1}, Pattern{0, 2, 32, 128, 8, 2},
                                   Pattern{0, 32, 32, 128, 32, 32}, Pattern{0, 31, 32, 128, 32, 1},
                                   Pattern{0, 16, 8, 32, 8, 4});
  constexpr uint64_t kBlocks = 10;
  const Module module(ptx_of("kernels/cooperation.cu"));
  const CUdeviceptr in = upload(std::vector<float>(1024)) + 4 * pattern.first;
  const GraphcSimCounters before = counters();
  module.run("strided", {kBlocks}, in, allocate(kBlocks * 128), pattern.stride, pattern.active);
  const auto per_block = [&, after = counters()](uint64_t GraphcSimCounters::*counter) {
    CHECK((after.*counter - before.*counter) % kBlocks == 0);
    return (after.*counter - before.*counter) / kBlocks;
  };

  const uint64_t active = pattern.active;
  CHECK(per_block(&GraphcSimCounters::global_load_bytes) == pattern.load_bytes);
  CHECK(per_block(&GraphcSimCounters::global_store_bytes) == 4 * active);
  CHECK(per_block(&GraphcSimCounters::global_sectors) == pattern.load_sectors + active / 8);
  CHECK(per_block(&GraphcSimCounters::global_ideal_sectors) ==
        (pattern.load_bytes + 31) / 32 + active / 8);
  CHECK(per_block(&GraphcSimCounters::shared_wavefronts) == pattern.store_wavefronts + 1);
  CHECK(per_block(&GraphcSimCounters::shared_ideal_wavefronts) == 2);
  CHECK(per_block(&GraphcSimCounters::scalar_flops) == 2 * active);
  CHECK(per_block(&GraphcSimCounters::tensor_core_flops) == 0);
}

}  // namespace graphc::sim_test
