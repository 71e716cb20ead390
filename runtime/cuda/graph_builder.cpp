#include "runtime/cuda/graph_builder.h"

namespace graphc {

GraphBuilder::GraphBuilder(const Gpu& gpu) : gpu_(gpu) {
  GRAPHC_CUDA(driver(), cuGraphCreate, &graph_, 0);
}

GraphBuilder::~GraphBuilder() {
  if (graph_ != nullptr) driver().cuGraphDestroy(graph_);
}

CUgraphNode GraphBuilder::add_kernel(const CUDA_KERNEL_NODE_PARAMS& launch, Nodes after) {
  CUgraphNode node = nullptr;
  GRAPHC_CUDA(driver(), cuGraphAddKernelNode, &node, graph_, after.data(), after.size(), &launch);
  return node;
}

CUgraphNode GraphBuilder::add_overlapping_kernel(const CUDA_KERNEL_NODE_PARAMS& launch,
                                                 CUgraphNode before) {
  if (driver().cuGraphAddDependencies_v2 == nullptr) return add_kernel(launch, {&before, 1});
  CUgraphNode node = add_kernel(launch, {});
  const CUgraphEdgeData edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  GRAPHC_CUDA(driver(), cuGraphAddDependencies_v2, graph_, &before, &node, &edge, 1);
  return node;
}

CUgraphNode GraphBuilder::add_copy(const MemoryRegion& from, const MemoryRegion& to, Nodes after) {
  CUDA_MEMCPY3D copy = {};
  copy.WidthInBytes = from.bytes;
  copy.Height = copy.Depth = 1;
  if (from.device == Device::kHost) {
    copy.srcMemoryType = CU_MEMORYTYPE_HOST;
    copy.srcHost = to_pointer(from.address);
  } else {
    copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
    copy.srcDevice = from.address;
  }
  if (to.device == Device::kHost) {
    copy.dstMemoryType = CU_MEMORYTYPE_HOST;
    copy.dstHost = to_pointer(to.address);
  } else {
    copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    copy.dstDevice = to.address;
  }
  CUgraphNode node = nullptr;
  GRAPHC_CUDA(driver(), cuGraphAddMemcpyNode, &node, graph_, after.data(), after.size(), &copy,
              gpu_.context());
  return node;
}

CUgraphNode GraphBuilder::add_clearing(const Memory& memory, Nodes after) {
  const CUDA_MEMSET_NODE_PARAMS fill = {.dst = memory.address(),
                                        .elementSize = 1,
                                        .width = static_cast<size_t>(memory.bytes()),
                                        .height = 1};
  CUgraphNode node = nullptr;
  GRAPHC_CUDA(driver(), cuGraphAddMemsetNode, &node, graph_, after.data(), after.size(), &fill,
              gpu_.context());
  return node;
}

CUgraphNode GraphBuilder::add_record(CUevent event, Nodes after) {
  CUgraphNode node = nullptr;
  GRAPHC_CUDA(driver(), cuGraphAddEventRecordNode, &node, graph_, after.data(), after.size(),
              event);
  return node;
}

Gpu::Owned<CUgraphExec> GraphBuilder::instantiate() && {
  CUgraphExec instance = nullptr;
  GRAPHC_CUDA(driver(), cuGraphInstantiateWithFlags, &instance, graph_, 0);
  Gpu::Owned<CUgraphExec> owned = gpu_.own(instance, driver().cuGraphExecDestroy);
  GRAPHC_CUDA(driver(), cuGraphDestroy, graph_);
  graph_ = nullptr;
  return owned;
}

}  // namespace graphc
