#include "core/shared_library.h"

#include <dlfcn.h>

#include "core/error.h"

namespace graphc {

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

void* SharedLibrary::find_address(const std::string& name) const {
  return dlsym(handle_.get(), name.c_str());
}

void* SharedLibrary::get_address(const std::string& name) const {
  void* address = find_address(name);
  if (address == nullptr) throw EnvironmentError("{} has no function {}", path_, name);
  return address;
}

}  // namespace graphc
