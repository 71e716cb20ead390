#include "codegen/program/generate.h"

#include "codegen/program/steps.h"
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

// A loop's body counts once, and a branch as the side that launches the kernel more often.
std::map<int, int64_t> launches_in(const manifest::Steps& steps,
                                   const manifest::Manifest& manifest) {
  std::map<int, int64_t> launches;  // by kernel
  for (const auto& [action] : steps) {
    std::map<int, int64_t> own;
    if (const auto* launch = std::get_if<manifest::Launch>(&action)) {
      own[launch->kernel] = 1;
    } else if (const auto* call = std::get_if<manifest::Call>(&action)) {
      own = launches_in(manifest.functions[call->function].steps, manifest);
    } else if (const auto* counted = std::get_if<manifest::For>(&action)) {
      own = launches_in(counted->body, manifest);
      if (counted->counter == kernel::phase_symbol())
        own.begin()->second = counted->count.range().max;
    } else if (const auto* loop = std::get_if<manifest::While>(&action)) {
      own = launches_in(loop->body, manifest);
    } else if (const auto* branch = std::get_if<manifest::If>(&action)) {
      own = launches_in(branch->then_steps, manifest);
      for (const auto& [kernel, count] : launches_in(branch->else_steps, manifest)) {
        own[kernel] = std::max(own[kernel], count);
      }
    }
    for (const auto& [kernel, count] : own) launches[kernel] += count;
  }
  return launches;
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
  for (const auto& [kernel, count] : launches_in(manifest.functions[0].steps, manifest)) {
    manifest.kernels[kernel].launches = count;
  }
  artifact.files.push_back({"graph.ir", print(module, {.origins = true})});
  return artifact;
}

}  // namespace graphc
