#include "core/artifact/manifest_targets.h"

#include <algorithm>

namespace graphc::manifest {

void set_targets(Manifest& manifest, Device device, const std::vector<Target>& targets) {
  std::erase_if(manifest.targets, [&](const BuiltTarget& old) { return old.device == device; });
  for (const Target& target : targets) {
    manifest.targets.push_back({target.name, device, target.extensions});
  }
  for (Kernel& kernel : manifest.kernels) {
    std::erase_if(kernel.targets, [&](const auto& code) {
      return std::ranges::count(manifest.targets, code.first, &BuiltTarget::name) == 0;
    });
  }
}

std::vector<std::string> target_names(const Manifest& manifest, Device device) {
  std::vector<std::string> names;
  for (const BuiltTarget& target : manifest.targets) {
    if (target.device == device) names.push_back(target.name);
  }
  return names;
}

bool is_built(const Manifest& manifest) {
  return std::ranges::any_of(manifest.targets, [](auto& each) { return !each.library.empty(); }) ||
         std::ranges::any_of(manifest.kernels, [](auto& each) { return !each.ptx.empty(); });
}

const std::vector<Variant>& variants_for(const Kernel& kernel, const std::string& target) {
  const auto code = kernel.targets.find(target);
  const bool has_own = code != kernel.targets.end() && !code->second.variants.empty();
  return has_own ? code->second.variants : kernel.variants;
}

const std::string& source_for(const Kernel& kernel, const std::string& target) {
  const auto code = kernel.targets.find(target);
  const bool has_own = code != kernel.targets.end() && !code->second.source.empty();
  return has_own ? code->second.source : kernel.source;
}

std::vector<std::string> sources_of(const Kernel& kernel) {
  std::vector<std::string> sources = {kernel.source};
  for (const auto& [target, code] : kernel.targets) {
    if (!code.source.empty()) sources.push_back(code.source);
  }
  return sources;
}

std::string best_gpu_target(const Kernel& kernel, int capability) {
  std::optional<Target> best;
  for (const auto& [name, code] : kernel.targets) {
    std::optional<Target> target = find_gpu_target(name);  // a later graphc may know more
    if (!target || code.cubin.empty() || !target->runs_on(capability)) continue;
    if (!best || demands_less(*best, *target)) best = std::move(target);
  }
  return best ? best->name : "";
}

const BuiltTarget* best_cpu_target(const Manifest& manifest) {
  const BuiltTarget* best = nullptr;
  for (const BuiltTarget& target : manifest.targets) {
    if (target.device == Device::kHost && std::ranges::all_of(target.extensions, processor_has)) {
      best = &target;
    }
  }
  return best;
}

void specialize(Kernel& kernel, const std::string& target) {
  const auto found = kernel.targets.find(target);
  if (found == kernel.targets.end()) return;
  TargetCode& code = found->second;
  if (!code.variants.empty()) std::swap(kernel.variants, code.variants);
  if (code.source.empty()) return;
  std::swap(kernel.source, code.source);
  std::swap(kernel.sizes, code.sizes);
}

}  // namespace graphc::manifest
