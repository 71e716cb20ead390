// Zip archives, which is what .pt2 and .npz files are. Stored entries are used in place, so
// gigabytes of weights are never copied.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/support/files.h"

namespace graphc {

// Goes by the first bytes alone.
bool looks_like_zip(const SharedBytes& data);

// Not safe to share between threads. A damaged archive throws InputError.
class ZipArchive {
 public:
  // `label` names it in messages. An archive that expands too far is refused here.
  ZipArchive(SharedBytes data, std::string label);
  ~ZipArchive();
  ZipArchive(ZipArchive&&) noexcept;
  ZipArchive& operator=(ZipArchive&&) noexcept;

  // In the archive's order, without folders.
  const std::vector<std::string>& names() const;
  bool contains(std::string_view name) const;
  bool is_empty(std::string_view name) const;  // or missing
  // A stored entry points into `data`; a compressed one is inflated. The result may outlive the
  // archive.
  SharedBytes read(std::string_view name) const;
  // read() checks the CRC only of a compressed entry. This checks that of a stored one too.
  SharedBytes read_checked(std::string_view name) const;
  // An entry that is an archive itself. It shares this one's limit on expansion.
  ZipArchive open(std::string_view name) const;

 private:
  struct State;
  ZipArchive(SharedBytes data, std::string label, const State* outer);

  std::unique_ptr<State> state_;
};

struct ZipEntry {
  std::string name;
  std::vector<SharedBytes> pieces;  // the contents are these, end to end
};

// Writes stored entries, atomically. The same entries give the same bytes.
void write_zip(const std::filesystem::path& path, const std::vector<ZipEntry>& entries);

}  // namespace graphc
