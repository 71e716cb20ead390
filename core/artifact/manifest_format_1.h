// The keys that only format 1 has. The reader shows each struct to `migrate` after `fields`, so no
// other code sees a manifest of that format.
#pragma once

#include <algorithm>

#include "core/artifact/manifest_targets.h"

namespace graphc::manifest::format_1 {

void migrate(auto& io, Kernel& kernel) {
  std::map<std::string, std::string> cubins;
  io.optional("cubins", cubins);
  for (auto& [target, cubin] : cubins) kernel.targets[target].cubin = std::move(cubin);

  TargetCode own;
  io.optional("hopper_variants", own.variants);
  io.optional("hopper_ptx", own.ptx);
  if (own.variants.empty() && own.ptx.empty()) return;
  TargetCode& code = kernel.targets["sm_90a"];
  code.variants = std::move(own.variants);
  code.ptx = std::move(own.ptx);
  code.starts_early = true;
}

void migrate(auto& io, Manifest& manifest) {
  for (const Kernel& kernel : manifest.kernels) {
    for (const auto& [name, code] : kernel.targets) {
      if (std::ranges::count(manifest.targets, name, &BuiltTarget::name) != 0) continue;
      manifest.targets.push_back({name, Device::kCuda});
    }
  }

  if (std::ranges::count(manifest.kernels, Device::kHost, &Kernel::device) == 0) return;
  BuiltTarget level{"host", Device::kHost};
  io.optional("host_library", level.library);
  io.optional("host_cpu_features", level.extensions);
  // It was named for the least level that has them all.
  for (const Target& known : cpu_targets()) {
    const auto has = [&](const auto& each) { return std::ranges::count(known.extensions, each); };
    if (!std::ranges::all_of(level.extensions, has)) continue;
    level.name = known.name;
    break;
  }
  manifest.targets.push_back(std::move(level));
}

}  // namespace graphc::manifest::format_1
