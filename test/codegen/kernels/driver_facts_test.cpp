// What graphc takes from NVIDIA's manuals. On a GPU these check the manuals, and on the simulator
// they check that it keeps to them.
#include <thread>

#include "codegen/toolchain/nvrtc.h"
#include "core/support/files.h"
#include "core/target/target.h"
#include "runtime/cuda/graph_builder.h"
#include "test/support/catch.h"
#include "test/support/device.h"
#include "test/support/temporary_folder.h"

namespace graphc {
namespace {

constexpr const char* kSource = R"(
extern "C" __global__ void __launch_bounds__(64) store(int* to, int value) { *to = value; }

extern "C" __global__ void excess(float* x) {
  if (threadIdx.x == 0) x[2] = __fsub_rn(__fmul_rn(x[0], 0.3f), x[1]);
}

extern "C" __global__ void tf32_product(float* x) {
  const unsigned a = __float_as_uint(x[0]), b = __float_as_uint(x[1]);
  float d[4];
  asm("mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%4}, {%5}, {%6,%6,%6,%6};"
      : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3]) : "r"(a), "r"(b), "f"(0.0f));
  if (threadIdx.x == 0) x[2] = d[0];
})";

class Facts {
 public:
  Facts() { GRAPHC_CUDA(driver, cuCtxPushCurrent, gpu->context()); }
  ~Facts() {
    CUcontext context = nullptr;
    driver.cuCtxPopCurrent(&context);
  }

  CUresult load(const void* image) {
    const CUresult result = driver.cuModuleLoadData(&module_, image);
    if (result == CUDA_SUCCESS) modules_.push_back(gpu->own(module_, driver.cuModuleUnload));
    return result;
  }

  CUresult load_for(int capability) {
    const Nvrtc& nvrtc = Nvrtc::instance();
    const Nvrtc::Output built =
        nvrtc.compile("facts.cu", kSource, nvrtc.options_for(fmt::format("sm_{}", capability)));
    if (driver.is_simulator()) return load(built.ptx.c_str());
    write_file_atomically(folder_.path() / "facts.ptx", built.ptx);
    write_file_atomically(folder_.path() / "facts.cubin", built.cubin);
    return load(map_file(folder_.path() / "facts.cubin").bytes.data());
  }

  CUfunction kernel(const char* name) {
    REQUIRE(load_for(gpu->capability()) == CUDA_SUCCESS);
    CUfunction function = nullptr;
    GRAPHC_CUDA(driver, cuModuleGetFunction, &function, module_, name);
    return function;
  }

  // Pinned memory, which the host and kernels both see.
  template <typename T>
  T* mapped_values() {
    mapped_ = Memory(gpu.get(), Device::kHost, 64);
    GRAPHC_CUDA(driver, cuMemHostGetDevicePointer, &mapped, to_pointer(mapped_.address()), 0);
    return reinterpret_cast<T*>(to_pointer(mapped_.address()));
  }

  CUresult launch(CUfunction function, unsigned blocks, unsigned threads, unsigned shared = 0) {
    const CUresult result = driver.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared,
                                                  nullptr, arguments.data(), nullptr);
    GRAPHC_CUDA(driver, cuStreamSynchronize, nullptr);
    return result;
  }

  std::shared_ptr<const Gpu> gpu = Gpu::open(test::device_under_test());
  const Driver& driver = gpu->driver();
  CUdeviceptr mapped = 0;
  int value = 7;
  std::array<void*, 2> arguments = {&mapped, &value};

 private:
  test::TemporaryFolder folder_;
  CUmodule module_ = nullptr;
  std::vector<Gpu::Owned<CUmodule>> modules_;
  Memory mapped_;
};

TEST_CASE_METHOD(Facts, "fact: a cubin runs in its own generation alone") {
  if (driver.is_simulator()) {
    WARN("skipped: the simulator takes no cubins");
    return;
  }
  CHECK(load_for(gpu->capability() / 10 * 10) == CUDA_SUCCESS);
  CHECK(load_for(gpu->capability() / 10 == 8 ? 90 : 80) == CUDA_ERROR_NO_BINARY_FOR_GPU);
}

TEST_CASE_METHOD(Facts, "fact: old PTX loads on any GPU, and PTX newer than the driver gives 222") {
  constexpr const char* kRest = "\n.target sm_80\n.address_size 64\n.visible .entry f() { ret; }\n";
  CHECK(load((std::string(".version 7.0") + kRest).c_str()) == CUDA_SUCCESS);
  const std::string newer = std::string("// Cuda compilation tools, release 99.0\n.version 99.0");
  CHECK(load((newer + kRest).c_str()) == CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
}

TEST_CASE_METHOD(Facts, "fact: allocations are aligned to 256 bytes, and need a current context") {
  std::vector<Memory> blocks;
  for (const int bytes : {1, 3, 129, 4097}) {
    CHECK(blocks.emplace_back(gpu.get(), Device::kCuda, bytes).address() % 256 == 0);
  }
  CUdeviceptr address = 0;
  CUresult elsewhere = CUDA_SUCCESS;
  std::jthread([&] { elsewhere = driver.cuMemAlloc(&address, 4); }).join();
  CHECK(elsewhere == CUDA_ERROR_INVALID_CONTEXT);
}

TEST_CASE_METHOD(Facts,
                 "fact: a launch needs blocks, its bounds, and leave for more shared memory") {
  CUfunction store = kernel("store");
  const int* stored = mapped_values<int>();
  CHECK(launch(store, 0, 1) != CUDA_SUCCESS);
  CHECK(launch(store, 1, 65) != CUDA_SUCCESS);
  const int most = gpu->attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  CHECK(launch(store, 1, 1, most) != CUDA_SUCCESS);
  GRAPHC_CUDA(driver, cuFuncSetAttribute, store, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
              most);
  CHECK(launch(store, 1, 1, most) == CUDA_SUCCESS);
  CHECK(*stored == 7);
  CHECK(most >= kMostSharedBytes);
  CHECK(gpu->attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X) == INT32_MAX);
}

TEST_CASE_METHOD(Facts, "fact: a graph keeps its arguments, and reads host memory at each launch") {
  int* host = mapped_values<int>();
  const Memory device(gpu.get(), Device::kCuda, 4);
  const auto on_host = [&](int at) {
    return MemoryRegion{address_of(host + at), 4, Device::kHost};
  };
  GraphBuilder builder(*gpu);
  builder.add_kernel({kernel("store"), 1, 1, 1, 1, 1, 1, 0, arguments.data()}, {});
  CUgraphNode upload = builder.add_copy(on_host(1), {device.address(), 4}, {});
  builder.add_copy({device.address(), 4}, on_host(2), {&upload, 1});
  const Gpu::Owned<CUgraphExec> graph = std::move(builder).instantiate();
  for (value = 1; value < 3; ++value) {
    host[0] = 0;
    host[1] = value;
    GRAPHC_CUDA(driver, cuGraphLaunch, graph.get(), nullptr);
    GRAPHC_CUDA(driver, cuStreamSynchronize, nullptr);
    CHECK(host[0] == 7);
    CHECK(host[2] == value);
  }
}

TEST_CASE_METHOD(Facts, "fact: the assembler fuses no product that names its rounding") {
  float* x = mapped_values<float>();
  x[0] = -1e9F;
  x[1] = x[0] * 0.3F;
  REQUIRE(launch(kernel("excess"), 1, 32) == CUDA_SUCCESS);
  CHECK(x[2] == 0);
}

TEST_CASE_METHOD(Facts, "fact: tensor cores ignore the low 13 bits of a tf32 operand") {
  float* x = mapped_values<float>();
  x[0] = 0x1.007ffep0F;
  x[1] = 1;
  REQUIRE(launch(kernel("tf32_product"), 1, 32) == CUDA_SUCCESS);
  CHECK(x[2] == 4 * 0x1.004p0F);
}

TEST_CASE("fact: NVRTC reports the assembler's figures for a source that it has seen before") {
  const Nvrtc& nvrtc = Nvrtc::instance();
  for (int time = 0; time < 2; ++time) {
    CHECK_THAT(nvrtc.compile("facts.cu", kSource, nvrtc.options_for("sm_80")).log,
               ContainsSubstring(" registers"));
  }
}

}  // namespace
}  // namespace graphc
