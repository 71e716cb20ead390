// What a runtime must know, beyond the format, to run an artifact. Readers ignore unknown keys, so
// each addition that a runtime must not ignore has a name here. A manifest lists those that it
// uses, and a runtime that lacks one refuses it.
#pragma once

#include <string>
#include <vector>

#include "core/artifact/manifest.h"

namespace graphc::manifest {

std::vector<std::string> needed_features(const Manifest& manifest);

// Throws InputError, naming those that this runtime lacks.
void require_features(const std::vector<std::string>& needed);

}  // namespace graphc::manifest
