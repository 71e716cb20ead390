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

class Kernels {
 public:
  Kernels() = default;
  // `gpu` is null for a cpu artifact. Otherwise its context must be current. From here
  // on, each kernel of `manifest` is as the target that its device runs has it.
  Kernels(manifest::Manifest& manifest, const Checksums& artifact, const StandIns& stand_ins,
          const Gpu* gpu);

  CUfunction cuda(int kernel, int variant) const { return cuda_[kernel][variant]; }
  bool starts_early(int kernel) const { return starts_early_[kernel]; }
  HostKernel* host(int kernel, int variant) const { return host_[kernel][variant]; }
  const HostLibrary* host_library() const { return host_library_.get(); }  // null if there is none

 private:
  void load_cuda(manifest::Manifest& manifest, const Checksums& artifact, const StandIns& stand_ins,
                 const Gpu& gpu);
  void load_host(manifest::Manifest& manifest, const Checksums& artifact);

  std::vector<std::vector<CUfunction>> cuda_;
  std::vector<std::vector<HostKernel*>> host_;
  std::vector<bool> starts_early_;
  std::vector<Gpu::Owned<CUmodule>> modules_;
  std::unique_ptr<HostLibrary> host_library_;
};

}  // namespace graphc
