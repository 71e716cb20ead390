// New weights for an artifact's built kernels.
//
// Passes look at the values of weights: they merge equal ones, drop neutral ones and turn scalars
// into literals. So a refit runs them on the new model, and accepts its weights only if it comes to
// the same kernels, launched the same way. No record of how a weight was made can then be wrong.
#pragma once

#include <filesystem>
#include <vector>

#include "codegen/artifact/artifact.h"

namespace graphc {

// The weights of `fresh`, under the names that the artifact in `folder` has for them. Throws
// InputError, saying what differs, if its kernels would not compute `fresh` with them.
std::vector<NamedTensor> refit_weights(const std::filesystem::path& folder, const Artifact& fresh);

}  // namespace graphc
