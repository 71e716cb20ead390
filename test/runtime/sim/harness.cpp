#include "test/runtime/sim/harness.h"

#include <nvrtc.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <random>

namespace graphc::sim_test {

std::string compile(const std::string& source, const std::string& file, const std::string& target) {
  nvrtcProgram program = nullptr;
  REQUIRE(nvrtcCreateProgram(&program, source.c_str(), file.c_str(), 0, nullptr, nullptr) ==
          NVRTC_SUCCESS);
  // Going on to a cubin has ptxas confirm that the inline assembly is real PTX.
  const bool has_assembly = source.find("asm") != std::string::npos;
  const std::string architecture = (has_assembly ? "-arch=sm_" : "-arch=compute_") + target;
  std::vector<const char*> options = {architecture.c_str(),
                                      "-std=c++17",
                                      "-I.",
                                      "--device-int128",
                                      "-default-device",
                                      "-I" GRAPHC_CUDA_INCLUDE,
                                      "-I" GRAPHC_CUDA_INCLUDE "/cccl"};
  if (file.starts_with("cutlass/")) options.push_back("-I" GRAPHC_CUTLASS_INCLUDE);
  size_t size = 0;
  if (nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data()) !=
      NVRTC_SUCCESS) {
    nvrtcGetProgramLogSize(program, &size);
    std::string log(size, '\0');
    nvrtcGetProgramLog(program, log.data());
    FAIL(log.c_str());
  }
  nvrtcGetPTXSize(program, &size);
  std::string ptx(size, '\0');
  nvrtcGetPTX(program, ptx.data());
  nvrtcDestroyProgram(&program);
  return ptx;
}

void ok(CUresult result) {
  if (result != CUDA_SUCCESS) FAIL("error " << result << ": " << graphcSimLastError());
}

Context::Context() {
  // These kernels are built as anyone builds CUDA, and not as graphc does.
  unsetenv("GRAPHC_SIM_STRICT");
  CUcontext context = nullptr;
  ok(cuInit(0));
  ok(cuDevicePrimaryCtxRetain(&context, 0));
  ok(cuCtxSetCurrent(context));
}

Context::~Context() {
  graphcSimFailCall(0, 0);
  graphcSimSetThreads(0);
  graphcSimClearFault();
  cuCtxSetCurrent(nullptr);
  cuDevicePrimaryCtxRelease(0);
}

const std::string& ptx_of(const std::string& file, const std::string& target) {
  static std::map<std::string, std::string> compiled;
  if (!compiled.contains(file)) {
    std::ifstream stream("test/runtime/sim/" + file);
    REQUIRE(stream);
    compiled.emplace(file, compile({std::istreambuf_iterator<char>(stream), {}}, file, target));
  }
  return compiled.at(file);
}

GraphcSimCounters counters() {
  GraphcSimCounters now;
  graphcSimReadCounters(&now);
  return now;
}

CUdeviceptr allocate(size_t bytes) {
  CUdeviceptr address = 0;
  ok(cuMemAlloc(&address, bytes));
  return address;
}

CUdeviceptr upload(const void* data, size_t bytes) {
  const CUdeviceptr address = allocate(bytes);
  ok(cuMemcpyHtoD(address, data, bytes));
  ok(cuStreamSynchronize(nullptr));
  return address;
}

CUresult launch_with(CUfunction function, const Shape& shape, void** arguments) {
  return cuLaunchKernel(function, shape.blocks, shape.blocks_y, 1, shape.threads, 1, 1,
                        shape.shared_bytes, shape.stream, arguments, nullptr);
}

Module::Module(const std::string& ptx) {
  ok(cuModuleLoadData(&handle_, ptx.c_str()));
}

CUfunction Module::operator[](const char* kernel) const {
  CUfunction function = nullptr;
  ok(cuModuleGetFunction(&function, handle_, kernel));
  return function;
}

std::vector<uint64_t> random_bits(size_t count, uint64_t seed) {
  std::mt19937_64 generator(seed);
  std::vector<uint64_t> values(count);
  for (uint64_t& value : values) value = generator();
  return values;
}

std::vector<float> small_integers(size_t count, uint64_t seed) {
  std::vector<float> values;
  for (const uint64_t bits : random_bits(count, seed)) {
    values.push_back(static_cast<float>(bits % 16) - 8);
  }
  return values;
}

}  // namespace graphc::sim_test
