// An empty folder that is removed, with all that is in it, when this object goes.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "core/support/files.h"
#include "core/support/leftovers.h"

namespace graphc {

class TemporaryFolder {
 public:
  TemporaryFolder()
      : folder_(claim_folder(std::filesystem::temp_directory_path(), "graphc-scratch-", 0700)) {
    if (folder_.descriptor < 0) throw_file_error("create", folder_.path, errno);
    std::filesystem::create_directory(inner_);
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_.path, ignored);
    close(folder_.descriptor);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return inner_; }

 private:
  Claim folder_;
  // Its user may replace it, as writing an artifact does, and the lock would go with the old one.
  std::filesystem::path inner_ = folder_.path / "files";
};

}  // namespace graphc
