// An artifact's list of checksums, by which a file that was cut short, altered or taken from
// another artifact is refused. It guards against accidents: whoever can change a file can change
// the list.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "core/support/files.h"
#include "core/support/shared_library.h"

namespace graphc {

class Checksums {
 public:
  static constexpr std::string_view kFile = "checksums.txt";

  // Lists every file that is in `folder` now, at any depth.
  static void write(const std::filesystem::path& folder);

  // A missing or damaged list shows when a file is asked for.
  explicit Checksums(std::filesystem::path folder);

  const std::filesystem::path& folder() const { return folder_; }
  bool lists(std::string_view path) const { return sums_.contains(path); }
  // These take a path inside the artifact, and throw InputError, naming it.
  const std::string& of(std::string_view path) const;
  SharedBytes map(std::string_view path) const;
  // These two copy the file, so that writing over it later changes nothing in the process.
  SharedBytes read(std::string_view path) const;
  SharedLibrary load_library(std::string_view path, SharedLibrary::Lifetime lifetime =
                                                        SharedLibrary::Lifetime::kScoped) const;
  void check_all() const;

 private:
  void require_sum(std::string_view path, const std::string& sum) const;

  std::filesystem::path folder_;
  std::map<std::string, std::string, std::less<>> sums_;
};

}  // namespace graphc
