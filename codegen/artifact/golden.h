// Golden files: what the compiler decided for a model, as text that a team commits and reviews.
// They are taken before anything is built, so no GPU, NVRTC or host compiler has a say in them.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/artifact/artifact.h"

namespace graphc {

inline constexpr std::string_view kPartitionsFile = "partitions.txt";
inline constexpr std::string_view kHashesFile = "hashes.txt";
// It explains a difference, and is none by itself.
inline constexpr std::string_view kGoldenOptionsFile = "compiled_with.json";

// Each file's text, by its path inside the golden folder.
using GoldenFiles = std::map<std::string, std::string>;

GoldenFiles golden_files(const Artifact& artifact);

// The golden files that `folder` holds, without the user's own. There are none if it is missing.
// Throws InputError if files of those names are there, but are not golden ones.
GoldenFiles read_golden_files(const std::filesystem::path& folder);

// A unified diff for each file that differs, is new or is gone. The decisions come first, and the
// code, which follows from them, last.
std::vector<std::string> compare_golden_files(const GoldenFiles& committed,
                                              const GoldenFiles& current,
                                              const std::filesystem::path& folder);

// Touches only the files that differ.
void update_golden_files(const GoldenFiles& committed, const GoldenFiles& current,
                         const std::filesystem::path& folder);

}  // namespace graphc
