// Loads plugins (see core/plugin/plugin.h) and calls them, for the compiler and the runtime alike.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/plugin/plugin.h"
#include "core/size/size.h"
#include "core/support/shared_library.h"
#include "core/target/device.h"
#include "core/tensor/dtype.h"

namespace graphc {

struct PluginType {
  DType dtype = DType::kF32;
  Shape shape;
};

struct PluginArgument {
  DType dtype = DType::kF32;
  std::vector<int64_t> shape;
  void* data = nullptr;
};

// A copy keeps the operator's library loaded.
class PluginOperator {
 public:
  PluginOperator(SharedLibrary library, const GraphcPluginOperator& entry)
      : library_(std::move(library)), entry_(&entry) {}

  std::string_view name() const { return entry_->name; }
  Device device() const {
    return entry_->device == GRAPHC_PLUGIN_HOST ? Device::kHost : Device::kCuda;
  }
  const std::string& library_path() const { return library_.path(); }

  // Throws InputError if the plugin refuses the node or gives a malformed answer.
  std::vector<PluginType> infer(const std::string& attributes, std::span<const PluginType> inputs,
                                int output_count) const;

 private:
  friend class PluginInstance;

  SharedLibrary library_;
  const GraphcPluginOperator* entry_;
};

// The operators of some plugin libraries.
class PluginSet {
 public:
  // A plugin may leave threads or exit handlers behind, so it is never unloaded.
  static constexpr auto kLifetime = SharedLibrary::Lifetime::kForever;

  PluginSet() = default;
  // Throws InputError for a file that is not a plugin, or an operator that is given twice.
  explicit PluginSet(std::span<const std::filesystem::path> libraries);
  void add(const SharedLibrary& library);

  const PluginOperator* find(std::string_view name) const;  // null if there is none

 private:
  std::map<std::string, PluginOperator, std::less<>> operators_;
};

// An operator that is ready to run. For a CUDA operator, construct and destroy it with the context
// current. The plugin's failures throw InputError.
class PluginInstance {
 public:
  // `driver` is the CUDA driver or the simulator. It may be null for a host operator.
  PluginInstance(PluginOperator op, const SharedLibrary* driver);
  ~PluginInstance();
  PluginInstance(const PluginInstance&) = delete;
  PluginInstance& operator=(const PluginInstance&) = delete;

  void run(const std::string& attributes, std::span<const PluginArgument> inputs,
           std::span<const PluginArgument> outputs, void* stream) const;

 private:
  PluginOperator op_;
  GraphcPluginDriver driver_;
  void* state_ = nullptr;
};

}  // namespace graphc
