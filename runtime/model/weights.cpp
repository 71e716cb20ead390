#include "runtime/model/weights.h"

#include "core/artifact/manifest_json.h"
#include "core/artifact/memory_plan.h"
#include "core/support/error.h"
#include "core/tensor/tensor_files.h"

namespace graphc {
namespace {

bool is_used_weight(const Slot& slot) {
  return slot.storage == manifest::Storage::kWeight && slot.first >= 0;
}

bool is_uploaded(const Slot& slot) {
  return is_used_weight(slot) && slot.device == Device::kCuda && slot.bytes != 0;
}

}  // namespace

Weights::Weights(const Checksums& artifact, const manifest::Manifest& manifest,
                 const FlatProgram& program)
    : addresses_(program.slots.size()) {
  // A GPU's weights only pass through the host, which need not have room for them.
  const bool is_for_gpu = manifest.target == "cuda";
  const SharedBytes file =
      is_for_gpu ? artifact.map(manifest::kWeightsFile) : artifact.read(manifest::kWeightsFile);
  for (NamedTensor& named : parse_safetensors(file, artifact.folder() / manifest::kWeightsFile)) {
    types_[named.name] = named.tensor.type_string();
    (is_for_gpu ? mapped_ : tensors_).emplace(std::move(named.name), std::move(named.tensor));
  }
  for (const auto* specs : {&manifest.inputs, &manifest.states}) {
    for (const manifest::TensorSpec& spec : *specs) {
      if (!spec.initial.empty()) keep_on_host(spec.initial);
    }
  }
  for (size_t index = 0; index < program.slots.size(); ++index) {
    const Slot& slot = program.slots[index];
    if (!is_used_weight(slot)) continue;
    const Tensor& stored = tensor(slot.name);
    if (slot.bytes != Size(stored.byte_size())) {
      throw InputError("the weight '{}' is {}, but the manifest expects {} bytes", slot.name,
                       stored.type_string(), slot.bytes.to_string());
    }
    if (slot.device != Device::kHost) continue;
    keep_on_host(slot.name);
    addresses_[index] = address_of(tensor(slot.name).bytes().data());
  }
}

void Weights::keep_on_host(const std::string& name) {
  const Tensor& stored = tensor(name);
  if (tensors_.contains(name) && address_of(stored.bytes().data()) % kBufferAlignment == 0) return;
  Tensor copy = Tensor::copy_of(stored.dtype(), stored.shape(), stored.bytes());
  tensors_[name] = std::move(copy);
}

void Weights::upload(const Gpu& gpu, const FlatProgram& program) {
  int64_t total = 0;
  for (const Slot& slot : program.slots) {
    if (is_uploaded(slot)) total += align_up(slot.bytes.value());
  }
  if (total == 0) return mapped_.clear();
  on_device_ = Memory(&gpu, Device::kCuda, total);

  upload_stream_ = gpu.make_stream();
  CUstream stream = upload_stream_.get();
  Address next = on_device_.address();
  for (size_t index = 0; index < program.slots.size(); ++index) {
    const Slot& slot = program.slots[index];
    if (!is_uploaded(slot)) continue;
    const std::span<const std::byte> bytes = tensor(slot.name).bytes();
    GRAPHC_CUDA(gpu.driver(), cuMemcpyHtoDAsync, next, bytes.data(), bytes.size(), stream);
    addresses_[index] = next;
    next += align_up(slot.bytes.value());
  }
  GRAPHC_CUDA(gpu.driver(), cuStreamSynchronize, stream);
  mapped_.clear();
}

const Tensor& Weights::tensor(const std::string& name) const {
  for (const auto* tensors : {&tensors_, &mapped_}) {
    if (const auto found = tensors->find(name); found != tensors->end()) return found->second;
  }
  throw InputError("{} has no tensor '{}'; compile the model again", manifest::kWeightsFile, name);
}

void Weights::require_same_types(const Weights& other) const {
  for (const auto& [name, mine] : types_) {
    const std::string theirs = other.tensor(name).type_string();
    if (theirs == mine) continue;
    throw InputError("the weight '{}' is {}, but the model has {}", name, theirs, mine);
  }
}

}  // namespace graphc
