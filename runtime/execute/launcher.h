// Turns operations into calls: to host kernels, to plugins, and to the driver, in a stream or a
// graph.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/cuda/graph_builder.h"
#include "runtime/execute/size_table.h"
#include "runtime/execute/stage.h"
#include "runtime/session/scratch.h"
#include "runtime/session/workspace.h"

namespace graphc {

// Needs the context to be current.
class Launcher {
 public:
  Launcher(const Model& model, const Workspace& workspace);

  void run_on_host(const Operation& operation);
  void enqueue(const Operation& operation, CUstream stream);
  void enqueue_copy(const MemoryRegion& from, const MemoryRegion& to, CUstream stream) const;

  // Whether it is a call of other people's code, which cannot be a node.
  bool needs_stream(const Operation& operation) const;
  // For a launch or a copy. `before`, if not null, is the operation of the only node in `after`.
  CUgraphNode add_node(const Operation& operation, GraphBuilder& graph, int lane,
                       GraphBuilder::Nodes after, const Operation* before);
  void mark_before_next_node(const MemoryRegion& region) const;

  // Allocates what the operation will need in this lane.
  void provide_for(const Operation& operation, int lane);
  Scratch& scratch() { return scratch_; }
  SizeTable& size_table() { return size_table_; }
  const Driver& driver() const { return model_.gpu()->driver(); }

 private:
  const manifest::Kernel& kernel_of(const Operation& launch) const {
    return model_.manifest().kernels[launch.kernel];
  }
  bool overlaps(const Operation* operation) const;
  void gather_arguments(const Operation& launch, int lane);
  // Gives `issue` the launch's description, which lasts only for that call.
  template <typename Issue>
  void issue_launch(const Operation& launch, int lane, Issue&& issue);
  void call_library(const Operation& launch, CUstream stream);
  void confine_on_simulator(const Operation& launch, int lane) const;
  void mark_uninitialized(const MemoryRegion& region, CUstream stream) const;
  void call_plugin(const Operation& operation, CUstream stream);

  const Model& model_;
  const Workspace& workspace_;
  std::map<std::string, std::shared_ptr<PluginInstance>> plugins_;
  Scratch scratch_;
  SizeTable size_table_;
  CublasLt::Handle cublaslt_;
  std::map<int, std::shared_ptr<CublasLt::Matmul>> library_matmuls_;  // by kernel
  // Kept, so that a launch does not allocate them.
  std::vector<uint64_t> values_;
  std::vector<CUtensorMap> tensor_maps_;
  std::vector<void*> arguments_;
};

}  // namespace graphc
