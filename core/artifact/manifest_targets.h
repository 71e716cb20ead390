// The targets that an artifact holds code for, and which of them a device takes.
#pragma once

#include <string>
#include <vector>

#include "core/artifact/manifest.h"
#include "core/target/target.h"

namespace graphc::manifest {

// Lists these in place of the device's earlier targets, whose code the kernels then lose.
void set_targets(Manifest& manifest, Device device, const std::vector<Target>& targets);
std::vector<std::string> target_names(const Manifest& manifest, Device device);

// False after --emit-only.
bool is_built(const Manifest& manifest);

// The target's own, else the kernel's.
const std::vector<Variant>& variants_for(const Kernel& kernel, const std::string& target);
const std::string& source_for(const Kernel& kernel, const std::string& target);
// The kernel's own source, and those of its targets.
std::vector<std::string> sources_of(const Kernel& kernel);

// The most demanding target with a cubin that a GPU of this capability runs. Empty if there is
// none, and the GPU takes the kernel's PTX.
std::string best_gpu_target(const Kernel& kernel, int capability);
// The most demanding level that this processor runs, or null.
const BuiltTarget* best_cpu_target(const Manifest& manifest);

// Exchanges what the kernel has for what the target has in its place.
void specialize(Kernel& kernel, const std::string& target);

}  // namespace graphc::manifest
