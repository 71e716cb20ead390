// Maps a kernel's form onto blocks and threads, and writes it as CUDA.
#pragma once

#include "codegen/cuda/ladder.h"
#include "codegen/cuda/size_table.h"
#include "codegen/kernel/emitted.h"
#include "core/target/target.h"

namespace graphc {

// A schedule to launch wherever `condition` is not 0, by its name as in
// manifest::Variant::schedule.
struct ForcedSchedule {
  std::string name;
  Size condition = 1;
};

struct CudaOptions {
  bool tf32 = false;
  bool wide_index = false;  // otherwise only where sizes are known to need it
  Target gpu = common_gpu_target();
  // The named ones. A kernel has variants of its own for each whose features it gains by.
  std::vector<Target> targets;
  // They become the first variants, in order. The compiler's own follow, unless the condition of
  // one of these is 1. A name that is not among the kernel's candidates is an InputError.
  std::vector<ForcedSchedule> forced;
  double least_gain = kLeastGain;  // of a matmul's second and third variants
  GrowingSizes growing;
  std::optional<std::string> forced_after_prologue;  // for the variant that has one
};

// The `least_gain` that keeps a model's compile time in bounds, by leaving further variants only to
// the kernels that gain most from them. `bodies` are those of its distinct CUDA kernels.
double least_gain_for(const std::vector<const Function*>& bodies, const CudaOptions& options);

kernel::Emitted emit_cuda(const Function& body, const std::vector<std::string>& source_nodes,
                          const CudaOptions& options);

// The names of the schedules that differ at these sizes, the most promising first. `sizes` binds
// every symbol of the body. Only kernels with a matmul or attention have any.
std::vector<std::string> candidate_schedules(const Function& body, const CudaOptions& options,
                                             const SizeBindings& sizes, const Target& gpu);

}  // namespace graphc
