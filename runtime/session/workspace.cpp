#include "runtime/session/workspace.h"

#include <algorithm>
#include <cstring>

namespace graphc {
namespace {

int64_t fault_offset(int64_t kernel) {
  return static_cast<int64_t>(sizeof(int64_t) + kernel * sizeof(int));
}

}  // namespace

Workspace::Workspace(const Model& model)
    : gpu_(model.gpu()),
      weights_(model.weights()),
      late_pools_{LatePool(gpu_, Device::kCuda), LatePool(gpu_, Device::kHost)},
      states_(model.manifest().states.size()),
      reports_(gpu_, Device::kHost, fault_offset(std::ssize(model.manifest().kernels))) {
  std::memset(to_pointer(reports_.address()), 0, reports_.bytes());
  if (gpu_ != nullptr) {
    CUdeviceptr mapped = 0;
    GRAPHC_CUDA(gpu_->driver(), cuMemHostGetDevicePointer, &mapped, to_pointer(mailbox()), 0);
    reports_on_device_ = mapped;
  }

  for (const Slot& slot : model.program().slots) {
    if (slot.storage == manifest::Storage::kState) states_[slot.index].device = slot.device;
  }
}

bool Workspace::holds(const MemoryPlan& plan) const {
  return plan.cuda.arena_bytes <= arenas_[static_cast<int>(Device::kCuda)].bytes() &&
         plan.host.arena_bytes <= arenas_[static_cast<int>(Device::kHost)].bytes();
}

void Workspace::grow_for(const MemoryPlan& plan) {
  for (const Device device : {Device::kCuda, Device::kHost}) {
    Memory& arena = arenas_[static_cast<int>(device)];
    const int64_t needed = plan.of(device).arena_bytes;
    if (needed <= arena.bytes()) continue;
    // A sequence that grows by a token each run must not move the arena each run.
    const int64_t bytes = std::max(needed, arena.bytes() + arena.bytes() / 8);
    arena = {};  // first, so that the old and the new need not fit together
    arena = Memory(gpu_, device, bytes);
  }
}

int64_t Workspace::late_block_count() const {
  return late_pools_[0].block_count() + late_pools_[1].block_count();
}

bool Workspace::owns(Address address, Device device) const {
  const auto index = static_cast<int>(device);
  return arenas_[index].contains(address) || late_pools_[index].contains(address) ||
         std::ranges::any_of(states_, [&](const State& state) {
           return state.device == device &&
                  (state.memory.contains(address) || state.next.contains(address) ||
                   state.shown.contains(address));
         });
}

int* Workspace::fault_on_host(int kernel) const {
  return reinterpret_cast<int*>(to_pointer(reports_.address() + fault_offset(kernel)));
}

Address Workspace::fault_on_device(int kernel) const {
  return reports_on_device_ + fault_offset(kernel);
}

}  // namespace graphc
