// An artifact's built code, loaded: CUDA modules and the library of host kernels.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/artifact/manifest.h"
#include "runtime/cuda/gpu.h"
#include "runtime/model/host_library.h"
#include "runtime/model/stand_ins.h"

namespace graphc {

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
  const HostLibrary* host_library() const { return host_library_.get(); }  // null if there is none

 private:
  void load_cuda(const manifest::Manifest& manifest, const Checksums& artifact,
                 const StandIns& stand_ins, const Gpu& gpu);
  void load_host(const manifest::Manifest& manifest, const Checksums& artifact);

  std::vector<std::vector<CUfunction>> cuda_;
  std::vector<std::vector<HostKernel*>> host_;
  std::vector<Gpu::Owned<CUmodule>> modules_;
  std::unique_ptr<HostLibrary> host_library_;
};

}  // namespace graphc
