#include "runtime/triton/settings.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "runtime/triton/errors.h"

namespace graphc::triton {
namespace {

using nlohmann::json;
using std::chrono::microseconds;

constexpr int64_t kDefaultSequenceMebibytes = 4096;

// A model's `parameters`, over those that the command line gives every model.
class Parameters {
 public:
  Parameters(const json& config, const json& backend)
      : values_(backend.value("cmdline", json::object())) {
    const json own = config.value("parameters", json::object());
    for (const auto& entry : own.items()) values_[entry.key()] = entry.value().at("string_value");
  }

  std::string text(const char* key, const char* fallback) const {
    return values_.value(key, fallback);
  }

  int64_t number(const char* key, int64_t fallback, int64_t least, int64_t most) const {
    if (!values_.contains(key)) return fallback;
    const std::string given = text(key, "");
    const char* const end = given.data() + given.size();
    int64_t value = 0;
    const std::from_chars_result read = std::from_chars(given.data(), end, value);
    if (read.ec == std::errc() && read.ptr == end && value >= least && value <= most) return value;
    refuse("the parameter `{}` is '{}', and must be a number from {} to {}", key, given, least,
           most);
  }

 private:
  json values_;
};

std::optional<int32_t> first_gpu_of(const json& config) {
  for (const json& group : config.at("instance_group")) {
    if (group.at("kind") == "KIND_GPU") return group.at("gpus").at(0).get<int32_t>();
    if (group.at("kind") == "KIND_MODEL") return 0;
  }
  return std::nullopt;
}

// So that adding them to the clock cannot overflow.
microseconds span_of(const json& object, const char* key) {
  constexpr microseconds kLongest = std::chrono::years(100);
  return microseconds(std::min<uint64_t>(object.value(key, uint64_t{0}), kLongest.count()));
}

SequenceLimits limits_of(const json& config, const Parameters& parameters) {
  const json& batching = config.at("sequence_batching");
  const json strategy = batching.value("oldest", batching.value("direct", json::object()));
  const int64_t candidates = strategy.value("max_candidate_sequences", 0);
  const int64_t rows = std::max(config.value("max_batch_size", 0), 1);
  return {static_cast<size_t>(candidates > 0 ? candidates : rows),
          span_of(batching, "max_sequence_idle_microseconds"),
          span_of(strategy, "max_queue_delay_microseconds"),
          parameters.number("sequence_memory_mib", kDefaultSequenceMebibytes, 1, INT32_MAX) << 20};
}

}  // namespace

Settings::Settings(std::string_view model_config, std::string_view backend_config) {
  const json config = json::parse(model_config);
  const Parameters parameters(config, json::parse(backend_config));
  const std::string device = parameters.text("device", "cuda");
  if (device != "cuda" && device != "sim") {
    refuse("the parameter `device` is '{}', and must be cuda or sim", device);
  }
  subfolder = config.value("default_model_filename", "");
  is_simulated = device == "sim";
  threads = static_cast<int32_t>(parameters.number("threads", 0, 0, 4096));
  first_gpu = first_gpu_of(config);
  default_max_batch_size = parameters.number("default-max-batch-size", 0, 0, INT32_MAX);
  is_batched = config.value("max_batch_size", 0) > 0;
  if (config.contains("sequence_batching")) sequences = limits_of(config, parameters);
  for (const json& output : config.at("output")) {
    const json& shape =
        output.contains("reshape") ? output["reshape"].at("shape") : output.at("dims");
    shape.get_to(output_shapes[output.at("name").get<std::string>()]);
  }
}

}  // namespace graphc::triton
