#include "core/support/cpu_quota.h"

#include <algorithm>
#include <climits>
#include <fstream>
#include <sstream>
#include <string>

namespace graphc {
namespace {

namespace fs = std::filesystem;

bool names_cpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

// Each line is ID:CONTROLLERS:PATH, and that of version 2 names no controller.
std::optional<fs::path> own_group(const fs::path& root, bool is_version_2) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') &&
                                          std::getline(file, path);) {
    if (is_version_2 ? controllers.empty() : names_cpu(controllers)) return path;
  }
  return std::nullopt;
}

// No limit is written as "max" or -1.
std::optional<int> quota_of(const fs::path& group, bool is_version_2) {
  int64_t quota = 0;
  int64_t period = 0;
  if (is_version_2) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, INT_MAX));
}

// The list of mounts writes a blank or a backslash as three octal digits.
fs::path unescaped(std::string path) {
  for (size_t at = 0; (at = path.find('\\', at)) != std::string::npos; ++at) {
    path.replace(at, 4, 1,
                 static_cast<char>(std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8)));
  }
  return path;
}

}  // namespace

std::optional<int> cpu_quota(const fs::path& root) {
  std::optional<int> least;
  std::ifstream mounts(root / "proc/self/mountinfo");
  // ID PARENT DEVICE TOP PLACE ... - TYPE SOURCE OPTIONS, where a mount shows the groups under TOP.
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream words(line);
    std::string word, top, place, type, options;
    words >> word >> word >> word >> top >> place;
    while (word != "-" && words >> word) continue;
    words >> type >> word >> options;
    const bool is_version_2 = type == "cgroup2";
    if (!is_version_2 && !(type == "cgroup" && names_cpu(options))) continue;
    const std::optional<fs::path> group = own_group(root, is_version_2);
    if (!group) continue;
    const fs::path below = group->lexically_relative(unescaped(top));
    if (below.empty() || *below.begin() == "..") continue;
    fs::path folder = root / unescaped(place).relative_path();
    for (const fs::path& step : "." / below) {
      const std::optional<int> quota = quota_of(folder /= step, is_version_2);
      if (quota) least = std::min(*quota, least.value_or(INT_MAX));
    }
  }
  return least;
}

}  // namespace graphc
