// A loaded artifact: its program, its code and one copy of its weights. It never changes once
// loaded, so any number of sessions on any threads can share it.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/flat_program.h"
#include "core/manifest.h"
#include "core/plugin_library.h"
#include "core/tensor.h"
#include "runtime/device_choice.h"
#include "runtime/kernels.h"
#include "runtime/memory.h"

namespace graphc {

struct ModelOptions {
  DeviceChoice device = DeviceChoice::kCuda;  // a cpu artifact ignores this
  int ordinal = 0;                            // which GPU
};

class Model {
 public:
  static std::shared_ptr<const Model> load(const std::filesystem::path& folder,
                                           const ModelOptions& options = {}) {
    return std::make_shared<const Model>(folder, options);
  }
  Model(const std::filesystem::path& folder, const ModelOptions& options);

  const manifest::Manifest& manifest() const { return manifest_; }
  // "cuda", "sim" or "cpu".
  std::string_view device_name() const;
  const Gpu* gpu() const { return gpu_.get(); }  // null for a cpu artifact

  // These throw InputError, listing the names that there are.
  int input_index(std::string_view name) const;
  int state_index(std::string_view name) const;
  // The outputs' names, where a repeated one has a suffix.
  const std::vector<std::string>& output_names() const { return output_names_; }
  const Tensor& weight(const std::string& name) const;

  // What sessions run.
  const FlatProgram& program() const { return program_; }
  const Kernels& kernels() const { return kernels_; }
  const PluginSet& plugins() const { return plugins_; }
  Address weight_address(int slot) const { return weight_addresses_[slot]; }

 private:
  void map_weights(const std::filesystem::path& folder);
  void upload_weights();

  manifest::Manifest manifest_;
  FlatProgram program_;
  std::vector<std::string> output_names_;
  std::unordered_map<std::string, Tensor> weights_;
  std::vector<Address> weight_addresses_;  // by slot
  std::shared_ptr<const Gpu> gpu_;
  Memory device_weights_;
  Gpu::Owned<CUstream> upload_stream_;
  Kernels kernels_;
  PluginSet plugins_;
};

}  // namespace graphc
