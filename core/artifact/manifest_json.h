// The text of manifest.json. It is laid out for people and for diffs, one step on each line.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/artifact/manifest.h"

namespace graphc::manifest {

inline constexpr std::string_view kManifestFile = "manifest.json";
inline constexpr std::string_view kWeightsFile = "weights.safetensors";

// Distinct symbols that share a name are written with suffixes.
std::string to_json(const Manifest& manifest);

// Parses and validates. Throws InputError for a damaged manifest, or one for a newer runtime.
Manifest from_json(std::string_view text);
// Reads the manifest of the artifact in `folder`.
Manifest read(const std::filesystem::path& folder);

// Checks every index, argument count, device and path, and that no function calls itself. Throws
// InputError.
void validate(const Manifest& manifest);

}  // namespace graphc::manifest
