#include "runtime/cuda/driver.h"

#include <cstdlib>

#include "core/support/files.h"

namespace graphc {
namespace {

constexpr const char* kSimulatorFile = "libgraphc_sim.so";

bool is_fault(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_LAUNCH_FAILED: return true;
    default: return false;
  }
}

bool is_misuse(CUresult result) {
  return result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_INVALID_CONTEXT ||
         result == CUDA_ERROR_INVALID_HANDLE;
}

}  // namespace

// Passing `name` on expands it first, so the string is the versioned symbol.
#define GRAPHC_QUOTE(name) #name

Driver::Driver(const std::string& path) : library_(path, SharedLibrary::Lifetime::kForever) {
#define GRAPHC_LOAD(name) name = library_.get<decltype(name)>(GRAPHC_QUOTE(name));
  GRAPHC_LOAD(cuGetErrorName)
  GRAPHC_LOAD(cuGetErrorString)
  int version = 0;
  check(library_.get<decltype(cuDriverGetVersion)>("cuDriverGetVersion")(&version),
        "cuDriverGetVersion");
  version_ = CudaRelease::from_number(version);
  if (version_ < kOldestDriver) {
    throw EnvironmentError("the driver is for CUDA {}, and graphc needs one for {} or newer",
                           version_.text(), kOldestDriver.text());
  }
  GRAPHC_DRIVER_FUNCTIONS(GRAPHC_LOAD)
  elapsed_time = library_.get<decltype(elapsed_time)>("cuEventElapsedTime");
  if (version_ >= CudaRelease{12, 3}) GRAPHC_LOAD(cuGraphAddDependencies_v2)
  if (library_.find<decltype(graphcSimLastError)>("graphcSimLastError") != nullptr) {
    GRAPHC_SIMULATOR_FUNCTIONS(GRAPHC_LOAD)
  }
#undef GRAPHC_LOAD
}

Driver Driver::load_cuda() {
  return Driver("libcuda.so.1");
}

Driver Driver::load_simulator() {
  const char* chosen = std::getenv("GRAPHC_SIMULATOR");
  if (chosen != nullptr && *chosen != '\0') return Driver(chosen);
  const std::filesystem::path here = binary_folder();
  for (const std::filesystem::path& folder : {here, here.parent_path() / "lib"}) {
    std::error_code ignored;
    if (exists(folder / kSimulatorFile, ignored)) return Driver(folder / kSimulatorFile);
  }
  throw EnvironmentError("the simulator, {}, is not in {} or in ../lib; set GRAPHC_SIMULATOR to it",
                         kSimulatorFile, here.string());
}

void Driver::fail(CUresult result, const char* function) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  std::string message = fmt::format("{} failed with error {}", function, static_cast<int>(result));
  if (cuGetErrorName(result, &name) == CUDA_SUCCESS &&
      cuGetErrorString(result, &meaning) == CUDA_SUCCESS) {
    message = fmt::format("{} failed with {}: {}", function, name,
                          is_simulator() ? graphcSimLastError() : meaning);
  }
  if (is_fault(result)) throw DeviceFault("{}", message);
  if (is_misuse(result)) throw InternalError("{}", message);
  throw EnvironmentError("{}", message);
}

}  // namespace graphc
