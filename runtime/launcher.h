// Turns operations into calls: to host kernels, to plugins, and to the driver on a given stream.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/scratch.h"
#include "runtime/stage.h"
#include "runtime/workspace.h"

namespace graphc {

// Needs the context to be current.
class Launcher {
 public:
  Launcher(const Model& model, const Workspace& workspace);

  void run_on_host(const Operation& operation);
  // `before` is the last thing in the stream, if that is known and an operation.
  void enqueue(const Operation& operation, CUstream stream, int lane = 0,
               const Operation* before = nullptr);
  void enqueue_copy(const MemoryRegion& from, const MemoryRegion& to, CUstream stream) const;

  // Allocates what enqueue() will need for this lane.
  void provide_for(const Operation& operation, int lane);
  Scratch& scratch() { return scratch_; }

 private:
  const Driver& driver() const { return model_.gpu()->driver(); }
  bool overlaps(const Operation* operation) const;
  void gather_arguments(const Operation& launch, int lane);
  void enqueue_launch(const Operation& launch, CUstream stream, int lane, bool starts_early);
  void call_library(const Operation& launch, CUstream stream, int lane);
  void confine_on_simulator(const Operation& launch, CUstream stream, int lane) const;
  void mark_uninitialized(Address address, int64_t bytes, CUstream stream) const;
  void call_plugin(const Operation& operation, CUstream stream);

  const Model& model_;
  const Workspace& workspace_;
  std::map<std::string, std::shared_ptr<PluginInstance>> plugins_;
  Scratch scratch_;
  CublasLt::Handle cublaslt_;
  std::map<int, std::shared_ptr<CublasLt::Matmul>> library_matmuls_;  // by kernel
  // Kept, so that a launch does not allocate them.
  std::vector<uint64_t> values_;
  std::vector<CUtensorMap> tensor_maps_;
  std::vector<void*> arguments_;
};

}  // namespace graphc
