// A folder that is filled out of sight, and then takes the place of another in one step.
#pragma once

#include <filesystem>

#include "core/support/leftovers.h"

namespace graphc {

class StagedFolder {
 public:
  // Makes a hidden folder beside `target`, and removes those that killed processes left there.
  explicit StagedFolder(const std::filesystem::path& target);
  // Removes the hidden folder: the unfinished one, or after commit() the replaced one.
  ~StagedFolder();
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;

  const std::filesystem::path& path() const { return folder_.path; }

  void commit();

 private:
  std::filesystem::path target_;
  Claim folder_;
};

}  // namespace graphc
