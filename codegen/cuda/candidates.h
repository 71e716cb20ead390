// Other ways to run an artifact's CUDA kernels, emitted again from its stored IR.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "codegen/artifact/artifact.h"
#include "codegen/cuda/emit_cuda.h"
#include "codegen/program/generate.h"
#include "core/artifact/tuning.h"

namespace graphc {

struct Candidates {
  struct Schedule {
    manifest::Kernel kernel;  // under a name that tells its code from any other's
    SourceFile source;
  };
  std::vector<Schedule> schedules;  // the most promising first
  std::optional<tuning::PlainMatmul> plain_matmul;

  // How far a right result may be from the kernel's own, as sums run in another order.
  std::vector<DType> result_types;
  double tolerance = 0;
};

class CandidateSource {
 public:
  // `options` are those that the artifact was generated with. `target` is the one whose own code
  // the GPU runs, if it does not run what all GPUs do.
  CandidateSource(const std::filesystem::path& artifact, const GenerateOptions& options,
                  const std::string& target);

  // At most `most` schedules, which are right at `sizes`. Throws InputError if this graphc would
  // not have written `kernel` from the IR.
  Candidates for_kernel(const manifest::Kernel& kernel, const tuning::Sizes& sizes,
                        size_t most) const;

 private:
  std::filesystem::path artifact_;
  Module module_;
  std::map<std::string, const Function*> bodies_;
  Precision precision_;
  CudaOptions options_;
  Target gpu_;
};

}  // namespace graphc
