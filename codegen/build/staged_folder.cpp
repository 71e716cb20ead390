#include "codegen/build/staged_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>

#include "core/error.h"
#include "core/files.h"

namespace graphc {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStagingPrefix = ".graphc-staging-";

int open_folder(const fs::path& folder) {
  return open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

// A maker locks its folder before it writes to it, so an empty one may still be wanted.
void remove_abandoned(const fs::path& parent) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent, ignored)) {
    if (!entry.path().filename().string().starts_with(kStagingPrefix)) continue;
    if (fs::is_empty(entry.path(), ignored)) continue;
    const int descriptor = open_folder(entry.path());
    if (descriptor < 0) continue;
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) fs::remove_all(entry.path(), ignored);
    close(descriptor);
  }
}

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
  remove_abandoned(parent);

  std::random_device random;
  path_ = parent / fmt::format("{}{:08x}{:08x}", kStagingPrefix, random(), random());
  if (mkdir(path_.c_str(), 0777) != 0) throw_file_error("create", target, errno);
  lock_ = open_folder(path_);
  flock(lock_, LOCK_EX);
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  close(lock_);
}

void StagedFolder::commit() {
  std::error_code ignored;
  if (const fs::file_status old = fs::status(target_, ignored); fs::is_directory(old)) {
    fs::permissions(path_, old.permissions(), ignored);
  }
  if (std::rename(path_.c_str(), target_.c_str()) == 0) return;
  if (errno != ENOTEMPTY && errno != EEXIST) throw_file_error("replace", target_, errno);
  if (renameat2(AT_FDCWD, path_.c_str(), AT_FDCWD, target_.c_str(), RENAME_EXCHANGE) == 0) return;

  // Some file systems, such as NFS, cannot exchange. The old folder is then briefly elsewhere.
  const fs::path aside = fmt::format("{}.previous{}", target_.string(), path_.filename().string());
  if (std::rename(target_.c_str(), aside.c_str()) != 0) throw_file_error("replace", target_, errno);
  if (std::rename(path_.c_str(), target_.c_str()) != 0) {
    const int error = errno;
    std::rename(aside.c_str(), target_.c_str());
    throw_file_error("replace", target_, error);
  }
  fs::remove_all(aside, ignored);
}

}  // namespace graphc
