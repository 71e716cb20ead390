#include "core/artifact/runtime_features.h"

#include <algorithm>

#include "core/artifact/manifest_steps.h"
#include "core/support/error.h"

namespace graphc::manifest {
namespace {

bool has_host_kernels(const Manifest& manifest) {
  return std::ranges::count(manifest.kernels, Device::kHost, &Kernel::device) != 0;
}

bool has_plugins(const Manifest& manifest) {
  return !manifest.plugins.empty();
}

bool has_tensor_maps(const Manifest& manifest) {
  const auto take_any = [](const std::vector<Variant>& variants) {
    return std::ranges::any_of(variants, [](auto& each) { return !each.tensor_maps.empty(); });
  };
  return std::ranges::any_of(manifest.kernels, [&](const Kernel& kernel) {
    return take_any(kernel.variants) || std::ranges::any_of(kernel.targets, [&](const auto& code) {
             return take_any(code.second.variants);
           });
  });
}

bool has_carried_states(const Manifest& manifest) {
  return std::ranges::any_of(manifest.states, [](auto& state) { return state.initial.empty(); });
}

bool has_size_tables(const Manifest& manifest) {
  return std::ranges::any_of(manifest.kernels, &Kernel::size_table);
}

bool has_bind_steps(const Manifest& manifest) {
  return std::ranges::any_of(manifest.functions, [](const Function& function) {
    return std::ranges::any_of(all_steps(function.steps), [](const NestedStep& nested) {
      return std::holds_alternative<Bind>(nested.step->action);
    });
  });
}

struct RuntimeFeature {
  std::string_view name;
  bool (*is_used_by)(const Manifest&);
};

// A name is never taken away, nor given another meaning.
constexpr RuntimeFeature kFeatures[] = {
    {"bind_steps", has_bind_steps},     {"carried_states", has_carried_states},
    {"host_threads", has_host_kernels}, {"plugins", has_plugins},
    {"size_tables", has_size_tables},   {"tensor_maps", has_tensor_maps},
};

}  // namespace

std::vector<std::string> needed_features(const Manifest& manifest) {
  std::vector<std::string> names;
  for (const RuntimeFeature& feature : kFeatures) {
    if (feature.is_used_by(manifest)) names.emplace_back(feature.name);
  }
  return names;
}

void require_features(const std::vector<std::string>& needed) {
  std::string lacking;
  for (const std::string& name : needed) {
    if (std::ranges::count(kFeatures, name, &RuntimeFeature::name) != 0) continue;
    lacking += fmt::format("{}'{}'", lacking.empty() ? "" : ", ", name);
  }
  if (lacking.empty()) return;
  throw InputError(
      "it needs a runtime with {}, which this graphc lacks; update graphc, or compile the model "
      "again with this one",
      lacking);
}

}  // namespace graphc::manifest
