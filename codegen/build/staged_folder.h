// A folder that is filled out of sight, and then takes the place of another in one step.
#pragma once

#include <filesystem>

namespace graphc {

class StagedFolder {
 public:
  // Makes a hidden folder beside `target`, and removes those that killed processes left there.
  explicit StagedFolder(const std::filesystem::path& target);
  // Removes the hidden folder: the unfinished one, or after commit() the replaced one.
  ~StagedFolder();
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path path_;
  int lock_ = -1;  // held on the hidden folder while its maker lives
};

}  // namespace graphc
