#include "runtime/model.h"

#include <algorithm>
#include <unordered_set>

#include "core/error.h"
#include "core/manifest_json.h"
#include "core/memory_plan.h"
#include "core/tensor_files.h"

namespace graphc {
namespace {

using manifest::Storage;
using manifest::TensorSpec;

constexpr Address kBufferAlignment = 16;
constexpr size_t kMostNamesListed = 12;

int index_by_name(const std::vector<TensorSpec>& specs, std::string_view name,
                  std::string_view kind) {
  for (size_t index = 0; index < specs.size(); ++index) {
    if (specs[index].name == name) return static_cast<int>(index);
  }
  std::string names;
  for (size_t index = 0; index < std::min(specs.size(), kMostNamesListed); ++index) {
    names += fmt::format("{}'{}'", index > 0 ? ", " : "", specs[index].name);
  }
  if (specs.size() > kMostNamesListed) {
    names += fmt::format(" and {} more", specs.size() - kMostNamesListed);
  }
  throw InputError("the model has no {} '{}'; it has {}", kind, name,
                   specs.empty() ? "none" : names);
}

std::vector<std::string> distinct_names(const std::vector<TensorSpec>& outputs) {
  std::unordered_set<std::string> taken;
  for (const TensorSpec& output : outputs) taken.insert(output.name);
  std::unordered_set<std::string_view> seen = {""};
  std::vector<std::string> names;
  for (const TensorSpec& output : outputs) {
    std::string name = output.name;
    if (!seen.insert(output.name).second) {
      for (int suffix = 1; !taken.insert(name).second; ++suffix) {
        name = fmt::format("{}_{}", output.name.empty() ? "output" : output.name, suffix);
      }
    }
    names.push_back(std::move(name));
  }
  return names;
}

bool is_used_weight(const Slot& slot, Device device) {
  return slot.storage == Storage::kWeight && slot.device == device && slot.first >= 0;
}

}  // namespace

Model::Model(const std::filesystem::path& folder, const ModelOptions& options)
    : manifest_(manifest::read(folder)),
      program_(flatten(manifest_)),
      output_names_(distinct_names(manifest_.outputs)),
      weight_addresses_(program_.slots.size()) {
  map_weights(folder);
  std::vector<std::filesystem::path> libraries;
  for (const std::string& plugin : manifest_.plugins)
    libraries.push_back(absolute(folder / plugin));
  plugins_ = PluginSet(libraries);

  if (manifest_.target == "cuda") gpu_ = Gpu::open(options.device, options.ordinal);
  in_context(gpu(), [&] {
    kernels_ = Kernels(manifest_, folder, gpu());
    if (gpu_) upload_weights();
  });
}

std::string_view Model::device_name() const {
  if (!gpu_) return "cpu";
  return gpu_->driver().is_simulator() ? "sim" : "cuda";
}

int Model::input_index(std::string_view name) const {
  return index_by_name(manifest_.inputs, name, "input");
}

int Model::state_index(std::string_view name) const {
  return index_by_name(manifest_.states, name, "state");
}

const Tensor& Model::weight(const std::string& name) const {
  const auto found = weights_.find(name);
  if (found == weights_.end()) {
    throw InputError("{} has no tensor '{}'; compile the model again", manifest::kWeightsFile,
                     name);
  }
  return found->second;
}

void Model::map_weights(const std::filesystem::path& folder) {
  for (NamedTensor& named : read_safetensors(folder / manifest::kWeightsFile)) {
    weights_.emplace(std::move(named.name), std::move(named.tensor));
  }
  for (size_t index = 0; index < program_.slots.size(); ++index) {
    const Slot& slot = program_.slots[index];
    if (slot.storage != Storage::kWeight || slot.first < 0) continue;
    const Tensor& tensor = weight(slot.name);
    if (slot.bytes != Size(static_cast<int64_t>(tensor.bytes().size()))) {
      throw InputError("the weight '{}' is {}, but the manifest expects {} bytes", slot.name,
                       tensor.type_string(), slot.bytes.to_string());
    }
    if (slot.device != Device::kHost) continue;
    if (address_of(tensor.bytes().data()) % kBufferAlignment != 0) {
      weights_[slot.name] = Tensor::copy_of(tensor.dtype(), tensor.shape(), tensor.bytes());
    }
    weight_addresses_[index] = address_of(weight(slot.name).bytes().data());
  }
}

void Model::upload_weights() {
  int64_t total = 0;
  for (const Slot& slot : program_.slots) {
    if (is_used_weight(slot, Device::kCuda)) total += align_up(slot.bytes.value());
  }
  if (total == 0) return;
  device_weights_ = Memory(gpu(), Device::kCuda, total);

  const Driver& driver = gpu_->driver();
  upload_stream_ = gpu_->make_stream();
  CUstream stream = upload_stream_.get();
  Address next = device_weights_.address();
  for (size_t index = 0; index < program_.slots.size(); ++index) {
    const Slot& slot = program_.slots[index];
    if (!is_used_weight(slot, Device::kCuda) || slot.bytes == 0) continue;
    const std::span<const std::byte> bytes = weight(slot.name).bytes();
    GRAPHC_CUDA(driver, cuMemcpyHtoDAsync, next, bytes.data(), bytes.size(), stream);
    weight_addresses_[index] = next;
    next += align_up(slot.bytes.value());
  }
  GRAPHC_CUDA(driver, cuStreamSynchronize, stream);
}

}  // namespace graphc
