// A stage's device work, ready to launch: one CUDA graph, whose independent branches are parallel
// nodes. Plugins and cuBLASLt work only in a stream, so each call of theirs stands between two.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/execute/launcher.h"

namespace graphc {

// Needs the context to be current.
class StageGraph {
 public:
  class Builder;

  // Gives the number of CUDA graphs that it launched.
  int launch(Launcher& launcher, CUstream stream) const;

 private:
  struct Piece {
    Gpu::Owned<CUgraphExec> graph;  // may be null
    Operations then;
  };

  std::vector<Piece> pieces_;
};

// What each call adds runs after all that earlier calls added.
class StageGraph::Builder {
 public:
  Builder(const Gpu& gpu, Launcher& launcher, int lanes = 1)
      : gpu_(gpu), launcher_(launcher), lanes_(lanes) {}

  void add(std::span<const Operation> operations);
  void add_clearing(const Memory& memory);
  void add_record(CUevent event);
  StageGraph finish() &&;

 private:
  GraphBuilder& open_graph();
  void add_nodes(std::span<const Operation> operations);
  void end_piece(std::span<const Operation> then);

  const Gpu& gpu_;
  Launcher& launcher_;
  int lanes_;
  StageGraph result_;
  std::optional<GraphBuilder> graph_;
  std::vector<CUgraphNode> ends_;  // of `graph_`: all its other nodes come before these
};

}  // namespace graphc
