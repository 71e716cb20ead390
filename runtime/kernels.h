// An artifact's built code, loaded: CUDA modules and the library of host kernels.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/manifest.h"
#include "core/shared_library.h"
#include "runtime/cuda/gpu.h"
#include "runtime/stand_ins.h"

namespace graphc {

using HostKernel = void(void* const* buffers, const int64_t* sizes, int* fault);

// The path of the newest cubin that a device of this capability (such as 86) runs, else the PTX's.
const std::string& choose_code(const manifest::Kernel& kernel, int capability);

bool runs_hopper_code(const Gpu& gpu, const manifest::Kernel& kernel);

class Kernels {
 public:
  Kernels() = default;
  // `gpu` is null for a cpu artifact. Otherwise its context must be current.
  Kernels(const manifest::Manifest& manifest, const Checksums& artifact, const StandIns& stand_ins,
          const Gpu* gpu);

  CUfunction cuda(int kernel, int variant) const { return cuda_[kernel][variant]; }
  HostKernel* host(int kernel, int variant) const { return host_[kernel][variant]; }

  // Sets the number of threads for the host kernels that the calling thread starts, and returns
  // what it was. Other users of OpenMP in the thread share the setting. 0 changes nothing.
  int exchange_host_threads(int threads) const;

 private:
  void load_cuda(const manifest::Manifest& manifest, const Checksums& artifact,
                 const StandIns& stand_ins, const Gpu& gpu);
  void load_host(const manifest::Manifest& manifest, const Checksums& artifact);

  std::vector<std::vector<CUfunction>> cuda_;
  std::vector<std::vector<HostKernel*>> host_;
  std::vector<Gpu::Owned<CUmodule>> modules_;
  std::optional<SharedLibrary> host_library_;
  // Null if the library does not use OpenMP.
  void (*set_host_threads_)(int) = nullptr;
  int (*get_host_threads_)() = nullptr;
};

}  // namespace graphc
