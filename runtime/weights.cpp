#include "runtime/weights.h"

#include "core/error.h"
#include "core/manifest_json.h"
#include "core/memory_plan.h"
#include "core/tensor_files.h"

namespace graphc {
namespace {

bool is_used_weight(const Slot& slot) {
  return slot.storage == manifest::Storage::kWeight && slot.first >= 0;
}

bool is_uploaded(const Slot& slot) {
  return is_used_weight(slot) && slot.device == Device::kCuda && slot.bytes != 0;
}

}  // namespace

Weights::Weights(const Checksums& artifact, const FlatProgram& program)
    : addresses_(program.slots.size()) {
  for (NamedTensor& named : parse_safetensors(artifact.map(manifest::kWeightsFile),
                                              artifact.folder() / manifest::kWeightsFile)) {
    tensors_.emplace(std::move(named.name), std::move(named.tensor));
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
    if (address_of(stored.bytes().data()) % kBufferAlignment != 0) {
      tensors_[slot.name] = Tensor::copy_of(stored.dtype(), stored.shape(), stored.bytes());
    }
    addresses_[index] = address_of(tensor(slot.name).bytes().data());
  }
}

void Weights::upload(const Gpu& gpu, const FlatProgram& program) {
  int64_t total = 0;
  for (const Slot& slot : program.slots) {
    if (is_uploaded(slot)) total += align_up(slot.bytes.value());
  }
  if (total == 0) return;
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
}

const Tensor& Weights::tensor(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) {
    throw InputError("{} has no tensor '{}'; compile the model again", manifest::kWeightsFile,
                     name);
  }
  return found->second;
}

void Weights::require_same_types(const Weights& other) const {
  for (const auto& [name, mine] : tensors_) {
    const Tensor& theirs = other.tensor(name);
    if (theirs.dtype() == mine.dtype() && theirs.shape() == mine.shape()) continue;
    throw InputError("the weight '{}' is {}, but the model has {}", name, theirs.type_string(),
                     mine.type_string());
  }
}

}  // namespace graphc
