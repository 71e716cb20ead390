#include "core/target/target.h"

#include <algorithm>
#include <charconv>
#include <tuple>

#include "core/support/error.h"

namespace graphc {
namespace {

std::string names_of(std::span<const Target> targets) {
  std::string names;
  for (const Target& target : targets) names += (names.empty() ? "" : ", ") + target.name;
  return names;
}

std::string macro_of_exact(int capability) {
  return fmt::format("__CUDA_ARCH_FEAT_SM{}_ALL", capability);
}

}  // namespace

bool Target::runs_on(int gpu_capability) const {
  if (reach == Reach::kExact) return gpu_capability == capability;
  return gpu_capability >= capability &&
         (reach == Reach::kAll || gpu_capability / 10 == capability / 10);
}

std::string Target::directive_for_others() const {
  if (reach == Reach::kExact) return "#ifndef " + macro_of_exact(capability);
  return fmt::format("#if __CUDA_ARCH__ != {} || defined({})", 10 * capability,
                     macro_of_exact(capability));
}

const Target& ptx_target() {
  return gpu_targets().front();
}

const Target& first_gpu_with(Feature feature) {
  const std::span<const Target> table = gpu_targets();
  return *std::ranges::find_if(table, [&](const Target& target) { return target.has(feature); });
}

std::string architecture_name(int capability) {
  return fmt::format("sm_{}", capability);
}

std::optional<Target> find_gpu_target(std::string_view name) {
  const std::span<const Target> table = gpu_targets();
  const auto listed = std::ranges::find(table, name, &Target::name);
  if (listed != table.end()) return *listed;

  const std::string_view digits = name.substr(name.find('_') + 1);
  int capability = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), capability);
  if (name != architecture_name(capability)) return std::nullopt;
  std::optional<Target> nearest;
  for (const Target& target : table) {
    if (target.reach == Target::Reach::kGeneration && target.capability < capability) {
      nearest = target;
    }
  }
  if (nearest) std::tie(nearest->name, nearest->capability) = std::pair(name, capability);
  return nearest;
}

Target gpu_target(std::string_view name) {
  if (std::optional<Target> target = find_gpu_target(name)) return std::move(*target);
  throw InputError("cannot build for the architecture '{}': choose from {}", name,
                   names_of(gpu_targets()));
}

bool demands_less(const Target& gpu, const Target& other) {
  return std::tie(gpu.capability, gpu.reach) < std::tie(other.capability, other.reach);
}

std::vector<Target> gpu_targets(const std::vector<std::string>& names) {
  std::vector<Target> targets;
  for (const std::string& name : names) {
    if (std::ranges::count(targets, name, &Target::name) == 0) targets.push_back(gpu_target(name));
  }
  std::sort(targets.begin(), targets.end(), demands_less);
  return targets;
}

Target common_gpu_target(const std::vector<std::string>& names) {
  const std::vector<Target> named = gpu_targets(names.empty() ? default_architectures() : names);
  Target common = std::ranges::max(named, {}, &Target::multiprocessors);
  common.shared_bytes = std::ranges::min(named, {}, &Target::shared_bytes).shared_bytes;
  const Target& ptx = ptx_target();
  std::tie(common.name, common.features, common.family, common.capability, common.reach) =
      std::tie(ptx.name, ptx.features, ptx.family, ptx.capability, ptx.reach);
  return common;
}

const Target& cpu_target(std::string_view name) {
  const std::span<const Target> table = cpu_targets();
  const auto found = std::find_if(table.rbegin(), table.rend(), [&](const Target& target) {
    return name == kNativeLevel ? std::ranges::all_of(target.extensions, processor_has)
                                : target.name == name;
  });
  if (found != table.rend()) return *found;
  throw InputError("--cpu: '{}' is not one of {}, {}", name, kNativeLevel, names_of(table));
}

std::vector<Target> cpu_targets(const std::vector<std::string>& names) {
  if (names.empty()) return {cpu_target(kNativeLevel)};
  std::vector<const Target*> named;
  named.reserve(names.size());
  for (const std::string& name : names) named.push_back(&cpu_target(name));
  std::vector<Target> targets;
  for (const Target& target : cpu_targets()) {
    if (std::ranges::count(named, &target) != 0) targets.push_back(target);
  }
  return targets;
}

}  // namespace graphc
