#include "codegen/toolchain/architectures.h"

#include <cuda.h>

#include <algorithm>

#include "core/support/error.h"
#include "core/support/shared_library.h"

namespace graphc {
namespace {

std::optional<SharedLibrary> open_driver() {
  return SharedLibrary::try_open("libcuda.so.1", nullptr, SharedLibrary::Lifetime::kForever);
}

// Empty if there is no working driver.
std::vector<int> local_capabilities() {
  const std::optional<SharedLibrary> driver = open_driver();
  if (!driver) return {};
  const auto init = driver->find<decltype(cuInit)>("cuInit");
  const auto get_count = driver->find<decltype(cuDeviceGetCount)>("cuDeviceGetCount");
  const auto get_device = driver->find<decltype(cuDeviceGet)>("cuDeviceGet");
  const auto get_attribute = driver->find<decltype(cuDeviceGetAttribute)>("cuDeviceGetAttribute");
  if (!init || !get_count || !get_device || !get_attribute) return {};
  int count = 0;
  if (init(0) != CUDA_SUCCESS || get_count(&count) != CUDA_SUCCESS) return {};

  std::vector<int> capabilities;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    if (get_device(&device, ordinal) != CUDA_SUCCESS) continue;
    const auto attribute = [&](CUdevice_attribute which) {
      int value = 0;
      return get_attribute(&value, which, device) == CUDA_SUCCESS ? value : 0;
    };
    capabilities.push_back(10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                           attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
  }
  return capabilities;
}

}  // namespace

std::optional<CudaRelease> local_driver_release() {
  const std::optional<SharedLibrary> driver = open_driver();
  const auto get =
      driver ? driver->find<decltype(cuDriverGetVersion)>("cuDriverGetVersion") : nullptr;
  int version = 0;
  if (get == nullptr || get(&version) != CUDA_SUCCESS) return std::nullopt;
  return CudaRelease::from_number(version);
}

std::vector<Target> choose_architectures(std::vector<std::string> requested,
                                         const std::vector<int>& supported) {
  std::vector<std::string> known;
  std::string known_list;
  for (const int capability : supported) {
    if (capability < ptx_target().capability) continue;
    known.push_back(architecture_name(capability));
    for (const Target& target : gpu_targets()) {
      if (target.reach == Target::Reach::kExact && target.runs_on(capability))
        known.push_back(target.name);
    }
  }
  known.push_back(ptx_target().name);
  for (const std::string& name : known) known_list += (known_list.empty() ? "" : ", ") + name;
  const auto is_known = [&](const std::string& name) {
    return std::ranges::count(known, name) > 0;
  };

  for (const std::string& name : requested) {
    if (!is_known(name)) {
      throw InputError("cannot build for the architecture '{}': choose from {}", name, known_list);
    }
  }
  if (requested.empty()) {
    for (const int capability : local_capabilities()) {
      if (std::string name = architecture_name(capability); is_known(name)) {
        requested.push_back(std::move(name));
      }
    }
  }
  return gpu_targets(requested.empty() ? default_architectures() : requested);
}

}  // namespace graphc
