// Entry points that build and launch graphs.
#include <algorithm>

#include "runtime/sim/driver/tasks.h"

using namespace graphc::sim;

namespace {

WorkId id_of(const GraphDraft& draft, CUgraphNode node) {
  const auto found = draft.ids.find(node);
  if (found == draft.ids.end())
    throw Failure(CUDA_ERROR_INVALID_VALUE, "a node is not of this graph");
  return found->second;
}

void add_edge(Node& node, WorkId from) {
  if (std::ranges::count(node.after, from) > 0) {
    throw Failure(CUDA_ERROR_INVALID_VALUE, "a dependency is given twice");
  }
  node.after.push_back(from);
}

using MakeTask = std::function<Task(Device&, GraphDraft&, const Declarations&)>;

CUresult add_node(const char* name, CUgraphNode* handle, CUgraph graph, const CUgraphNode* after,
                  size_t count, const MakeTask& make) {
  const Declarations declared = Declarations::take();
  return driver_call(name, [&](Device& device) {
    CUgraphNode& result = out(handle);
    GraphDraft& draft = device.graphs[graph];
    Node node{after_marks(device, declared.marks, make(device, draft, declared))};
    for (size_t index = 0; index < count; ++index)
      add_edge(node, id_of(draft, (&out(after))[index]));
    draft.graph.push_back(std::move(node));
    result = reinterpret_cast<CUgraphNode>(next_handle++);
    draft.ids[result] = draft.graph.size();
  });
}

void require_one_row(size_t width, size_t rows, CUcontext context) {
  if (width == 0 || rows == 0 || context == nullptr) {
    throw Failure(CUDA_ERROR_INVALID_VALUE, "a node needs some bytes, and a context");
  }
  if (rows > 1) throw Failure(CUDA_ERROR_NOT_SUPPORTED, "the simulator takes one row only");
}

Task task_of(Device& device, const CUDA_MEMCPY3D& copy) {
  const size_t bytes = copy.WidthInBytes;
  const bool from_host = copy.srcMemoryType == CU_MEMORYTYPE_HOST;
  const bool to_host = copy.dstMemoryType == CU_MEMORYTYPE_HOST;
  const bool from_device = copy.srcMemoryType == CU_MEMORYTYPE_DEVICE;
  const bool to_device = copy.dstMemoryType == CU_MEMORYTYPE_DEVICE;
  if (copy.srcXInBytes == 0 && copy.dstXInBytes == 0) {
    if (from_device && to_device)
      return copy_task(device, copy.dstDevice, device, copy.srcDevice, bytes);
    if (from_host && to_device && is_pinned(device, copy.srcHost, bytes)) {
      return upload_task(device, copy.dstDevice, copy.srcHost, bytes);
    }
    if (from_device && to_host && is_pinned(device, copy.dstHost, bytes)) {
      return download_task(device, copy.dstHost, copy.srcDevice, bytes, true);
    }
  }
  throw Failure(CUDA_ERROR_NOT_SUPPORTED,
                "a node copies within the device, or to or from pinned memory, with no offset");
}

bool lets_start_early(const Device& device, const CUgraphEdgeData& edge, const Node& from,
                      const Node& to) {
  if (edge.type == CU_GRAPH_DEPENDENCY_TYPE_DEFAULT && edge.from_port == 0 && edge.to_port == 0) {
    return false;
  }
  if (edge.type != CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC || edge.to_port != 0 ||
      edge.from_port != CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC || !from.task.launch ||
      !to.task.launch) {
    throw Failure(
        CUDA_ERROR_INVALID_VALUE,
        "an edge is plain, or else programmatic, from one kernel's port to another kernel");
  }
  device.require_early_starts();
  return true;
}

}  // namespace

CUresult cuGraphCreate(CUgraph* graph, unsigned int flags) {
  Declarations::take();  // They were for a graph that was given up.
  return driver_call(__func__, [&](Device& device) {
    CUgraph& result = out(graph);
    if (flags != 0) throw Failure(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    result = device.graphs.add({});
  });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS* launch) {
  return add_node(__func__, node, graph, after, count,
                  [&](Device& device, GraphDraft&, const Declarations& declared) {
                    return kernel_task(device, out(launch), declared);
                  });
}

CUresult cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_MEMCPY3D* copy, CUcontext context) {
  return add_node(__func__, node, graph, after, count,
                  [&](Device& device, GraphDraft&, const Declarations&) {
                    require_one_row(out(copy).WidthInBytes, copy->Height * copy->Depth, context);
                    return task_of(device, *copy);
                  });
}

CUresult cuGraphAddMemsetNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_MEMSET_NODE_PARAMS* fill,
                              CUcontext context) {
  return add_node(
      __func__, node, graph, after, count, [&](Device& device, GraphDraft&, const Declarations&) {
        require_one_row(out(fill).width, fill->height, context);
        return fill_task(device, fill->dst, fill->value, fill->elementSize, fill->width);
      });
}

CUresult cuGraphAddEventRecordNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                   size_t count, CUevent event) {
  return add_node(__func__, node, graph, after, count,
                  [&](Device& device, GraphDraft& draft, const Declarations&) {
                    device.streams.query(event);
                    draft.events.push_back(event);
                    return Task{[] {}};
                  });
}

CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                   const CUgraphEdgeData* edges, size_t count) {
  return driver_call(__func__, [&](Device& device) {
    device.require_release({12, 3});
    GraphDraft& draft = device.graphs[graph];
    for (size_t index = 0; index < count; ++index) {
      const WorkId first = id_of(draft, (&out(from))[index]);
      const WorkId second = id_of(draft, (&out(to))[index]);
      if (first >= second) {
        throw Failure(CUDA_ERROR_NOT_SUPPORTED, "the simulator takes edges to later nodes only");
      }
      const Node& earlier = draft.graph[first - 1];
      Node& later = draft.graph[second - 1];
      if (edges != nullptr && lets_start_early(device, edges[index], earlier, later)) {
        std::ranges::copy(earlier.task.touches.ranges,
                          std::back_inserter(later.task.launch->contested));
      }
      add_edge(later, first);
    }
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long /*flags*/) {
  return driver_call(__func__, [&](Device& device) {
    CUgraphExec& result = out(executable);
    const GraphDraft& draft = device.graphs[graph];
    check_for_races(draft.graph);
    WorkGraph work;
    for (const Node& node : draft.graph) work.add(node.task.action, node.after);
    ExecutableGraph ready{.events = draft.events};
    for (const WorkId id : work.schedule(work.everything())) ready.actions.push_back(work.take(id));
    result = device.executable_graphs.add(std::make_shared<ExecutableGraph>(std::move(ready)));
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return driver_call(__func__, [&](Device& device) {
    if (device.streams.capture_status(stream) != CU_STREAM_CAPTURE_STATUS_NONE) {
      throw Failure(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a graph launch cannot be captured");
    }
    const std::shared_ptr<const ExecutableGraph> graph = device.executable_graphs[executable];
    device.streams.enqueue(stream, {[graph] {
                             for (const Action& action : graph->actions) action();
                           }});
    for (CUevent event : graph->events) device.streams.record(event, stream);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return driver_call(__func__, [&](Device& device) { device.graphs.remove(graph); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return driver_call(__func__,
                     [&](Device& device) { device.executable_graphs.remove(executable); });
}
