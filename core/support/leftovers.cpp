#include "core/support/leftovers.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>

namespace graphc {
namespace {

namespace fs = std::filesystem;

constexpr int kOpenEntry = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;

void remove_abandoned(const fs::path& parent, std::string_view prefix) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    if (!entry->path().filename().native().starts_with(prefix)) continue;
    const int descriptor = open(entry->path().c_str(), kOpenEntry);
    if (descriptor < 0) continue;
    // A shared lock, since NFS gives no other to a reader.
    if (flock(descriptor, LOCK_SH | LOCK_NB) == 0) fs::remove_all(entry->path(), error);
    close(descriptor);
  }
}

fs::path fresh_path(const fs::path& parent, std::string_view prefix) {
  std::random_device random;
  return parent / fmt::format("{}{:08x}{:08x}", prefix, random(), random());
}

void lock(int descriptor) {
  while (flock(descriptor, LOCK_EX) != 0 && errno == EINTR) continue;
}

// Until it is locked, a new entry looks abandoned, and another process may remove it.
bool lock_in_time(const Claim& claim) {
  lock(claim.descriptor);
  if (access(claim.path.c_str(), F_OK) == 0 || errno != ENOENT) return true;
  close(claim.descriptor);
  return false;
}

std::string link_to(int descriptor) {
  return fmt::format("/proc/self/fd/{}", descriptor);
}

}  // namespace

Claim claim_folder(const fs::path& parent, std::string_view prefix, int mode) {
  remove_abandoned(parent, prefix);
  while (true) {
    Claim folder{fresh_path(parent, prefix)};
    if (mkdir(folder.path.c_str(), mode) != 0) return folder;
    folder.descriptor = open(folder.path.c_str(), kOpenEntry | O_DIRECTORY);
    if (folder.descriptor < 0 ? errno != ENOENT : lock_in_time(folder)) return folder;
  }
}

Claim claim_file(const fs::path& parent, std::string_view prefix) {
  // Filling a folder must not list it once for each file.
  thread_local fs::path last_listed;
  if (last_listed != parent) remove_abandoned(last_listed = parent, prefix);

  if (const int unnamed = open(parent.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
      unnamed >= 0) {
    lock(unnamed);
    if (access(link_to(unnamed).c_str(), F_OK) == 0) return {{}, unnamed};
    close(unnamed);  // without /proc, it could never get a name
  }
  while (true) {
    Claim file{fresh_path(parent, prefix)};
    file.descriptor = open(file.path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file.descriptor < 0 || lock_in_time(file)) return file;
  }
}

bool name_file(Claim& file, const fs::path& parent, std::string_view prefix) {
  if (!file.path.empty()) return true;
  file.path = fresh_path(parent, prefix);
  return linkat(AT_FDCWD, link_to(file.descriptor).c_str(), AT_FDCWD, file.path.c_str(),
                AT_SYMLINK_FOLLOW) == 0;
}

}  // namespace graphc
