#include "cli/commands/compile_options.h"

#include "cli/commands/recorded_options.h"
#include "cli/render/table.h"
#include "codegen/host/cpu_target.h"

namespace graphc::cli {
namespace {

Device device_of(const std::string& target) {
  return target == "cpu" ? Device::kHost : Device::kCuda;
}

}  // namespace

void CompileOptions::declare(Options& options, const std::string& model_help) {
  const std::vector<std::string_view> passes = optional_passes();
  options.positional("MODEL", &models, model_help);
  options.value("--target", &target, "", "Where the model runs").one_of({"cuda", "cpu"});
  options
      .value("--arch", &architectures, "sm_80,...",
             "GPUs to build cubins for; by default the local one, else sm_80 and sm_90. sm_90a "
             "adds kernels that only Hopper runs")
      .comma_separated();
  std::vector<std::string> processors = {"native"};
  for (const CpuTarget& processor : cpu_targets()) processors.push_back(processor.name);
  options.value("--cpu", &cpu, "", "The vector instructions of host kernels").one_of(processors);
  options.value("--precision", &precision, "", "fp32 keeps the model's own types")
      .one_of({"fp32", "tf32", "fp16", "bf16"});
  options.value("--keep-fp32", &keep_fp32, "OP,...", "Operators or nodes that --precision spares")
      .comma_separated();
  options.value("--shape", &shapes, "INPUT=1x128", "Fix an input's shape");
  options.value("--dim", &dims, "NAME=1..512", "Bound a named dimension, or fix it with NAME=128");
  options.value("--host-ops", &host_ops, "OP,...", "Operators or nodes to run on the host")
      .comma_separated();
  options.value("--plugin", &plugins, "LIB", "A library of further operators");
  options
      .value("--disable", &disabled, "PASS,...",
             "Passes to skip: " + summarize({passes.begin(), passes.end()}, Table::kNoLimit))
      .comma_separated();
  options.value("--weights", &weights, "FILE", "Weights for a graph that holds none");
  options.value("--link", &links, "1.x=0.2", "Feed input x of graph 1 from output 2 of graph 0");
  options.flag("--wide-index", &wide_index, "Let unbounded sizes pass 2^31 elements");
  options.flag("--no-cache", &no_cache, "Neither read nor write the kernel cache");
  options.flag("--time-passes", &time_passes, "Print how long each step takes");
}

ImportOptions CompileOptions::for_import() const {
  return {.models = {models.begin(), models.end()},
          .weights = {weights.begin(), weights.end()},
          .links = links,
          .shapes = shapes,
          .dims = dims,
          .host_ops = host_ops,
          .plugins = {plugins.begin(), plugins.end()},
          .device = device_of(target)};
}

PassOptions CompileOptions::for_passes() const {
  return {.precision = parse_precision(precision).value(),
          .keep_fp32 = keep_fp32,
          .disabled = disabled};
}

GenerateOptions CompileOptions::for_generate() const {
  return {.target = device_of(target),
          .precision = parse_precision(precision).value(),
          .wide_index = wide_index,
          .cpu = cpu,
          .architectures = architectures};
}

BuildOptions CompileOptions::for_build() const {
  return {.architectures = architectures,
          .plugins = {plugins.begin(), plugins.end()},
          .use_cache = !no_cache};
}

Artifact generate_artifact(Module module, const CompileOptions& options, StepTimer& timer) {
  PassOptions passes = options.for_passes();
  timer.observe(passes);
  run_passes(module, passes);
  Artifact artifact = generate(module, options.for_generate());
  artifact.files.push_back(record_options(options));
  timer.finished("generate");
  return artifact;
}

}  // namespace graphc::cli
