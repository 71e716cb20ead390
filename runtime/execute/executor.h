// Carries out stages, and keeps the session's device work in order, whichever stream it is on.
#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/execute/launcher.h"
#include "runtime/execute/rows.h"
#include "runtime/execute/stage_graph.h"
#include "runtime/session/run_stats.h"

namespace graphc {

// Needs the context to be current. A kernel's fault throws InputError from whichever call sees it.
class Executor {
 public:
  Executor(const Model& model, const Workspace& workspace, int lanes);

  // Work comes in batches, each after the one before it. A batch is on the session's own stream,
  // unless it is given another.
  void begin(std::optional<CUstream> stream = std::nullopt);
  // A batch of no work of its own, which ends when the work that is now in `stream` has.
  void follow(CUstream stream);
  // Ends the batch without waiting. Its stream is not used again.
  void leave_running();
  // For all batches so far.
  void wait();
  // Ends the batch, and waits.
  void complete();
  bool is_idle() const { return !busy_ && !left_running_; }
  // The runs that have changed the states and were left running, which may yet report a fault.
  int runs_in_doubt() const { return left_changing_states_; }
  // The runs that had begun to change the states when a failure was met.
  struct Doubt {
    int earlier_runs = 0;
    bool this_run = false;
  };
  // After a failure: lets the batch's work finish, and forgets what it reported.
  void recover() noexcept;
  // What recover() has met since the last call.
  Doubt take_doubt() { return std::exchange(doubt_, {}); }
  // Lets all work finish, whatever it reports.
  void finish() noexcept;

  bool wants_graph(const RunStage& stage) const { return !one_by_one_ && !stage.device.empty(); }
  std::shared_ptr<const StageGraph> build_graph(const Operations& operations);
  // Waits for the device's part, unless it is the run's last.
  void execute(const RunStage& stage);
  // Goes through a stage without its graph, and leaves each launch to `launch`.
  void step_through(const RunStage& stage, const std::function<void(const Operation&)>& launch);
  // Runs one launch by itself. On a GPU its time is the median of `repeats`; see time_launch().
  LaunchProfile measure(const Operation& launch, int repeats = 1, const Memory& sweep = {});

  // A copy that involves the device is done only after wait().
  void start_copy(const MemoryRegion& from, const MemoryRegion& to);
  void copy(const MemoryRegion& from, const MemoryRegion& to);
  // These wait first if they involve the host's memory alone, which the device may be using.
  void start_copy(const Rows& from, const Rows& to);
  void start_clearing(const Rows& rows);
  // For the kernels of the coming run that read sizes from memory.
  void send_sizes(const SizeBindings& bindings);

  // Adds the way to find its kernel, unless this is that way.
  void advise(DeviceFault& fault) const;

  RunStats& stats() { return stats_; }

 private:
  const Driver& driver() const { return model_.gpu()->driver(); }
  void run_on_host(const Operation& operation);
  bool has_fault() const;
  void refuse_if_capturing(CUstream stream) const;
  void enqueue(const Operation& operation);
  std::string describe(const Operation& operation) const;
  void count_copy(const MemoryRegion& from, const MemoryRegion& to);
  void count(const Operation& operation);
  void check_fault(int kernel) const;

  const Model& model_;
  const Workspace& workspace_;
  Launcher launcher_;
  int lanes_;
  bool one_by_one_;  // waits for each operation, so that a fault shows where it happens
  std::vector<int> fallible_kernels_;  // on the device
  RunStats stats_;

  Gpu::Owned<CUstream> own_stream_;
  CUstream stream_ = nullptr;  // this batch's
  bool busy_ = false;          // this batch has work that nothing has waited for
  Gpu::Owned<CUevent> left_;   // the end of the batch that was left running
  bool left_running_ = false;
  bool changes_states_ = false;  // this batch
  int left_changing_states_ = 0;
  Doubt doubt_;
  int tables_sent_ = 0;            // since the last wait
  bool uses_host_memory_ = false;  // said of the work that nothing has waited for
};

}  // namespace graphc
