// Walks the program for one run, following its control flow, and turns it into stages. Device work
// piles up until the host needs its results, so that each stage is as long as it can be.
#pragma once

#include <optional>
#include <vector>

#include "runtime/execute/leeway.h"
#include "runtime/execute/placer.h"
#include "runtime/execute/stage.h"

namespace graphc {

// A stage ends at this many operations, so that a long loop needs bounded memory.
inline constexpr size_t kMaxStageOperations = 250'000;

class Interpreter {
 public:
  // With a reach, for which `plan` must have room, the device's work is made to suit later steps
  // too.
  Interpreter(const Model& model, Workspace& workspace, const MemoryPlan& plan,
              const Routes& routes, SizeBindings bindings, const Reach* reach = nullptr);

  // Makes each launch carry the bindings under which it was made.
  void keep_bindings() { keeps_bindings_ = true; }

  // Nothing, once the program has ended. If it reads sizes, each stage must have been executed
  // before the next is asked for.
  std::optional<RunStage> next_stage();

  struct Output {
    MemoryRegion region;
    std::vector<int64_t> shape;
  };
  // Once the program has ended.
  std::vector<Output> outputs();
  Output result(int slot, DType dtype, const Shape& shape);
  // Which other sizes the same stages are right for.
  const Leeway& leeway() const { return leeway_; }

 private:
  void step(const manifest::Launch& launch);
  void step(const manifest::Copy& copy);
  void step(const manifest::ReadSize& read);
  void step(const manifest::Bind& bind);
  void step(const manifest::Require& require);
  void step(const manifest::PluginCall& call);
  void step(const JumpUnless& jump);
  void step(const BeginFor& loop);
  void step(const EndFor& end);

  MemoryRegion use(int slot, bool written);
  MemoryRegion part(int slot, bool written, int64_t offset, int64_t bytes);
  void add_copy(const MemoryRegion& from, const MemoryRegion& to, bool is_resized = false);
  bool add_growing_copy(const manifest::Copy& copy);
  void add(Operation operation, Device device);
  bool must_wait_for_device(const MemoryRegion& region) const;
  void end_stage(bool with_device);
  void finish_read();

  const Model& model_;
  Workspace& workspace_;
  const Routes& routes_;
  Placer placer_;
  SizeBindings bindings_;
  Leeway leeway_;
  bool simulated_;
  bool keeps_bindings_ = false;
  int next_ = 0;  // instruction

  struct Loop {
    Size counter;
    int64_t value;
    int64_t count;
  };
  std::vector<Loop> loops_;

  RunStage open_;
  std::vector<MemoryRegion> in_flight_;  // the host memory that open_.device touches
  std::vector<RunStage> ready_;
  const manifest::ReadSize* pending_read_ = nullptr;
  Address pending_value_ = 0;
};

}  // namespace graphc
