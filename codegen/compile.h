// The one way into the compiler: it imports models, runs the passes, generates code, and builds and
// writes the artifact.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/artifact/artifact.h"
#include "codegen/program/generate.h"
#include "ir/builder/growth_limit.h"
#include "ir/graph.h"
#include "passes/pipeline.h"

namespace graphc {

// All that decides what an artifact holds. Each artifact records the fields that are not paths: see
// artifact/recorded_options.cpp.
struct CompileOptions {
  std::vector<std::filesystem::path> models;  // several are linked
  std::vector<std::filesystem::path> weights;
  std::vector<std::filesystem::path> plugins;

  Device target = Device::kCuda;
  std::vector<std::string> architectures;  // none: the local GPU's, or else the common ones
  std::vector<std::string> cpus;           // none: this machine's level
  Precision precision = Precision::kFp32;
  std::vector<std::string> keep_fp32;  // operators or nodes of the model
  std::vector<std::string> host_ops;   // likewise
  std::vector<std::string> disabled_passes;
  bool wide_index = false;
  GrowthLimit growth_limit;

  // In the notation of ir/import/option_syntax.h. They name what only the importer knows.
  std::vector<std::string> shapes;
  std::vector<std::string> dims;
  std::vector<std::string> links;
  // As PassOptions has them.
  std::vector<std::string> carry;
  std::vector<std::string> last;

  bool operator==(const CompileOptions&) const = default;
};

// Hears of a compile's progress.
class CompileObserver {
 public:
  virtual ~CompileObserver() = default;
  // "import", "generate" or "build and write"
  virtual void finished(std::string_view /*step*/) {}
  // The first pass is "import", which only verifies what was imported.
  virtual void passed(std::string_view /*pass*/, const Module& /*module*/, double /*seconds*/) {}
  // From any thread.
  virtual void built(size_t /*kernels*/, size_t /*all*/) {}
};

// How far to go. Each includes the ones before it.
enum class Extent : uint8_t {
  kPartitioned,  // the report has the operators and the partitions
  kFused,        // and each partition's kernels and launches
  kOptimized,    // and the subgraphs: every pass has run
  kGenerated,    // the artifact is complete, but nothing of it is built
};

// How one compile is carried out. None of it is recorded.
struct CompileRequest {
  Extent extent = Extent::kGenerated;
  std::filesystem::path folder;  // where the artifact is built and written, if anywhere
  bool emit_only = false;        // writes sources, and builds nothing
  bool use_cache = true;
  int threads = 0;  // 0: one for each core
  // Plans unknown operators on the host and marks them in the report, where they would be refused.
  bool allows_unknown = false;
  // Makes each kernel's result an output, in running order, in place of the model's outputs.
  bool probes_kernels = false;
  std::vector<CompileObserver*> observers;
};

struct Compilation {
  Module module;  // after the last pass that ran
  // Before kGenerated it has only the manifest's report. With a folder, the manifest is as written.
  Artifact artifact;
  // With `probes_kernels`: the same results, without the roundings of a lower precision.
  FunctionRef probe_reference;
};

Compilation compile(const CompileOptions& options, const CompileRequest& request = {});

// What compile() tells code generation, for the tuner, which generates an artifact's kernels again.
GenerateOptions generate_options(const CompileOptions& options);

}  // namespace graphc
