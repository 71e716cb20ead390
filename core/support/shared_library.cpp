#include "core/support/shared_library.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <mutex>

#include "core/support/error.h"
#include "core/support/files.h"

namespace graphc {
namespace {

// The files in memory from which libraries are loaded. The loader knows a library by its path, so
// a descriptor stays open for as long as its library stays loaded.
class Images {
 public:
  // Never destroyed, since libraries may outlive main().
  static Images& instance() {
    static auto* const images = new Images;
    return *images;
  }

  std::string path_of(const std::string& identity, std::string_view image) {
    if (!descriptors_.contains(identity)) {
      const int descriptor = memfd_create("graphc", MFD_CLOEXEC);
      if (descriptor < 0) throw_file_error("copy", "a library", errno);
      std::ofstream file(path_of(descriptor), std::ios::binary);
      if (!(file << image).flush()) {
        const int reason = errno;
        close(descriptor);
        throw_file_error("write", path_of(descriptor), reason);
      }
      descriptors_[identity] = descriptor;
    }
    return path_of(descriptors_[identity]);
  }

  void drop_if_unloaded(const std::string& identity) {
    const auto entry = descriptors_.find(identity);
    if (void* handle = dlopen(path_of(entry->second).c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
      dlclose(handle);
      return;
    }
    close(entry->second);
    descriptors_.erase(entry);
  }

  std::mutex mutex;

 private:
  static std::string path_of(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

  std::map<std::string, int> descriptors_;
};

}  // namespace

SharedLibrary::SharedLibrary(const std::string& path, Lifetime lifetime) {
  std::string reason;
  std::optional<SharedLibrary> library = try_open(path, &reason, lifetime);
  if (!library) throw EnvironmentError("cannot load {}", reason);
  *this = std::move(*library);
}

std::optional<SharedLibrary> SharedLibrary::try_open(const std::string& path, std::string* why_not,
                                                     Lifetime lifetime) {
  const int flags = RTLD_NOW | RTLD_LOCAL | (lifetime == Lifetime::kForever ? RTLD_NODELETE : 0);
  void* handle = dlopen(path.c_str(), flags);
  if (handle == nullptr) {
    const std::string reason = dlerror();
    // When a dependency is what is missing, the loader names only that.
    if (why_not != nullptr) *why_not = reason.starts_with(path) ? reason : path + ": " + reason;
    return std::nullopt;
  }
  SharedLibrary library;
  library.path_ = path;
  library.handle_ = std::shared_ptr<void>(handle, dlclose);
  return library;
}

SharedLibrary SharedLibrary::from_image(std::string_view image, const std::string& identity,
                                        const std::string& path, Lifetime lifetime) {
  std::unique_lock lock(Images::instance().mutex);
  std::string reason;
  std::optional<SharedLibrary> opened =
      try_open(Images::instance().path_of(identity, image), &reason, lifetime);
  if (!opened) {
    Images::instance().drop_if_unloaded(identity);
    throw EnvironmentError("cannot load {}, copied to {}", path, reason);
  }
  lock.unlock();
  SharedLibrary library;
  library.path_ = path;
  void* const handle = opened->handle_.get();
  library.handle_ = {handle, [identity, opened = std::move(opened)](void*) mutable {
                       const std::lock_guard closing(Images::instance().mutex);
                       opened.reset();
                       Images::instance().drop_if_unloaded(identity);
                     }};
  return library;
}

void* SharedLibrary::find_address(const std::string& name) const {
  return dlsym(handle_.get(), name.c_str());
}

void* SharedLibrary::get_address(const std::string& name) const {
  void* address = find_address(name);
  if (address == nullptr) throw EnvironmentError("{} has no function {}", path_, name);
  return address;
}

}  // namespace graphc
