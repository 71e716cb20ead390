// An artifact whose one kernel holds many schedules, for a test to choose among at run time.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "codegen/cuda/emit_cuda.h"
#include "codegen/program/catalog.h"
#include "ir/nesting.h"
#include "test/support/catch.h"

namespace graphc::test {

inline const Function& kernel_body(const Module& module, const std::string& name) {
  const std::vector<const Function*> functions = callees_first(*module.main);
  return **std::ranges::find(functions, name, &Function::name);
}

// The length of the module's last parameter picks the schedule, counting from 1.
inline Artifact with_schedules(const Module& module, const std::vector<std::string>& names,
                               const GenerateOptions& given) {
  Artifact artifact = generate(module, {.precision = given.precision});
  REQUIRE(artifact.manifest.kernels.size() == 1);
  manifest::Kernel& kernel = artifact.manifest.kernels[0];
  const Size choice = module.main->parameters().back().size(0);
  CudaOptions options = cuda_options(module, given);
  for (const std::string& name : names) {
    options.forced.push_back({name, is_less_equal(choice, std::ssize(options.forced) + 1)});
  }
  options.forced.back().condition = 1;
  // GPUs that run none of them get a single variant, which keeps the build short.
  options.forced.push_back({kernel.variants[0].schedule});

  kernel::Emitted emitted = emit_cuda(kernel_body(module, kernel.name), kernel.nodes, options);
  *std::ranges::find(artifact.files, kernel.source, &SourceFile::path) =
      source_file(kernel.source, {{&emitted}});
  kernel = emitted.kernel;
  return artifact;
}

}  // namespace graphc::test
