// Runs a model. A session has its own stream, memory and state, and belongs to one thread at a
// time.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/tensor/tensor.h"
#include "runtime/model/model.h"
#include "runtime/session/run_stats.h"
#include "runtime/session/tensor_view.h"

namespace graphc {

class Executor;
class GraphCache;
class Growth;
class Plan;
class Ports;
class States;
class Workspace;

struct SessionOptions {
  // Host threads for host kernels, and for the simulator, where it applies to the whole process.
  // 0 leaves the default of one for each core.
  int threads = 0;
  bool parallel_branches = true;  // otherwise each graph is one chain
};

class Session {
 public:
  explicit Session(std::shared_ptr<const Model> model, SessionOptions options = {});
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  const Model& model() const { return *model_; }
  void set_threads(int threads);

  // The tensor serves every later run. Its type is checked here, and its shape before a run.
  void set_input(std::string_view name, Tensor tensor);
  // The memory stays the caller's. Only an output of this session is copied.
  void set_input(std::string_view name, TensorView tensor);
  // Those that have a default take it again.
  void clear_inputs();
  // For every later run. At first, each output stays in the session's memory on the host.
  void bind_output(int index, const OutputBuffer& buffer);

  // The sizes that the shapes of the inputs and the states give.
  const SizeBindings& sizes();
  // The shape that the next run will give, with -1 for a size that depends on data.
  std::vector<int64_t> predict_shape(int output);

  // Plans for the inputs' shapes, allocates and builds graphs. run() does this itself if need be.
  void prepare();
  // Returns when the outputs are ready. After a failure there are no outputs, and the states are as
  // they were. Only one that the run had begun to overwrite must be set before it is used again.
  const RunStats& run();
  // A run after the work in `stream`. It waits only where the host needs something of the device's.
  const RunStats& run_on(CUstream stream);
  // Later runs and copies start after the work that is now in `stream`.
  void follow(CUstream stream);
  // For the runs that run_on() left going. Throws what their kernels report.
  void wait();
  const RunStats& stats() const { return stats_; }

  // A run that leaves each launch to `launch`, which may also do other work with the executor.
  // The states that it carries do not advance.
  void step_through(const std::function<void(const Operation&, Executor&)>& launch);
  // A run that measures each launch on its own.
  std::vector<LaunchProfile> profile();
  // A run that shows each launch's buffers just after it, as u8 tensors under the buffers' names.
  using Show = std::function<void(int kernel, const std::vector<NamedTensor>& buffers)>;
  void trace(const Show& show);

  // In the session's own memory, an output lasts until it next prepares or runs.
  const TensorView& output(int index) const;
  // The same, for one on the host.
  Tensor output_view(int index) const;
  // Copies, on the host, under Model::output_names().
  std::vector<NamedTensor> outputs();

  const std::vector<int64_t>& state_shape(std::string_view name) const;
  // Its used part. For a carried state, that lasts until the states next change.
  TensorView state(std::string_view name);
  std::vector<NamedTensor> states();
  void set_state(std::string_view name, const TensorView& tensor);
  void set_state(std::string_view name, const Tensor& tensor) {
    set_state(name, TensorView::of(tensor));
  }
  void reset_states();
  // Keeps the first `length` entries of one state, or of every state that counts steps.
  void truncate_states(int64_t length, std::optional<std::string_view> name = std::nullopt);
  // Row i of each state's batch becomes what row rows[i] was.
  void reorder_states(std::span<const int64_t> rows, std::optional<int> axis = std::nullopt);

  // Waits for the runs so far, and then for the copy.
  void copy(const TensorView& tensor, const OutputBuffer& to);

 private:
  using Launch = std::function<void(const Operation&)>;

  int output_index(int index) const;
  void recover() noexcept;
  Tensor download(const TensorView& tensor);
  Plan& plan_for_inputs();
  Plan& plan_for_step();
  Plan& count_new_plan();
  SizeBindings bind_step();
  Plan& plan_with_room();
  void forget_addresses();
  void forget_graphs();
  // With `launch`, steps through the run and leaves each launch to it.
  void execute(std::optional<CUstream> stream, const Launch& launch = nullptr,
               bool advances = true);
  template <typename Work>
  void guarded(Work&& work);
  template <typename Edit>
  void between_runs(Edit&& edit);

  std::shared_ptr<const Model> model_;
  SessionOptions options_;
  std::unique_ptr<Workspace> workspace_;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<Ports> ports_;
  std::unique_ptr<GraphCache> graphs_;
  std::unique_ptr<States> states_;
  std::unique_ptr<Growth> growth_;
  std::list<Plan> plans_;  // the most recently used first
  size_t plans_made_ = 0;
  bool has_outputs_ = false;
  RunStats stats_;
};

}  // namespace graphc
