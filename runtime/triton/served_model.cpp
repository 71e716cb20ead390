#include "runtime/triton/served_model.h"

#include <fstream>
#include <sstream>

#include "runtime/triton/completion.h"
#include "runtime/triton/errors.h"

namespace graphc::triton {
namespace {

constexpr std::string_view kNeedsGpu =
    "a CUDA artifact needs an `instance_group` of KIND_GPU, or the parameter `device` as sim. For "
    "KIND_CPU, compile with --target cpu";

std::shared_ptr<TRITONSERVER_Message> own(TRITONSERVER_Message* message) {
  return {message, [](auto* owned) { log_if_failed(TRITONSERVER_MessageDelete(owned)); }};
}

std::string text_of(TRITONSERVER_Message* message) {
  const char* text = nullptr;
  size_t bytes = 0;
  require(TRITONSERVER_MessageSerializeToJson(message, &text, &bytes));
  return {text, bytes};
}

std::string config_of(TRITONBACKEND_Model* model) {
  TRITONSERVER_Message* message = nullptr;
  require(TRITONBACKEND_ModelConfig(model, kConfigVersion, &message));
  return text_of(own(message).get());
}

Settings settings_of(TRITONBACKEND_Model* model) {
  TRITONBACKEND_Backend* backend = nullptr;
  TRITONSERVER_Message* message = nullptr;
  require(TRITONBACKEND_ModelBackend(model, &backend));
  require(TRITONBACKEND_BackendConfig(backend, &message));
  return {config_of(model), text_of(message)};
}

std::string name_of(TRITONBACKEND_Model* model) {
  const char* name = nullptr;
  require(TRITONBACKEND_ModelName(model, &name));
  return name;
}

std::string version_of(TRITONBACKEND_Model* model) {
  uint64_t version = 0;
  require(TRITONBACKEND_ModelVersion(model, &version));
  return std::to_string(version);
}

std::filesystem::path folder_of(TRITONBACKEND_Model* model, const std::string& subfolder) {
  int kind = 0;
  const char* versions = nullptr;
  require(TRITONBACKEND_ModelRepository(model, &kind, &versions));
  const std::filesystem::path folder = std::filesystem::path(versions) / version_of(model);
  return subfolder.empty() ? folder : folder / subfolder;
}

std::string checksums_of(const std::filesystem::path& folder) {
  std::ostringstream text;
  text << std::ifstream(folder / "checksums.txt").rdbuf();
  return text.str();
}

}  // namespace

ServedModel::ServedModel(TRITONBACKEND_Model* handle)
    : handle_(handle),
      name_(name_of(handle)),
      version_(version_of(handle)),
      settings_(settings_of(handle)),
      folder_(folder_of(handle, settings_.subfolder)),
      checksums_(checksums_of(folder_)),
      first_(load(settings_.first_gpu)),
      signature_(*first_) {
  complete_configuration();
  // Not refused: it is what the server makes of a configuration that names no kind.
  if (is_for_cpu_ && settings_.first_gpu) {
    log(LogLevel::kWarning,
        fmt::format("'{}' was compiled for the CPU, and runs there although its `instance_group` "
                    "is for GPUs; give it KIND_CPU",
                    name_)
            .c_str());
  }
}

int32_t ServedModel::ordinal_for(std::optional<int32_t> gpu) const {
  return is_for_cpu_ || settings_.is_simulated ? 0 : gpu.value_or(0);
}

std::shared_ptr<const api::Model> ServedModel::load(std::optional<int32_t> gpu) {
  const GraphcDevice device = settings_.is_simulated ? GRAPHC_DEVICE_SIMULATOR : GRAPHC_DEVICE_CUDA;
  std::shared_ptr<const api::Model> model;
  try {
    model = std::make_shared<api::Model>(folder_.string(), device, ordinal_for(gpu));
  } catch (const api::Failure& failure) {
    if (gpu || settings_.is_simulated || failure.status() != GRAPHC_ENVIRONMENT) throw;
    throw ServingError(ErrorCode::kUnavailable, "{}. Note that {}", failure.what(), kNeedsGpu);
  }
  if (checksums_of(folder_) != checksums_) {
    refuse("{} was replaced after this version began to load; load the model again",
           folder_.string());
  }
  is_for_cpu_ = model->device() == "cpu";
  copies_[ordinal_for(gpu)] = model;
  return model;
}

void ServedModel::complete_configuration() {
  bool may_complete = false;
  require(TRITONBACKEND_ModelAutoCompleteConfig(handle_, &may_complete));
  const std::string config = complete_config(config_of(handle_), signature_,
                                             {may_complete, settings_.default_max_batch_size});
  if (!may_complete) return;
  TRITONSERVER_Message* message = nullptr;
  require(TRITONSERVER_MessageNewFromSerializedJson(&message, config.data(), config.size()));
  require(TRITONBACKEND_ModelSetConfig(handle_, kConfigVersion, own(message).get()));
  settings_ = settings_of(handle_);
}

Placement ServedModel::place(std::optional<int32_t> gpu) {
  const std::lock_guard lock(mutex_);
  const bool needs_gpu = !is_for_cpu_ && !settings_.is_simulated;
  if (needs_gpu && !gpu) refuse("{}", kNeedsGpu);
  std::shared_ptr<const api::Model> model = copies_[ordinal_for(gpu)].lock();
  if (!model) model = load(gpu);
  if (model == first_) first_.reset();
  const std::string device = needs_gpu ? fmt::format("gpu{}", *gpu) : model->device();
  return {std::move(model),
          needs_gpu ? *gpu : GRAPHC_HOST,
          {{"model", name_}, {"version", version_}, {"device", device}}};
}

}  // namespace graphc::triton
