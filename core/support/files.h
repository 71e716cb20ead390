// Reading files without copying them, and writing files so that nobody sees half of one.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/support/leftovers.h"

namespace graphc {

// Read-only bytes, and what keeps them alive. Tensor::borrow takes the two as they are.
struct SharedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;

  static SharedBytes from_string(std::string text);

  size_t size() const { return bytes.size(); }
  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
  // Throws InputError if the range runs past the end.
  SharedBytes slice(size_t offset, size_t count) const;
};

// Maps a file, or reads it if it is a pipe. An empty file gives no bytes. Throws InputError, naming
// the path, if it is missing, unreadable or a folder.
SharedBytes map_file(const std::filesystem::path& path);

// If the bytes lie in a mapped file, takes them out of the process's memory until they are next
// read.
void release_mapped_pages(std::span<const std::byte> bytes);

// Writes beside `path`, and replaces it on commit(). Without a commit, `path` stays as it was.
// A bad path throws InputError, and a full disk EnvironmentError.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();

  // For a library that writes through a descriptor of its own. It stays this object's to close.
  int descriptor() const { return file_.descriptor; }

 private:
  std::filesystem::path path_;
  std::filesystem::path target_;  // `path_` with links followed; empty for a device or a pipe
  Claim file_;
};

void write_file_atomically(const std::filesystem::path& path, std::string_view contents);

// Throws the error that suits `error_number`, an errno: "cannot <verb> <path>: <reason>".
[[noreturn]] void throw_file_error(std::string_view verb, const std::filesystem::path& path,
                                   int error_number);

// The folder of the executable or shared library that this code is linked into.
std::filesystem::path binary_folder();

}  // namespace graphc
