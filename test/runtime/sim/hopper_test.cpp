// The simulator as an H100: its attributes, tensor maps, mbarriers, wgmma and early starts.
#include <numeric>

#include "core/tensor/half.h"
#include "test/runtime/sim/kernels/hopper_bugs.h"
#include "test/runtime/sim/matrix_map.h"
#include "test/support/simulated_architecture.h"

namespace graphc::sim_test {
namespace {

const Shape kTwoWarpgroups{.threads = 256};

struct Hopper {
  test::SimulatedArchitecture architecture{"sm_90"};
  Context context;
  Module module{ptx_of("kernels/hopper.cu", "90a")};
};

int attribute(CUdevice_attribute which) {
  int value = 0;
  ok(cuDeviceGetAttribute(&value, which, 0));
  return value;
}

CUtensorMap map_of_ones() {
  return MatrixMap{upload(std::vector<uint16_t>(64 * 64, float_to_half(1)))}.encoded();
}

std::string module_for(const std::string& target, const std::string& body) {
  return ".version 9.0 .target " + target + " .address_size 64 .entry empty() { " + body + " }";
}

CUresult launch_early(CUfunction function, void** arguments) {
  CUlaunchAttribute early{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  early.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{1, 1, 1, 32, 1, 1, 0, nullptr, &early, 1};
  return cuLaunchKernelEx(&config, function, arguments, nullptr);
}

}  // namespace

TEST_CASE("GRAPHC_SIM_ARCH chooses the device") {
  CUmodule module = nullptr;
  SECTION("sm_90") {
    const Hopper hopper;
    CHECK(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) == 9);
    CHECK(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) == 0);
    CHECK(attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) == 132);
    CHECK(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) == 227 << 10);
    const auto shared_bytes = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    ok(cuFuncSetAttribute(hopper.module["add_one"], shared_bytes, 227 << 10));
    CHECK(cuFuncSetAttribute(hopper.module["add_one"], shared_bytes, (227 << 10) + 1) ==
          CUDA_ERROR_INVALID_VALUE);
    CHECK(cuModuleLoadData(&module, module_for("sm_100", "").c_str()) ==
          CUDA_ERROR_NO_BINARY_FOR_GPU);
    CHECK(cuModuleLoadData(&module, module_for("sm_90", "wgmma.fence.sync.aligned;").c_str()) ==
          CUDA_ERROR_INVALID_PTX);
    CHECK_THAT(graphcSimLastError(), ContainsSubstring("needs .target sm_90a"));
  }
  SECTION("sm_80") {
    const test::SimulatedArchitecture ampere("sm_80");
    const Context context;
    CUtensorMap map;
    CHECK(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) == 8);
    CHECK(cuModuleLoadData(&module, module_for("sm_90a", "").c_str()) ==
          CUDA_ERROR_NO_BINARY_FOR_GPU);
    CHECK(cuModuleLoadData(&module, module_for("sm_80", "griddepcontrol.wait;").c_str()) ==
          CUDA_ERROR_INVALID_PTX);
    CHECK(MatrixMap{allocate(8192)}.encode(&map) == CUDA_ERROR_NOT_SUPPORTED);
    CHECK(launch_early(Module(module_for("sm_80", ""))["empty"], nullptr) ==
          CUDA_ERROR_NOT_SUPPORTED);
    CHECK_THAT(graphcSimLastError(), ContainsSubstring("cuLaunchKernelEx: programmatic"));
  }
  SECTION("anything else") {
    const test::SimulatedArchitecture unknown("sm_75");
    CHECK(cuInit(0) == CUDA_ERROR_NO_DEVICE);
    CHECK_THAT(graphcSimLastError(), ContainsSubstring("'sm_75', and must be one of sm_80, sm_86"));
  }
}

TEST_CASE("tensor maps are checked, argument by argument") {
  const Hopper hopper;
  const CUdeviceptr data = allocate(8192);
  const auto check = [](const MatrixMap& arguments, CUresult code, const char* name) {
    CUtensorMap map;
    CHECK(arguments.encode(&map) == code);
    CHECK_THAT(graphcSimLastError(), ContainsSubstring(name));
  };
  constexpr CUresult kInvalid = CUDA_ERROR_INVALID_VALUE;
  check({data + 8}, kInvalid, "globalAddress");
  check({.address = data, .extents = {64, 0}}, kInvalid, "globalDim[1]");
  check({.address = data, .pitch_bytes = 136}, kInvalid, "globalStrides[0]");
  check({.address = data, .pitch_bytes = 112}, kInvalid, "globalStrides[0]");
  check({.address = data, .box = {64, 257}}, kInvalid, "boxDim[1]");
  check({.address = data, .box = {72, 8}}, kInvalid, "boxDim[0]");
  check({.address = data, .steps = {0, 1}}, kInvalid, "elementStrides[0]");
  check({.address = data, .rank = 6}, kInvalid, "tensorRank");
  constexpr CUresult kLacking = CUDA_ERROR_NOT_SUPPORTED;
  check({.address = data, .box = {32, 8}}, kLacking, "boxDim[0]");
  check({.address = data, .rank = 1}, kLacking, "tensorRank");
  check({.address = data, .type = CU_TENSOR_MAP_DATA_TYPE_FLOAT32}, kLacking, "tensorDataType");
  check({.address = data, .swizzle = CU_TENSOR_MAP_SWIZZLE_64B}, kLacking, "SWIZZLE_128B");
}

TEST_CASE("a box arrives swizzled, with zeros outside its matrix") {
  const Hopper hopper;
  std::vector<uint16_t> matrix(5 * 48);
  std::iota(matrix.begin(), matrix.end(), 1);
  MatrixMap map{upload(matrix), {43, 5}, 96, {64, 8}};
  const CUdeviceptr out = allocate(1024);
  const uint64_t loaded = counters().global_load_bytes;
  hopper.module.run("copy_box", {}, map.encoded(), -8, -1, out);
  CHECK(counters().global_load_bytes - loaded == 5 * 43 * 2);
  std::vector<uint16_t> expected(8 * 64);
  for (int line = 1; line < 6; ++line) {
    for (int i = 8; i < 8 + 43; ++i) {
      expected[line * 64 + (i / 8 ^ line) * 8 + i % 8] = matrix[(line - 1) * 48 + i - 8];
    }
  }
  CHECK(download<uint16_t>(out, expected.size()) == expected);

  const auto fault = [&](const CUtensorMap& encoded, int position) {
    return hopper.module.fault("copy_box", {}, encoded, position, 0, out);
  };
  CHECK_THAT(fault(map.encoded(), 4), ContainsSubstring("misaligned copy of a box"));
  CHECK_THAT(fault(CUtensorMap{}, 0), ContainsSubstring("is no tensor map"));
  const GraphcSimRegion regions[] = {{map.address, 4 * 96, 0, "matrix"}, {out, 1024, 1, "out"}};
  graphcSimSetLaunchRegions(regions, 2);
  CHECK_THAT(fault(map.encoded(), 0),
             ContainsSubstring("out-of-bounds read of 86 bytes at offset 384 of 'matrix'"));
  map.address = allocate(5 * 96);
  CHECK_THAT(fault(map.encoded(), 0), ContainsSubstring("uninitialized read of 86 bytes"));
}

TEST_CASE("mbarriers order a pipeline, whose work is counted") {
  const Hopper hopper;
  const CUdeviceptr out = upload(std::vector<float>(512, 100));
  const CUtensorMap map = map_of_ones();
  hopper.module.run("hand_over", kTwoWarpgroups, map, out, Bug::kNone);
  CHECK(download<float>(out, 66).back() == 130);

  const GraphcSimCounters before = counters();
  hopper.module.run("pipeline", kTwoWarpgroups, map, out, Bug::kNone);
  CHECK(download<float>(out, 512) == std::vector<float>(512, -32));
  CHECK(counters().tensor_core_flops - before.tensor_core_flops == 2 * (2 * 64 * 8 * 16));
  CHECK(counters().global_load_bytes - before.global_load_bytes == 2 * 64 * 128);
}

TEST_CASE("planted deadlocks and races of a pipeline are reported") {
  const Hopper hopper;
  const auto check = [&](const char* kernel, Bug bug, const char* kind, const char* detail) {
    const std::string fault = hopper.module.fault(kernel, kTwoWarpgroups, map_of_ones(),
                                                  upload(std::vector<float>(512)), bug);
    CHECK_THAT(fault, ContainsSubstring(kind) && ContainsSubstring(detail));
  };
  check("pipeline", Bug::kTooManyArrivalsExpected, "deadlock", "lacks 1 arrivals and 0 bytes");
  check("pipeline", Bug::kTooManyBytesExpected, "deadlock", "lacks 0 arrivals and 16 bytes");
  check("pipeline", Bug::kRegistersKept, "deadlock", "4 warps ask setmaxnreg");
  check("pipeline", Bug::kNoBarrierAfterInit, "race: read of 8", "thread 0 of the block wrote");
  check("pipeline", Bug::kBoxOverruns, "out-of-bounds write", "offset 8192 of a 8192-byte");
  check("pipeline", Bug::kReadBeforeBarrier, "race: read", "a copy to it may be under way");
  check("pipeline", Bug::kReleasedBeforeWait, "race: write", "a wgmma of warp 4 may read it");
  check("hand_over", Bug::kStoreAfterArrival, "race: read", "thread 31 of the block wrote");
  check("hand_over", Bug::kOwnCopyNotAwaited, "race: read", "a copy to it may be under way");
  check("hand_over", Bug::kPhaseNotAwaited, "race: an arrival", "in phase 1");
  check("hand_over", Bug::kBarrierOverwritten, "write of 8 bytes", "holds an mbarrier");

  const char* const unfenced = "wrote with no fence.proxy.async in between";
  check("proxies", Bug::kNoFenceAfterStores, "race: read", unfenced);
  check("proxies", Bug::kOnlyOneWriterFences, "thread 1 of the block", unfenced);
  check("proxies", Bug::kFenceOnlyForGlobalMemory, "race: read", unfenced);
  check("proxies", Bug::kFenceBeforeCopiesEnd, "race: read", unfenced);
  check("proxies", Bug::kNoFenceBeforeBox, "race: write", unfenced);
  check("rescale", Bug::kSumsReadBeforeWait, "may still use", "mul.f32");
  check("rescale", Bug::kWaitLetsGroupPass, "may still use", "st.global");
  check("rescale", Bug::kNoFenceAfterScaling, "no wgmma.fence lies between", "wgmma.mma_async");
  check("held", Bug::kFragmentChangedBeforeWait, "may still use", "add.u32");
  check("held", Bug::kNoFenceAfterFragment, "no wgmma.fence lies between", "wgmma.mma_async");
}

TEST_CASE("fences and waits in their places raise no alarm") {
  const Hopper hopper;
  for (const auto& [kernel, sum] :
       {std::pair{"proxies", -16.0f}, {"rescale", -80.0f}, {"held", -48.0f}}) {
    const CUdeviceptr out = upload(std::vector<float>(512));
    hopper.module.run(kernel, kTwoWarpgroups, map_of_ones(), out, Bug::kNone);
    CHECK(download<float>(out, 512) == std::vector<float>(512, sum));
  }
}

TEST_CASE("the copy of a box races with a store to its matrix") {
  const Hopper hopper;
  const CUdeviceptr matrix = upload(std::vector<uint16_t>(65 * 64));
  const auto fault = [&](CUdeviceptr word) {
    return hopper.module.fault("store_and_copy", {.blocks = 2}, MatrixMap{matrix}.encoded(), word);
  };
  CHECK(fault(matrix + 8192) == "none");
  CHECK_THAT(fault(matrix + 8188), ContainsSubstring("race: write of 4 bytes at offset 8188"));
}

TEST_CASE("a kernel that starts early must wait before it touches what the one before does") {
  const Hopper hopper;
  const CUdeviceptr a = upload(std::vector<int>(32, 1));
  const CUdeviceptr b = allocate(128);
  const CUdeviceptr c = allocate(128);
  const CUdeviceptr unrelated = allocate(4);
  CUfunction add_one = hopper.module["add_one"];
  const auto after_a_to_b = [&](CUdeviceptr to, CUdeviceptr from, bool waits) -> std::string {
    const GraphcSimRegion regions[] = {{a, 128, 0, "a"}, {b, 128, 1, "b"}};
    graphcSimSetLaunchRegions(regions, 2);
    ok(launch(add_one, {}, b, a, true));
    CHECK(graphcSimMarkUninitialized(unrelated, 4, nullptr) == CUDA_SUCCESS);
    void* arguments[] = {&to, &from, &waits};
    ok(launch_early(add_one, arguments));
    const CUresult result = cuCtxSynchronize();
    graphcSimClearFault();
    return result == CUDA_SUCCESS ? "none" : graphcSimLastError();
  };
  CHECK(after_a_to_b(c, b, true) == "none");
  CHECK(download<int>(c, 32) == std::vector<int>(32, 3));
  CHECK(after_a_to_b(c, a, false) == "none");
  CHECK_THAT(after_a_to_b(c, b, false), ContainsSubstring("the kernel before may still write"));
  CHECK_THAT(after_a_to_b(a, c, false), ContainsSubstring("the kernel before may still read"));

  graphcSimFailCall(1, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  CHECK(launch_early(add_one, nullptr) == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  CHECK_THAT(graphcSimLastError(), ContainsSubstring("cuLaunchKernelEx"));
  CHECK(cuLaunchKernelEx(nullptr, add_one, nullptr, nullptr) == CUDA_ERROR_INVALID_VALUE);
}

}  // namespace graphc::sim_test
