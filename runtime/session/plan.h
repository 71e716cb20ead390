// What one set of input shapes needs: its sizes, its arenas' layout and its recorded runs.
#pragma once

#include <list>
#include <vector>

#include "runtime/execute/graph_cache.h"
#include "runtime/execute/interpreter.h"
#include "runtime/session/routes.h"

namespace graphc {

// A whole run, ready to replay.
struct Recording {
  Routes routes;
  std::vector<RunStage> stages;
  std::vector<Interpreter::Output> outputs;
  int64_t uses = 0;
};

class Plan {
 public:
  using Shapes = std::vector<std::vector<int64_t>>;

  // Throws InputError if the model refuses these shapes.
  Plan(const Model& model, Shapes input_shapes);

  const Shapes& input_shapes() const { return input_shapes_; }
  const SizeBindings& bindings() const { return bindings_; }
  const MemoryPlan& memory() const { return memory_; }
  Router& router() { return router_; }
  GraphCache::History& history() { return history_; }

  // Null if the run reads sizes or is very long, and so must be interpreted each time.
  Recording* recording_for(const Routes& routes, Workspace& workspace);
  // When memory that they use has moved.
  void forget_recordings() { recordings_.clear(); }

 private:
  const Model& model_;
  Shapes input_shapes_;
  SizeBindings bindings_;
  MemoryPlan memory_;
  Router router_;
  GraphCache::History history_;
  bool can_record_;
  std::list<Recording> recordings_;  // the most recently used first
};

}  // namespace graphc
