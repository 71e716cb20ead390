// An artifact's built code, loaded: CUDA modules and the library of host kernels.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/manifest.h"
#include "core/shared_library.h"
#include "runtime/cuda/gpu.h"

namespace graphc {

using HostKernel = void(void* const* buffers, const int64_t* sizes, int* fault);

// The path of the newest cubin that a device of this capability (such as 86) runs, else the PTX's.
const std::string& choose_code(const manifest::Kernel& kernel, int capability);

class Kernels {
 public:
  Kernels() = default;
  // `gpu` is null for a cpu artifact. Otherwise its context must be current.
  Kernels(const manifest::Manifest& manifest, const std::filesystem::path& folder, const Gpu* gpu);

  CUfunction cuda(int kernel, int variant) const { return cuda_[kernel][variant]; }
  HostKernel* host(int kernel, int variant) const { return host_[kernel][variant]; }

  // For the host kernels that the calling thread starts.
  void set_host_threads(int threads) const;

 private:
  void load_cuda(const manifest::Manifest& manifest, const std::filesystem::path& folder,
                 const Gpu& gpu);
  void load_host(const manifest::Manifest& manifest, const std::filesystem::path& folder);

  std::vector<std::vector<CUfunction>> cuda_;
  std::vector<std::vector<HostKernel*>> host_;
  std::vector<Gpu::Owned<CUmodule>> modules_;
  std::optional<SharedLibrary> host_library_;
  void (*set_host_threads_)(int) = nullptr;  // null if the library does not use OpenMP
};

}  // namespace graphc
