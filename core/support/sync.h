// Waiting until what was written would survive a power cut.
#pragma once

#include <filesystem>

namespace graphc {

// For a file its data, and for a folder its names. A failing or full disk throws EnvironmentError.
void sync_to_disk(const std::filesystem::path& path);
// The same for an open file, which `path` names in messages.
void sync_to_disk(int descriptor, const std::filesystem::path& path);

}  // namespace graphc
