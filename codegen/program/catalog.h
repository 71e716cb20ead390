// The kernels and weights of an artifact. Each is added once, however often it is used.
#pragma once

#include <deque>
#include <unordered_map>

#include "codegen/cuda/emit_cuda.h"
#include "codegen/kernel/emitted.h"
#include "codegen/program/generate.h"
#include "core/support/names.h"

namespace graphc {

// Puts the kernels' code in one file, and notes its path in each.
SourceFile source_file(std::string path, std::span<kernel::Emitted* const> kernels);

// What every CUDA kernel of the module is emitted with.
CudaOptions cuda_options(const Module& module, const GenerateOptions& options);

class Catalog {
 public:
  Catalog(const Module& module, const GenerateOptions& options);

  // Emits a fusion's kernel on first sight. Returns its position in the manifest.
  int kernel_for(const Node& fusion);
  const kernel::Emitted& kernel(int position) const { return kernels_[position]; }

  // The name that the tensor is stored under.
  const std::string& weight_for(const attr::Constant& constant);

  // Moves the kernels, their source files and the weights into the artifact.
  void finish(Artifact& artifact);

 private:
  struct ByContent {
    size_t operator()(const attr::Constant& constant) const { return hash(constant); }
  };

  void add_host_kernel(const Function& body, const std::vector<std::string>& nodes);
  void add_host_sources(std::span<kernel::Emitted* const> kernels, Artifact& artifact);

  const Module& module_;
  CudaOptions cuda_;
  std::vector<Target> levels_;
  std::deque<kernel::Emitted> kernels_;  // a host kernel as the first level has it
  std::vector<std::vector<kernel::Emitted>> for_further_levels_;  // by level, then host kernel
  std::unordered_map<const Function*, int> kernel_positions_;
  std::vector<NamedTensor> weights_;
  std::unordered_map<attr::Constant, std::string, ByContent> weight_names_;
  UniqueNames names_;
};

}  // namespace graphc
