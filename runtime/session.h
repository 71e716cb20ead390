// Runs a model. A session has its own stream, memory and state, and belongs to one thread at a
// time.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "core/tensor.h"
#include "runtime/model.h"
#include "runtime/run_stats.h"

namespace graphc {

class Executor;
class GraphCache;
class Workspace;
struct Operation;

struct SessionOptions {
  // Host threads for host kernels, and for the simulator, where it applies to the whole process.
  // 0 leaves the default of one for each core.
  int threads = 0;
};

class Session {
 public:
  explicit Session(std::shared_ptr<const Model> model, SessionOptions options = {});
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  const Model& model() const { return *model_; }

  // The tensor serves every later run. Its type is checked here, and its shape before a run.
  void set_input(std::string_view name, Tensor tensor);

  // Plans for the inputs' shapes, allocates and captures. run() does this itself if need be.
  void prepare();
  // Returns when the outputs are on the host. After a failure there are no outputs, and states may
  // be partly updated, but the session can run again.
  const RunStats& run();
  // A run that measures each of the manifest's kernels on its own.
  std::vector<KernelProfile> profile();
  // A run that shows each launch's buffers just after it, as u8 tensors under the buffers' names.
  void trace(const std::function<void(int kernel, const std::vector<NamedTensor>& buffers)>& show);

  // This points into the session, and lasts until it next prepares or runs.
  Tensor output_view(int index) const;
  // Copies, under Model::output_names().
  std::vector<NamedTensor> outputs() const;

  std::vector<NamedTensor> states();
  void set_state(std::string_view name, const Tensor& tensor);
  void reset_states();

 private:
  struct Plan;

  const Tensor& input(size_t index) const;
  Plan& plan_for_inputs();
  Plan make_plan();
  void record(Plan& plan);
  void stage_inputs(const Plan& plan);
  // With `launch`, steps through the run and leaves each launch to it.
  void execute(const std::function<void(const Operation&)>& launch = nullptr);
  template <typename Work>
  void guarded(Work&& work);

  std::shared_ptr<const Model> model_;
  SessionOptions options_;
  std::vector<std::optional<Tensor>> inputs_;
  std::unique_ptr<Workspace> workspace_;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<GraphCache> graphs_;
  std::list<Plan> plans_;  // the most recently used first
  const Plan* finished_ = nullptr;
  RunStats stats_;
};

}  // namespace graphc
