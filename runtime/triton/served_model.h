// One version of a model in the repository: its configuration, and its artifact on each device.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "runtime/triton/metrics.h"
#include "runtime/triton/settings.h"
#include "runtime/triton/signature.h"

namespace graphc::triton {

// Where an instance runs.
struct Placement {
  std::shared_ptr<const api::Model> model;
  // Where it keeps the server's tensors: GRAPHC_HOST too for the simulator, which the server
  // cannot see into.
  int32_t gpu = GRAPHC_HOST;
  Labels labels;
};

class ServedModel {
 public:
  // Loads the artifact, and completes the server's configuration of it.
  explicit ServedModel(TRITONBACKEND_Model* handle);

  const Settings& settings() const { return settings_; }
  const Signature& signature() const { return signature_; }

  // For an instance on that GPU, or on none. Instances of one device share its weights, which go
  // with the last of them.
  Placement place(std::optional<int32_t> gpu);

 private:
  int32_t ordinal_for(std::optional<int32_t> gpu) const;
  std::shared_ptr<const api::Model> load(std::optional<int32_t> gpu);
  void complete_configuration();

  TRITONBACKEND_Model* handle_;
  std::string name_;
  std::string version_;
  Settings settings_;
  std::filesystem::path folder_;
  std::string checksums_;  // tell whether the folder still holds the same artifact
  bool is_for_cpu_ = false;
  std::mutex mutex_;
  std::map<int32_t, std::weak_ptr<const api::Model>> copies_;
  std::shared_ptr<const api::Model> first_;  // until an instance has it
  Signature signature_;
};

}  // namespace graphc::triton
