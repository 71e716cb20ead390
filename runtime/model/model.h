// A loaded artifact: its program, its code and one copy of its weights. Any number of sessions on
// any threads can share it.
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/artifact/flat_program.h"
#include "core/artifact/manifest.h"
#include "core/plugin/library.h"
#include "core/size/pool.h"
#include "core/tensor/tensor.h"
#include "runtime/model/device_choice.h"
#include "runtime/model/kernels.h"
#include "runtime/model/stand_ins.h"
#include "runtime/model/weights.h"

namespace graphc {

struct ModelOptions {
  DeviceChoice device = DeviceChoice::kCuda;  // a cpu artifact ignores this
  int ordinal = 0;                            // which GPU
  // A folder of tuning in place of the artifact's own for this GPU. An empty path is none.
  std::optional<std::filesystem::path> tuning;
};

class Model {
 public:
  static std::shared_ptr<Model> load(const std::filesystem::path& folder,
                                     const ModelOptions& options = {}) {
    return std::make_shared<Model>(folder, options);
  }
  Model(const std::filesystem::path& folder, const ModelOptions& options);

  // Its kernels are followed by those that stand in for them.
  const manifest::Manifest& manifest() const { return manifest_; }
  // "cuda", "sim" or "cpu".
  std::string_view device_name() const;
  const Checksums& checksums() const { return checksums_; }
  const Gpu* gpu() const { return gpu_.get(); }  // null for a cpu artifact

  // These throw InputError, listing the names that there are.
  int input_index(std::string_view name) const;
  int state_index(std::string_view name) const;
  // The outputs' names, where a repeated one has a suffix.
  const std::vector<std::string>& output_names() const { return output_names_; }

  // A session keeps the set that it got until it next runs.
  std::shared_ptr<const Weights> weights() const;
  // From an artifact that differs from this one in nothing else. A failure changes nothing.
  void replace_weights(const std::filesystem::path& folder);

  // What sessions run.
  const FlatProgram& program() const { return program_; }
  const Kernels& kernels() const { return kernels_; }
  const StandIns& stand_ins() const { return stand_ins_; }
  const PluginSet& plugins() const { return plugins_; }

 private:
  SizePool sizes_;       // of the members below, so a copy of one must not outlive the model
  Checksums checksums_;  // read first, so that a folder exchanged during the load is refused
  manifest::Manifest manifest_;
  FlatProgram program_;
  std::vector<std::string> output_names_;
  std::shared_ptr<const Gpu> gpu_;
  mutable std::mutex weights_mutex_;
  std::shared_ptr<const Weights> weights_;
  StandIns stand_ins_;
  Kernels kernels_;
  PluginSet plugins_;
};

}  // namespace graphc
