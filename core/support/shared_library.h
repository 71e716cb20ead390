// A library loaded at run time: the driver, NVRTC, an artifact's host kernels, a plugin.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace graphc {

// Copies share the library, which is unloaded with the last of them.
class SharedLibrary {
 public:
  // kForever suits a library that leaves threads behind, as drivers do.
  enum class Lifetime { kScoped, kForever };

  // A name without a slash is looked up by the system. Throws EnvironmentError.
  explicit SharedLibrary(const std::string& path, Lifetime lifetime = Lifetime::kScoped);
  // On failure, stores the loader's reason in `why_not`, if that is given.
  static std::optional<SharedLibrary> try_open(const std::string& path,
                                               std::string* why_not = nullptr,
                                               Lifetime lifetime = Lifetime::kScoped);

  // Loads a copy of `image`, so that nothing done to its file reaches the process. Images of one
  // `identity` are one library. `path` is for messages. Throws EnvironmentError.
  static SharedLibrary from_image(std::string_view image, const std::string& identity,
                                  const std::string& path, Lifetime lifetime);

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
  template <typename Variable>
  Variable* variable(const std::string& name) const {
    return static_cast<Variable*>(find_address(name));
  }

 private:
  SharedLibrary() = default;
  void* find_address(const std::string& name) const;
  void* get_address(const std::string& name) const;

  std::string path_;
  std::shared_ptr<void> handle_;
};

}  // namespace graphc
