#include "core/support/files.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <map>
#include <mutex>
#include <system_error>
#include <utility>

#include "core/support/error.h"
#include "core/support/sync.h"

namespace graphc {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemporaryPrefix = ".graphc-partial-";

struct OpenFile {
  ~OpenFile() {
    if (descriptor >= 0) close(descriptor);
  }
  int descriptor;
};

// The live mappings' lengths, by address. It is never destroyed, since mappings may outlive main().
struct Mappings {
  static Mappings& instance() {
    static auto* const mappings = new Mappings;
    return *mappings;
  }
  std::mutex mutex;
  std::map<const std::byte*, size_t, std::greater<>> lengths;
};

std::string read_stream(int descriptor, const fs::path& path) {
  std::string contents;
  std::array<char, 1 << 16> chunk{};
  while (true) {
    const ssize_t count = read(descriptor, chunk.data(), chunk.size());
    if (count == 0) return contents;
    if (count > 0) {
      contents.append(chunk.data(), count);
    } else if (errno != EINTR) {
      throw_file_error("read", path, errno);
    }
  }
}

}  // namespace

SharedBytes SharedBytes::from_string(std::string text) {
  auto owner = std::make_shared<const std::string>(std::move(text));
  return {std::as_bytes(std::span(*owner)), owner};
}

SharedBytes SharedBytes::slice(size_t offset, size_t count) const {
  if (offset > size() || count > size() - offset) {
    throw InputError("the data is cut short: {} bytes are needed at offset {}, but it ends at {}",
                     count, offset, size());
  }
  return {bytes.subspan(offset, count), owner};
}

void throw_file_error(std::string_view verb, const fs::path& path, int error_number) {
  const std::string reason =
      error_number == EISDIR ? "it is a folder" : std::generic_category().message(error_number);
  const std::string message = fmt::format("cannot {} {}: {}", verb, path.string(), reason);
  for (const int shortage : {ENOSPC, EDQUOT, EFBIG, EIO, ENOMEM, EMFILE, ENFILE}) {
    if (error_number == shortage) throw EnvironmentError("{}", message);
  }
  throw InputError("{}", message);
}

SharedBytes map_file(const fs::path& path) {
  const OpenFile file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  struct stat status = {};
  if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0) {
    throw_file_error("read", path, errno);
  }
  if (S_ISDIR(status.st_mode)) throw_file_error("read", path, EISDIR);
  if (S_ISFIFO(status.st_mode)) return SharedBytes::from_string(read_stream(file.descriptor, path));
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  if (address == MAP_FAILED) throw_file_error("map", path, errno);
  const auto* start = static_cast<const std::byte*>(address);
  const auto unmap = [start, size](void* mapping) {
    const std::lock_guard lock(Mappings::instance().mutex);
    Mappings::instance().lengths.erase(start);
    munmap(mapping, size);
  };
  SharedBytes mapped{{start, size}, std::shared_ptr<void>(address, unmap)};
  const std::lock_guard lock(Mappings::instance().mutex);
  Mappings::instance().lengths[start] = size;
  return mapped;
}

void release_mapped_pages(std::span<const std::byte> bytes) {
  constexpr size_t kWorthACall = 1 << 16;
  if (bytes.size() < kWorthACall) return;
  Mappings& mappings = Mappings::instance();
  const std::lock_guard lock(mappings.mutex);
  const auto found = mappings.lengths.lower_bound(bytes.data());
  if (found == mappings.lengths.end()) return;
  const auto offset = static_cast<size_t>(bytes.data() - found->first);
  if (offset + bytes.size() > found->second) return;
  const size_t lead = offset % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(const_cast<std::byte*>(bytes.data() - lead), bytes.size() + lead, MADV_DONTNEED);
}

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  struct stat status = {};
  const bool exists = stat(path_.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    // Renaming over /dev/null or a pipe would destroy it.
    file_.descriptor = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (file_.descriptor < 0) throw_file_error("write", path_, errno);
    return;
  }
  std::error_code error;
  target_ = exists ? fs::canonical(path_, error) : fs::absolute(path_, error);
  if (error) throw_file_error("write", path_, error.value());
  file_ = claim_file(target_.parent_path(), kTemporaryPrefix);
  if (file_.descriptor < 0) throw_file_error("write", path_, errno);
  if (exists) fchmod(file_.descriptor, status.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (!file_.path.empty()) unlink(file_.path.c_str());
  close(file_.descriptor);
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file_.descriptor, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes = bytes.subspan(count);
    } else if (errno != EINTR) {
      throw_file_error("write", path_, errno);
    }
  }
}

void AtomicFile::commit() {
  if (target_.empty()) return;
  // Or after a power cut the name could be there without the data.
  sync_to_disk(file_.descriptor, path_);
  if (!name_file(file_, target_.parent_path(), kTemporaryPrefix) ||
      rename(file_.path.c_str(), target_.c_str()) != 0) {
    throw_file_error("write", path_, errno);
  }
  file_.path.clear();
}

void write_file_atomically(const fs::path& path, std::string_view contents) {
  AtomicFile file(path);
  file.write(contents);
  file.commit();
}

fs::path binary_folder() {
  static const char kMarker = 0;
  Dl_info info;
  link_map* object = nullptr;
  dladdr1(&kMarker, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  // The loader gives the main program no name.
  const bool in_library = object != nullptr && object->l_name[0] != '\0';
  std::error_code ignored;
  return fs::canonical(in_library ? object->l_name : "/proc/self/exe", ignored).parent_path();
}

}  // namespace graphc
