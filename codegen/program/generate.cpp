#include "codegen/program/generate.h"

#include "codegen/program/steps.h"
#include "core/artifact/manifest_steps.h"
#include "ir/carried.h"
#include "ir/text/text.h"

namespace graphc {
namespace {

manifest::TensorSpec spec_of(std::string name, Value value) {
  return {std::move(name), value.dtype(), value.shape()};
}

void describe_carried(const Carried& carried, manifest::TensorSpec& spec) {
  spec.shape = carried.shape;
  spec.next_shape = carried.next_shape;
  spec.growing_axes = carried.growing_axes;
  spec.capacity = carried.capacity;
  spec.kept = carried.kept;
  spec.is_sequence = carried.is_sequence;
}

void describe_interface(const Module& module, Catalog& catalog, manifest::Manifest& manifest) {
  auto parameter = module.main->parameters().begin();
  for (const Input& input : module.inputs) {
    manifest::TensorSpec& spec = manifest.inputs.emplace_back(spec_of(input.name, *parameter++));
    if (input.default_value) spec.initial = catalog.weight_for({*input.default_value, input.name});
  }
  for (const State& state : module.states) {
    manifest::TensorSpec& spec = manifest.states.emplace_back(spec_of(state.name, *parameter++));
    if (state.carried) {
      describe_carried(*state.carried, spec);
    } else {
      spec.initial = catalog.weight_for({state.initial, state.name});
    }
  }
  manifest.growing = growing_symbols(module);
  auto result = module.main->results().begin();
  for (const std::string& name : module.outputs)
    manifest.outputs.push_back(spec_of(name, *result++));
}

// Callees follow their callers in the list, so one pass carries the counts down.
void count_launches(manifest::Manifest& manifest) {
  std::vector<int64_t> calls(manifest.functions.size());
  calls[0] = 1;
  for (size_t function = 0; function < calls.size(); ++function) {
    for (const auto& [step, depth] : manifest::all_steps(manifest.functions[function].steps)) {
      if (const auto* launch = std::get_if<manifest::Launch>(&step->action)) {
        manifest.kernels[launch->kernel].launches += calls[function];
      } else if (const auto* call = std::get_if<manifest::Call>(&step->action)) {
        calls[call->function] += calls[function];
      }
    }
  }
}

}  // namespace

Artifact generate(const Module& module, const GenerateOptions& options) {
  Artifact artifact;
  manifest::Manifest& manifest = artifact.manifest;
  manifest.target = options.target == Device::kCuda ? "cuda" : "cpu";
  manifest.precision = to_string(options.precision);
  manifest.report = module.report;
  Catalog catalog(module, options);
  describe_interface(module, catalog, manifest);
  manifest.functions = lower_to_steps(module, catalog);
  catalog.finish(artifact);
  count_launches(manifest);
  artifact.files.push_back({"graph.ir", print(module, {.origins = true})});
  return artifact;
}

}  // namespace graphc
