#include "codegen/compile.h"

#include <set>

#include "codegen/artifact/recorded_options.h"
#include "core/support/error.h"
#include "ir/import/import.h"
#include "ir/nesting.h"
#include "passes/analysis/probe.h"

namespace graphc {
namespace {

ImportOptions import_options(const CompileOptions& options, const CompileRequest& request) {
  return {.models = options.models,
          .weights = options.weights,
          .links = options.links,
          .shapes = options.shapes,
          .dims = options.dims,
          .host_ops = options.host_ops,
          .plugins = options.plugins,
          .device = options.target,
          .allow_unknown = request.allows_unknown,
          .carries = !options.carry.empty(),
          .growth_limit = options.growth_limit};
}

Stage last_stage(const CompileRequest& request) {
  if (request.extent == Extent::kPartitioned) return Stage::kPartitioned;
  // Reuse would hide kernels from the probes, in the bodies that it makes.
  const bool stops = request.extent == Extent::kFused || request.probes_kernels;
  return stops ? Stage::kFused : Stage::kComplete;
}

PassOptions pass_options(const CompileOptions& options, const CompileRequest& request) {
  std::vector<std::string> disabled = options.disabled_passes;
  // What these compute on the way is not stored.
  if (request.probes_kernels) disabled.insert(disabled.end(), {"prologues", "chains"});
  return {.precision = options.precision,
          .keep_fp32 = options.keep_fp32,
          .disabled = std::move(disabled),
          .carry = options.carry,
          .last = options.last,
          .stage = last_stage(request),
          .observer = [&request](std::string_view pass, const Module& module, double seconds) {
            for (CompileObserver* each : request.observers) each->passed(pass, module, seconds);
          }};
}

BuildOptions build_options(const CompileOptions& options, const CompileRequest& request) {
  return {.architectures = options.architectures,
          .plugins = options.plugins,
          .emit_only = request.emit_only,
          .use_cache = request.use_cache,
          .threads = request.threads,
          .on_progress = [&request](size_t kernels, size_t all) {
            for (CompileObserver* each : request.observers) each->built(kernels, all);
          }};
}

// Asked of the imported graph, since even an unknown node that is dead is refused.
std::set<std::string> unknown_operators(const Module& module) {
  std::set<std::string> unknown;
  for (const Function* function : callees_first(*module.main)) {
    for (const auto& node : function->nodes()) {
      const auto* custom = std::get_if<attr::Custom>(&node->attributes);
      if (custom != nullptr && !custom->known) unknown.insert(custom->op);
    }
  }
  return unknown;
}

}  // namespace

GenerateOptions generate_options(const CompileOptions& options) {
  return {.target = options.target,
          .precision = options.precision,
          .wide_index = options.wide_index,
          .cpus = options.cpus,
          .architectures = options.architectures};
}

Compilation compile(const CompileOptions& options, const CompileRequest& request) {
  GRAPHC_CHECK(request.folder.empty() || request.extent == Extent::kGenerated,
               "only a generated artifact can be written");
  const auto finished = [&](std::string_view step) {
    for (CompileObserver* each : request.observers) each->finished(step);
  };
  Compilation result{import_models(import_options(options, request))};
  Module& module = result.module;
  Artifact& artifact = result.artifact;
  std::set<std::string> unknown;
  if (request.allows_unknown) unknown = unknown_operators(module);
  finished("import");

  run_passes(module, pass_options(options, request));
  for (OperatorReport& op : module.report.operators) op.supported = !unknown.contains(op.name);
  if (request.probes_kernels) {
    expose_kernel_results(module);
    const bool is_lowered = options.precision >= Precision::kFp16;
    result.probe_reference = is_lowered ? widen_to_f32(module.main) : module.main;
  }
  if (request.extent != Extent::kGenerated) {
    artifact.manifest.report = std::move(module.report);
    return result;
  }

  artifact = generate(module, generate_options(options));
  artifact.files.push_back(record_options(options));
  finished("generate");
  if (request.folder.empty()) return result;

  artifact.manifest = write_artifact(artifact, build_options(options, request), request.folder);
  finished("build and write");
  return result;
}

}  // namespace graphc
