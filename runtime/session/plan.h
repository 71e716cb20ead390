// What one set of input shapes needs: its sizes, its arenas' layout and its recorded runs. Where
// states grow, one plan serves all the steps within its reach.
#pragma once

#include <list>
#include <optional>
#include <vector>

#include "runtime/execute/graph_cache.h"
#include "runtime/execute/interpreter.h"
#include "runtime/session/routes.h"

namespace graphc {

// A whole run, ready to replay.
struct Recording {
  Routes routes;
  bool is_swapped = false;  // as the replaced states were
  std::vector<RunStage> stages;
  std::vector<Interpreter::Output> outputs;
  Leeway leeway;
  // The host's operations that follow the moving sizes. Those of one list have the same sizes.
  std::vector<std::vector<Operation*>> resized;
  int64_t uses = 0;
};

class Plan {
 public:
  // The inputs' shapes or, where states grow, Growth::key().
  using Key = std::vector<std::vector<int64_t>>;

  // Throws InputError if the model refuses these sizes.
  Plan(const Model& model, Key key, SizeBindings bindings, std::optional<Reach> reach = {});
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  // Goes on to another step with the same key. False if there is no room for it.
  bool move_to(const SizeBindings& bindings);

  const Key& key() const { return key_; }
  const SizeBindings& bindings() const { return bindings_; }
  const MemoryPlan& memory() const { return memory_; }
  Router& router() { return router_; }
  GraphCache::History& history() { return history_; }

  // One whose stages suit later steps too, unless it is to be exact.
  Interpreter interpreter(const Routes& routes, Workspace& workspace, bool is_exact = false) const;
  // Null if the run reads sizes or is very long, and so must be interpreted each time.
  Recording* recording_for(const Routes& routes, Workspace& workspace, bool is_swapped);
  // Whether growing sizes keep outrunning the recordings, so that a graph would be used once.
  bool is_restless() const;
  // When memory that they use has moved.
  void forget_recordings();

 private:
  struct MovingSlots {
    Size bytes;
    std::vector<int> slots;
  };

  void find_what_moves();
  void resize(Recording& recording) const;

  const Model& model_;
  Key key_;
  SizeBindings bindings_;
  std::optional<Reach> reach_;
  MemoryPlan memory_;
  MemoryPlan room_;  // with a reach: the same, with the bytes that each slot may grow to
  std::vector<MovingSlots> moving_slots_;
  std::vector<const manifest::Require*> moving_checks_;
  Router router_;
  GraphCache::History history_;
  bool can_record_;
  std::list<Recording> recordings_;  // the most recently used first
  size_t recordings_made_ = 0;
};

}  // namespace graphc
