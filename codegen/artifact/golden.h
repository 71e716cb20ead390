// Golden files: what the compiler decided for a model, as text that a team commits and reviews.
// They are taken before anything is built, so no GPU, NVRTC or host compiler has a say in them.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "codegen/artifact/artifact.h"

namespace graphc {

// Each file's text, by its path inside the golden folder.
using GoldenFiles = std::map<std::string, std::string>;

GoldenFiles golden_files(const Artifact& artifact);

// The golden files that `folder` holds, without the user's own. There are none if it is missing.
// Throws InputError if files of those names are there, but are not golden ones.
GoldenFiles read_golden_files(const std::filesystem::path& folder);

struct GoldenDiff {
  int files = 0;     // that differ, are new or are gone
  std::string text;  // a unified diff
};

GoldenDiff compare_golden_files(const GoldenFiles& committed, const GoldenFiles& current,
                                const std::filesystem::path& folder);

// Touches only the files that differ.
void update_golden_files(const GoldenFiles& committed, const GoldenFiles& current,
                         const std::filesystem::path& folder);

}  // namespace graphc
