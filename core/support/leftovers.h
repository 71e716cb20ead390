// A process that is killed cannot remove its temporary files and folders. So each is locked while
// its maker lives, and whoever next writes beside it removes it if the lock is free.
#pragma once

#include <filesystem>
#include <string_view>

namespace graphc {

struct Claim {
  std::filesystem::path path;
  int descriptor = -1;  // holds the lock until it is closed
};

// Each makes an entry of `parent` whose name starts with `prefix`, after removing the abandoned
// ones that do. On failure the descriptor is -1, and errno says why.
Claim claim_folder(const std::filesystem::path& parent, std::string_view prefix, int mode);
// Where the file system allows, the file has no name and an empty path, so nothing is left at all.
Claim claim_file(const std::filesystem::path& parent, std::string_view prefix);
// Gives such a file a name, and says whether it could.
bool name_file(Claim& file, const std::filesystem::path& parent, std::string_view prefix);

}  // namespace graphc
