#include "runtime/session/scratch.h"

#include <algorithm>

namespace graphc {

Scratch::Scratch(const Model& model) : gpu_(model.gpu()) {
  for (const manifest::Kernel& kernel : model.manifest().kernels) {
    bytes_ = std::max(bytes_, kernel.scratch_bytes);
  }
  provide(0);
}

void Scratch::provide(int lane) {
  if (lane >= std::ssize(lanes_)) lanes_.resize(lane + 1);
  if (lanes_[lane].bytes() == bytes_) return;
  lanes_[lane] = Memory(gpu_, Device::kCuda, bytes_);
  counters_are_zero_ = false;
}

void Scratch::zero_counters(CUstream stream) {
  if (counters_are_zero_) return;
  for (const Memory& memory : lanes_) {
    if (memory.bytes() == 0) continue;
    GRAPHC_CUDA(gpu_->driver(), cuMemsetD8Async, memory.address(), 0,
                manifest::kScratchCounterBytes, stream);
  }
  counters_are_zero_ = true;
}

}  // namespace graphc
