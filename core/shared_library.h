// A library loaded at run time: the driver, NVRTC, an artifact's host kernels, a plugin.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <type_traits>

namespace graphc {

// Copies share the library, which is unloaded with the last of them.
class SharedLibrary {
 public:
  // kForever suits a library that leaves threads behind, as drivers and OpenMP do.
  enum class Lifetime { kScoped, kForever };

  // A name without a slash is looked up by the system. Throws EnvironmentError.
  explicit SharedLibrary(const std::string& path, Lifetime lifetime = Lifetime::kScoped);
  // On failure, stores the loader's reason in `why_not`, if that is given.
  static std::optional<SharedLibrary> try_open(const std::string& path,
                                               std::string* why_not = nullptr,
                                               Lifetime lifetime = Lifetime::kScoped);

  const std::string& path() const { return path_; }

  // `Function` is a function type, such as decltype(cuInit), or a pointer to one.
  // find() gives null for a missing symbol, where get() throws EnvironmentError.
  template <typename Function>
  auto* find(const std::string& name) const {
    return reinterpret_cast<std::remove_pointer_t<Function>*>(find_address(name));
  }
  template <typename Function>
  auto* get(const std::string& name) const {
    return reinterpret_cast<std::remove_pointer_t<Function>*>(get_address(name));
  }

 private:
  SharedLibrary() = default;
  void* find_address(const std::string& name) const;
  void* get_address(const std::string& name) const;

  std::string path_;
  std::shared_ptr<void> handle_;
};

}  // namespace graphc
