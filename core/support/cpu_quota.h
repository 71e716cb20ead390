// The processor time that control groups allow this process, as a container's limit does.
#pragma once

#include <filesystem>
#include <optional>

namespace graphc {

// In cores, rounded up: the least quota of the process's group and of those above it, in version 1
// or 2. `root` is where /proc and the groups' mounts are found.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace graphc
