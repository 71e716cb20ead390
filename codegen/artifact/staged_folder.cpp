#include "codegen/artifact/staged_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "core/support/error.h"
#include "core/support/files.h"

namespace graphc {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStagingPrefix = ".graphc-staging-";

// Follows links, and drops a trailing slash.
fs::path resolve(const fs::path& folder) {
  std::error_code error;
  fs::path path = fs::absolute(folder, error);
  if (!error) path = fs::weakly_canonical(path, error);
  if (error) throw_file_error("write", folder, error.value());
  return path.has_filename() ? path : path.parent_path();
}

}  // namespace

StagedFolder::StagedFolder(const fs::path& target) : target_(resolve(target)) {
  const fs::path parent = target_.parent_path();
  std::error_code error;
  fs::create_directories(parent, error);
  if (error) throw_file_error("create", target, error.value());
  folder_ = claim_folder(parent, kStagingPrefix, 0777);
  if (folder_.descriptor < 0) throw_file_error("create", target, errno);
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  fs::remove_all(path(), ignored);
  close(folder_.descriptor);
}

void StagedFolder::commit() {
  std::error_code ignored;
  if (const fs::file_status old = fs::status(target_, ignored); fs::is_directory(old)) {
    fs::permissions(path(), old.permissions(), ignored);
  }
  if (std::rename(path().c_str(), target_.c_str()) == 0) return;
  if (errno != ENOTEMPTY && errno != EEXIST) throw_file_error("replace", target_, errno);
  if (renameat2(AT_FDCWD, path().c_str(), AT_FDCWD, target_.c_str(), RENAME_EXCHANGE) == 0) return;

  // Some file systems, such as NFS, cannot exchange. The old folder is then briefly elsewhere.
  const fs::path aside = fmt::format("{}.previous{}", target_.string(), path().filename().string());
  if (std::rename(target_.c_str(), aside.c_str()) != 0) throw_file_error("replace", target_, errno);
  if (std::rename(path().c_str(), target_.c_str()) != 0) {
    const int error = errno;
    std::rename(aside.c_str(), target_.c_str());
    throw_file_error("replace", target_, error);
  }
  if (std::rename(aside.c_str(), path().c_str()) != 0) fs::remove_all(aside, ignored);
}

}  // namespace graphc
