// What the backend takes from a model's configuration, and from the server's --backend-config.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace graphc::triton {

struct SequenceLimits {
  size_t slots = 1;  // of one instance
  std::chrono::microseconds idle{};
  std::chrono::microseconds queue_delay{};
  int64_t bytes = 0;  // of one instance
};

struct Settings {
  // Both are the server's JSON.
  Settings(std::string_view model_config, std::string_view backend_config);

  std::string subfolder;  // of the version's folder
  bool is_simulated = false;
  int32_t threads = 0;
  std::optional<int32_t> first_gpu;  // none if every instance is on the CPU
  int64_t default_max_batch_size = 0;
  bool is_batched = false;
  std::optional<SequenceLimits> sequences;
  // As the server expects them of the backend, less the batch.
  std::map<std::string, std::vector<int64_t>, std::less<>> output_shapes;
};

}  // namespace graphc::triton
