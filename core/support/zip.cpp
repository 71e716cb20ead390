#include "core/support/zip.h"

#include <unistd.h>
#include <zip.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>

#include "core/support/error.h"
#include "core/support/limits.h"

namespace graphc {
namespace {

// No deflate stream expands more than this, so a larger claim is a lie about what to allocate.
constexpr uint64_t kMaxDeflateRatio = 1032;
constexpr std::string_view kEmptyArchive("PK\5\6\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", 22);

using ArchiveHandle = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using EntryHandle = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

struct ZipError {
  ZipError() { zip_error_init(&value); }
  ~ZipError() { zip_error_fini(&value); }
  zip_error_t value;
};

// The recorded sizes of a file's entries, which no read exceeds. Entries may overlap, so even
// stored ones count.
class Expansion {
 public:
  explicit Expansion(size_t file_bytes)
      : limit_(limits::expansion_of(file_bytes, "save it without compression")) {}

  void add(uint64_t bytes, std::string_view archive, std::string_view entry) {
    if (!__builtin_add_overflow(total_, bytes, &total_) && limit_.allows(total_)) return;
    throw InputError("{}, entry {}: {}", archive, entry, limit_.refusal());
  }

 private:
  limits::Limit limit_;
  uint64_t total_ = 0;
};

// What libzip reads from, or writes to.
struct Stream {
  std::span<const std::byte> input;
  int output = -1;
  uint64_t size = 0;
  uint64_t position = 0;
  uint64_t last_read = 0;  // libzip does not say where an entry's data is, but its reads do
  int write_error = 0;
  ZipError error;

  zip_int64_t read(void* data, uint64_t length) {
    length = std::min(length, size - position);
    std::copy_n(input.data() + position, length, static_cast<std::byte*>(data));
    last_read = position;
    position += length;
    return static_cast<zip_int64_t>(length);
  }

  zip_int64_t write(const char* data, uint64_t length) {
    for (uint64_t done = 0; done < length;) {
      const ssize_t count = pwrite(output, data + done, length - done, position + done);
      if (count >= 0) {
        done += count;
      } else if (errno != EINTR) {
        write_error = errno;
        zip_error_set(&error.value, ZIP_ER_WRITE, write_error);
        return -1;
      }
    }
    position += length;
    size = std::max(size, position);
    return static_cast<zip_int64_t>(length);
  }

  zip_int64_t seek(void* request, uint64_t length) {
    const zip_int64_t target =
        zip_source_seek_compute_offset(position, size, request, length, &error.value);
    if (target < 0) return -1;
    position = target;
    return 0;
  }

  zip_int64_t describe(zip_stat_t* status) const {
    zip_stat_init(status);
    status->size = size;
    status->valid = ZIP_STAT_SIZE;
    return sizeof(*status);
  }
};

zip_int64_t serve(void* context, void* data, zip_uint64_t length, zip_source_cmd_t command) {
  Stream& stream = *static_cast<Stream*>(context);
  switch (command) {
    case ZIP_SOURCE_SUPPORTS:
      return stream.output >= 0 ? ZIP_SOURCE_SUPPORTS_WRITABLE : ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_STAT: return stream.describe(static_cast<zip_stat_t*>(data));
    case ZIP_SOURCE_READ: return stream.read(data, length);
    case ZIP_SOURCE_WRITE: return stream.write(static_cast<const char*>(data), length);
    case ZIP_SOURCE_SEEK:
    case ZIP_SOURCE_SEEK_WRITE: return stream.seek(data, length);
    case ZIP_SOURCE_TELL:
    case ZIP_SOURCE_TELL_WRITE: return static_cast<zip_int64_t>(stream.position);
    case ZIP_SOURCE_ERROR: return zip_error_to_data(&stream.error.value, data, length);
    case ZIP_SOURCE_OPEN:
    case ZIP_SOURCE_BEGIN_WRITE: stream.position = 0; return 0;
    default: return 0;
  }
}

ArchiveHandle open_archive(Stream& stream, int flags, const std::string& label) {
  ZipError error;
  zip_source_t* source = zip_source_function_create(serve, &stream, &error.value);
  zip_t* archive = source != nullptr ? zip_open_from_source(source, flags, &error.value) : nullptr;
  if (archive == nullptr) {
    zip_source_free(source);
    throw InputError("{} is not a whole zip archive ({}), so it may be cut short or damaged", label,
                     zip_error_strerror(&error.value));
  }
  return {archive, zip_discard};
}

bool add_stored_entry(zip_t* archive, const ZipEntry& entry) {
  std::vector<zip_buffer_fragment_t> fragments;
  fragments.reserve(entry.pieces.size());
  for (const SharedBytes& piece : entry.pieces) {
    auto* data = reinterpret_cast<zip_uint8_t*>(const_cast<std::byte*>(piece.bytes.data()));
    if (piece.size() > 0) fragments.push_back({data, piece.size()});
  }
  zip_source_t* source = fragments.empty() ? zip_source_buffer(archive, nullptr, 0, 0)
                                           : zip_source_buffer_fragment(archive, fragments.data(),
                                                                        fragments.size(), 0);
  if (source == nullptr) return false;
  const zip_int64_t index = zip_file_add(archive, entry.name.c_str(), source, ZIP_FL_ENC_GUESS);
  if (index < 0) {
    zip_source_free(source);
    return false;
  }
  constexpr zip_uint16_t kFirstDosDate = (1 << 5) | 1;  // 1 January 1980
  return zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, kFirstDosDate, 0) == 0;
}

}  // namespace

bool looks_like_zip(const SharedBytes& data) {
  return data.text().starts_with("PK\3\4") || data.text().starts_with("PK\5\6");
}

struct ZipArchive::State {
  SharedBytes data;
  std::string label;
  Stream stream;
  ArchiveHandle archive{nullptr, zip_discard};
  std::vector<std::string> names;
  std::map<std::string, zip_uint64_t, std::less<>> indices;
  std::shared_ptr<Expansion> expansion;
};

ZipArchive::ZipArchive(SharedBytes data, std::string label)
    : ZipArchive(std::move(data), std::move(label), nullptr) {}

ZipArchive::ZipArchive(SharedBytes data, std::string label, const State* outer)
    : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.data = std::move(data);
  state.label = std::move(label);
  if (state.data.size() == 0) throw InputError("{} is empty", state.label);
  state.stream.input = state.data.bytes;
  state.stream.size = state.data.size();
  state.archive = open_archive(state.stream, ZIP_RDONLY, state.label);
  state.expansion = outer ? outer->expansion : std::make_shared<Expansion>(state.data.size());
  const zip_int64_t count = zip_get_num_entries(state.archive.get(), 0);
  for (zip_int64_t index = 0; index < count; ++index) {
    const char* name = zip_get_name(state.archive.get(), index, ZIP_FL_ENC_GUESS);
    if (name == nullptr || std::string_view(name).ends_with('/')) continue;
    if (state.indices.insert_or_assign(name, index).second) state.names.emplace_back(name);
    zip_stat_t status;
    if (zip_stat_index(state.archive.get(), index, 0, &status) == 0) {
      state.expansion->add(status.size, state.label, name);
    }
  }
}

ZipArchive::~ZipArchive() = default;
ZipArchive::ZipArchive(ZipArchive&&) noexcept = default;
ZipArchive& ZipArchive::operator=(ZipArchive&&) noexcept = default;

const std::vector<std::string>& ZipArchive::names() const {
  return state_->names;
}

bool ZipArchive::contains(std::string_view name) const {
  return state_->indices.contains(name);
}

bool ZipArchive::is_empty(std::string_view name) const {
  const auto found = state_->indices.find(name);
  zip_stat_t status;
  return found == state_->indices.end() ||
         (zip_stat_index(state_->archive.get(), found->second, 0, &status) == 0 &&
          status.size == 0);
}

SharedBytes ZipArchive::read(std::string_view name) const {
  State& state = *state_;
  const auto found = state.indices.find(name);
  if (found == state.indices.end()) throw InputError("{} has no entry {}", state.label, name);
  const auto unreadable = [&](std::string_view reason) {
    return InputError("{}: cannot read the entry {}: {}", state.label, name, reason);
  };

  zip_t* archive = state.archive.get();
  zip_stat_t status;
  const EntryHandle entry(zip_fopen_index(archive, found->second, 0), zip_fclose);
  if (!entry || zip_stat_index(archive, found->second, 0, &status) != 0) {
    throw unreadable(zip_strerror(archive));
  }
  if (status.size == 0) return {};
  if (status.comp_size > state.data.size() || status.size / kMaxDeflateRatio > status.comp_size) {
    throw unreadable("its recorded size is impossible");
  }

  char probe = 0;
  if (status.comp_method == ZIP_CM_STORE) {
    if (zip_fread(entry.get(), &probe, 1) != 1) throw unreadable(zip_file_strerror(entry.get()));
    const uint64_t start = state.stream.last_read;
    if (status.size != status.comp_size || status.size > state.data.size() - start) {
      throw unreadable("it runs past the end of the archive");
    }
    return state.data.slice(start, status.size);
  }

  std::string contents(status.size, '\0');
  for (uint64_t done = 0; done < status.size;) {
    const zip_int64_t count = zip_fread(entry.get(), contents.data() + done, status.size - done);
    if (count < 0) throw unreadable(zip_file_strerror(entry.get()));
    if (count == 0) throw unreadable("it is shorter than recorded");
    done += count;
  }
  // libzip checks the CRC on reaching the end.
  if (zip_fread(entry.get(), &probe, 1) != 0) throw unreadable("its checksum or size is wrong");
  return SharedBytes::from_string(std::move(contents));
}

SharedBytes ZipArchive::read_checked(std::string_view name) const {
  SharedBytes contents = read(name);
  if (contents.owner != state_->data.owner) return contents;
  const EntryHandle entry(
      zip_fopen_index(state_->archive.get(), state_->indices.find(name)->second, 0), zip_fclose);
  std::vector<char> chunk(1 << 16);
  zip_int64_t count = entry ? 1 : -1;
  while (count > 0) count = zip_fread(entry.get(), chunk.data(), chunk.size());
  if (count < 0) throw InputError("{}: the entry {} is damaged", state_->label, name);
  return contents;
}

ZipArchive ZipArchive::open(std::string_view name) const {
  return {read(name), std::string(name), state_.get()};
}

void write_zip(const std::filesystem::path& path, const std::vector<ZipEntry>& entries) {
  // Given no entries, libzip writes nothing at all.
  if (entries.empty()) return write_file_atomically(path, kEmptyArchive);
  AtomicFile file(path);
  Stream stream;
  stream.output = file.descriptor();
  ArchiveHandle archive = open_archive(stream, ZIP_CREATE | ZIP_TRUNCATE, path.string());
  for (const ZipEntry& entry : entries) {
    if (!add_stored_entry(archive.get(), entry)) {
      throw InputError("cannot add {} to {}: {}", entry.name, path.string(),
                       zip_strerror(archive.get()));
    }
  }
  if (zip_close(archive.get()) != 0) {
    if (stream.write_error != 0) throw_file_error("write", path, stream.write_error);
    throw EnvironmentError("cannot write {}: {}", path.string(), zip_strerror(archive.get()));
  }
  [[maybe_unused]] const zip_t* freed_by_close = archive.release();
  file.commit();
}

}  // namespace graphc
