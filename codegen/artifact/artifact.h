// What code generation produces, and how it becomes a folder.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "core/artifact/manifest.h"
#include "core/tensor/tensor.h"

namespace graphc {

struct SourceFile {
  std::string path;  // inside the artifact, such as "kernels/add_relu.cu"
  std::string text;
};

// Sources include their templates by relative path: #include "graphc/vector.cuh".
struct Artifact {
  manifest::Manifest manifest;    // without ptx, cubins, registers, spills and libraries
  std::vector<SourceFile> files;  // each kernel's `source`, and other text such as graph.ir
  std::vector<NamedTensor> weights;
};

struct BuildOptions {
  std::vector<std::string> architectures;      // empty: the local GPU's, else the defaults
  std::vector<std::filesystem::path> plugins;  // copied into the artifact
  bool emit_only = false;
  bool use_cache = true;
  int threads = 0;                                            // 0: one for each core
  std::function<void(size_t built, size_t all)> on_progress;  // of kernel builds, from any thread
};

// Builds the kernels, adds the templates that they include, and replaces `folder` in one step.
// A failure leaves the previous folder whole, and a folder that graphc did not write is refused.
// Returns the manifest as written.
manifest::Manifest write_artifact(const Artifact& artifact, const BuildOptions& options,
                                  const std::filesystem::path& folder);

// Writes the artifact in `from` to `to`, which may be the same, with other weights and `files`. It
// builds nothing, and is as careful as write_artifact().
void rewrite_artifact(const std::filesystem::path& from, const std::vector<NamedTensor>& weights,
                      const std::vector<SourceFile>& files, const std::filesystem::path& to);

}  // namespace graphc
