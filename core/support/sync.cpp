#include "core/support/sync.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "core/support/files.h"

namespace graphc {
namespace {

// Gives an errno, or 0. Some file systems have no such call, and writing to them must still work.
int synchronize(int descriptor) {
  while (fsync(descriptor) != 0) {
    if (errno != EINTR) return errno == EINVAL || errno == ENOTSUP ? 0 : errno;
  }
  return 0;
}

}  // namespace

void sync_to_disk(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw_file_error("write", path, errno);
  const int error = synchronize(descriptor);
  close(descriptor);
  if (error != 0) throw_file_error("write", path, error);
}

void sync_to_disk(int descriptor, const std::filesystem::path& path) {
  if (const int error = synchronize(descriptor)) throw_file_error("write", path, error);
}

}  // namespace graphc
