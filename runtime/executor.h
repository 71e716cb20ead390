// Carries out stages: host kernels directly, and device work on the session's stream.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/run_stats.h"
#include "runtime/scratch.h"
#include "runtime/stage.h"
#include "runtime/workspace.h"

namespace graphc {

// Needs the context to be current.
class Executor {
 public:
  Executor(const Model& model, const Workspace& workspace);

  Gpu::Owned<CUgraphExec> capture(const Operations& operations);

  // These return when the work is done. A kernel that reports a fault throws InputError.
  void execute(const Stage& stage, RunStats& stats);
  // Goes through a stage without its graph, and leaves each launch to `launch`.
  void step_through(const Stage& stage, const std::function<void(const Operation&)>& launch);
  // Runs one launch, and adds its cost to `profile`.
  void measure(const Operation& launch, KernelProfile& profile);
  void copy(const Region& from, const Region& to);

  // After a failure: lets started work finish, and forgets what it reported.
  void recover() noexcept;

 private:
  const Driver& driver() const { return model_.gpu()->driver(); }
  void run_on_host(const Operation& operation);
  void enqueue(const Operation& operation);
  void enqueue_launch(const Operation& launch);
  void enqueue_copy(const Region& from, const Region& to);
  void declare_regions(const Operation& launch) const;
  void call_plugin(const Operation& operation);
  void wait();
  void check_fault(int kernel) const;
  float time_on_device(const Operation& launch);

  const Model& model_;
  const Workspace& workspace_;
  std::map<std::string, std::shared_ptr<PluginInstance>> plugins_;
  Scratch scratch_;
  Gpu::Owned<CUstream> stream_;
  std::vector<int> fallible_kernels_;  // on the device
  std::vector<void*> host_arguments_;  // kept, so that a run does not allocate it
};

}  // namespace graphc
