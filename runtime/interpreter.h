// Walks the program for one run, following its control flow, and turns it into stages. Device work
// piles up until the host needs its results, so that each stage is as long as it can be.
#pragma once

#include <optional>
#include <vector>

#include "runtime/placer.h"
#include "runtime/stage.h"

namespace graphc {

// A stage ends at this many operations, so that a long loop needs bounded memory.
inline constexpr size_t kMaxStageOperations = 250'000;

class Interpreter {
 public:
  Interpreter(const Model& model, Workspace& workspace, const MemoryPlan& plan,
              SizeBindings bindings);

  // Nothing, once the program has ended. If it reads sizes, each stage must have been executed
  // before the next is asked for.
  std::optional<Stage> next_stage();

  struct Output {
    Region region;
    std::vector<int64_t> shape;
  };
  // Once the program has ended.
  std::vector<Output> outputs();

 private:
  void step(const manifest::Launch& launch);
  void step(const manifest::Copy& copy);
  void step(const manifest::ReadSize& read);
  void step(const manifest::Require& require);
  void step(const manifest::PluginCall& call);
  void step(const JumpUnless& jump);
  void step(const BeginFor& loop);
  void step(const EndFor& end);

  Region use(int slot, bool written);
  Region part(int slot, bool written, int64_t offset, int64_t bytes);
  void add_copy(const Region& from, const Region& to);
  void add(Operation operation, Device device);
  bool must_wait_for_device(const Region& region) const;
  void end_stage(bool with_device);
  void finish_read();

  const Model& model_;
  Workspace& workspace_;
  Placer placer_;
  SizeBindings bindings_;
  bool simulated_;
  int next_ = 0;  // instruction

  struct Loop {
    Size counter;
    int64_t value;
    int64_t count;
  };
  std::vector<Loop> loops_;

  Stage open_;
  std::vector<Region> in_flight_;  // the host memory that open_.device touches
  std::vector<Stage> ready_;
  const manifest::ReadSize* pending_read_ = nullptr;
  Address pending_value_ = 0;
};

}  // namespace graphc
