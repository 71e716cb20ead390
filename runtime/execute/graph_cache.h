// CUDA graphs for programs that read sizes as they run, whose stages cannot be known beforehand.
// A graph is found by the operations in it, so a loop body that repeats itself is built once.
#pragma once

#include <list>
#include <unordered_map>

#include "runtime/execute/executor.h"

namespace graphc {

class GraphCache {
 public:
  // Building costs more than launching, so it stops at a place in the program whose work keeps
  // changing, such as a loop body that takes its counter. This is what each place has done so far.
  struct Misses {
    int count = 0;
    size_t latest = 0;  // hash
  };
  using History = std::unordered_map<int, Misses>;

  // Gives `stage` its graph, if it is worth having one. Needs the context to be current.
  void attach_graph(RunStage& stage, History& history, Executor& executor);
  void clear();

 private:
  struct Entry {
    size_t hash;
    Operations operations;
    std::shared_ptr<const StageGraph> graph;
  };

  std::list<Entry> entries_;  // the most recently used first
  std::unordered_map<size_t, std::list<Entry>::iterator> by_hash_;
};

}  // namespace graphc
