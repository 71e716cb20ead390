// Turns an artifact's kernel sources into code that the runtime loads. Both functions write under
// `folder`/built/ and record what they wrote in the manifest.
#pragma once

#include <atomic>
#include <filesystem>
#include <string_view>
#include <vector>

#include "codegen/artifact/artifact.h"
#include "codegen/toolchain/cache.h"
#include "core/support/parallel.h"

namespace graphc {

inline constexpr std::string_view kBuiltFolder = "built";

struct KernelBuild {
  std::vector<const SourceFile*> sources;  // distinct, and already in `folder` with their templates
  const BuildOptions& options;
  const BuildCache& cache;
  std::filesystem::path folder;

  // Runs the jobs in parallel, and reports their progress.
  void run(size_t count, const std::function<void(size_t)>& job) const {
    std::atomic<size_t> built = 0;
    run_in_parallel(count, options.threads, [&](size_t index) {
      job(index);
      if (options.on_progress) options.on_progress(++built, count);
    });
  }
};

// PTX and cubins for each source.
void build_cuda_kernels(const KernelBuild& build, manifest::Manifest& manifest);

// A shared library for each of the manifest's levels, made by $CXX or c++.
void build_host_kernels(const KernelBuild& build, manifest::Manifest& manifest);

// The first line of that compiler's --version. Throws EnvironmentError.
std::string host_compiler_version();

}  // namespace graphc
