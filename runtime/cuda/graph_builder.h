// Builds a CUDA graph from its nodes. Stream capture would be shorter to write, but a device-wide
// wait in any other thread breaks a capture, and fails that thread too.
#pragma once

#include <span>

#include "runtime/cuda/gpu.h"
#include "runtime/execute/stage.h"

namespace graphc {

// Needs the context to be current.
class GraphBuilder {
 public:
  using Nodes = std::span<const CUgraphNode>;

  explicit GraphBuilder(const Gpu& gpu);
  ~GraphBuilder();
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;

  CUgraphNode add_kernel(const CUDA_KERNEL_NODE_PARAMS& launch, Nodes after);
  // A kernel that may start while the kernel `before` still runs, and waits for it by itself.
  CUgraphNode add_overlapping_kernel(const CUDA_KERNEL_NODE_PARAMS& launch, CUgraphNode before);
  // Host memory must be pinned.
  CUgraphNode add_copy(const MemoryRegion& from, const MemoryRegion& to, Nodes after);
  CUgraphNode add_clearing(const Memory& memory, Nodes after);
  CUgraphNode add_record(CUevent event, Nodes after);

  Gpu::Owned<CUgraphExec> instantiate() &&;

 private:
  const Driver& driver() const { return gpu_.driver(); }

  const Gpu& gpu_;
  CUgraph graph_ = nullptr;
};

}  // namespace graphc
