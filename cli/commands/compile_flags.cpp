#include "cli/commands/compile_flags.h"

#include <fmt/ranges.h>

#include "cli/render/table.h"
#include "core/target/target.h"

namespace graphc::cli {
namespace {

std::string architectures_help() {
  std::string help = fmt::format("GPUs to build cubins for; by default the local one, else {}",
                                 fmt::join(default_architectures(), " and "));
  for (const Target& gpu : gpu_targets()) {
    if (gpu.reach != Target::Reach::kExact) continue;
    help += fmt::format(". {} adds kernels that only {} runs", gpu.name, gpu.family);
  }
  return help;
}

}  // namespace

void CompileFlags::declare(Options& flags, const std::string& model_help) {
  flags.positional("MODEL", &options.models, model_help);
  flags.choice("--target", &options.target, {{"cuda", Device::kCuda}, {"cpu", Device::kHost}},
               "Where the model runs");
  flags
      .value("--arch", &options.architectures, default_architectures()[0] + ",...",
             architectures_help())
      .comma_separated();
  std::vector<std::string> levels = {kNativeLevel};
  for (const Target& level : cpu_targets()) levels.push_back(level.name);
  flags
      .value("--cpu", &options.cpus, "",
             "The vector instructions of host kernels; by default native. Of several, loading "
             "takes the best that fits")
      .one_of(levels)
      .comma_separated();
  flags.choice("--precision", &options.precision,
               {{"fp32", Precision::kFp32},
                {"tf32", Precision::kTf32},
                {"fp16", Precision::kFp16},
                {"bf16", Precision::kBf16}},
               "fp32 keeps the model's own types");
  flags
      .value("--keep-fp32", &options.keep_fp32, "OP,...",
             "Operators or nodes that --precision spares. `*` and `?` make patterns")
      .comma_separated();
  flags.value("--shape", &options.shapes, "INPUT=1x128", "Fix an input's shape");
  flags.value("--dim", &options.dims, "NAME=1..512",
              "Bound a named dimension, or fix it with NAME=128");
  flags.value("--carry", &options.carry, "OUTPUT=INPUT",
              "Keep an output as the next run's input, in a state. `*` matches alike on both "
              "sides, and `auto` finds a decoder's caches");
  flags.value("--last", &options.last, "OUTPUT",
              "Compute only the last position of an output, such as a prompt's logits");
  flags
      .value("--host-ops", &options.host_ops, "OP,...",
             "Operators or nodes to run on the host, or patterns for them")
      .comma_separated();
  flags.value("--plugin", &options.plugins, "LIB", "A library of further operators");
  const std::vector<std::string_view> passes = optional_passes();
  flags
      .value("--disable", &options.disabled_passes, "PASS,...",
             "Passes to skip: " + summarize({passes.begin(), passes.end()}, Table::kNoLimit))
      .comma_separated();
  flags.value("--weights", &options.weights, "FILE", "Weights for a graph that holds none");
  flags.value("--link", &options.links, "1.x=0.2",
              "Feed input x of graph 1 from output 2 of graph 0");
  flags.flag("--wide-index", &options.wide_index, "Let unbounded sizes pass 2^31 elements");
  flags.value("--max-turns", &options.growth_limit.turns, "N",
              "The turns after which a loop that grows without a trip count fails the run");
  flags.value("--max-growth", &options.growth_limit.mebibytes, "MIB",
              "How much memory such a loop may add to its values");
  flags.flag("--no-cache", &no_cache, "Neither read nor write the kernel cache");
  flags.flag("--time-passes", &time_passes, "Print how long each step takes");
}

}  // namespace graphc::cli
