#include "runtime/execute/stage_graph.h"

#include <algorithm>

#include "runtime/execute/branches.h"

namespace graphc {
namespace {

bool is_mark(const Operation& operation) {
  return operation.kind == Operation::Kind::kMarkUninitialized;
}

}  // namespace

int StageGraph::launch(Launcher& launcher, CUstream stream) const {
  int graphs = 0;
  launcher.scratch().zero_counters(stream);
  for (const auto& [graph, then] : pieces_) {
    if (graph) {
      GRAPHC_CUDA(launcher.driver(), cuGraphLaunch, graph.get(), stream);
      ++graphs;
    }
    for (const Operation& operation : then) launcher.enqueue(operation, stream);
  }
  return graphs;
}

void StageGraph::Builder::add(std::span<const Operation> operations) {
  while (!operations.empty()) {
    const auto call = std::ranges::find_if(
        operations, [&](const Operation& operation) { return launcher_.needs_stream(operation); });
    const auto rest = call == operations.end() ? call : call + 1;
    // The simulator's marks ride on the node after them. Those that have none go in the stream.
    auto nodes_end = call;
    while (nodes_end != operations.begin() && is_mark(nodes_end[-1])) --nodes_end;
    if (nodes_end != operations.begin()) add_nodes({operations.begin(), nodes_end});
    if (nodes_end != rest) end_piece({nodes_end, rest});
    operations = {rest, operations.end()};
  }
}

void StageGraph::Builder::add_nodes(std::span<const Operation> operations) {
  struct Lane {
    std::vector<CUgraphNode> after;  // what its next node waits for
    const Operation* latest = nullptr;
  };
  GraphBuilder& graph = open_graph();
  const std::vector<LanePlace> places = assign_lanes(operations, lanes_);
  std::vector<Lane> lanes(lanes_, {ends_});
  std::vector<CUgraphNode> nodes(operations.size());
  for (size_t index = 0; index < operations.size(); ++index) {
    const Operation& operation = operations[index];
    auto& [after, latest] = lanes[places[index].lane];
    for (const int earlier : places[index].waits) after.push_back(nodes[earlier]);
    if (is_mark(operation)) {
      launcher_.mark_before_next_node(operation.regions[0]);
      continue;
    }
    nodes[index] = launcher_.add_node(operation, graph, places[index].lane, after,
                                      after.size() == 1 ? latest : nullptr);
    after = {nodes[index]};
    latest = &operation;
  }
  ends_.clear();
  for (const Lane& lane : lanes) {
    if (lane.latest != nullptr) ends_.push_back(lane.after[0]);
  }
}

void StageGraph::Builder::add_clearing(const Memory& memory) {
  if (memory.bytes() > 0) ends_ = {open_graph().add_clearing(memory, ends_)};
}

void StageGraph::Builder::add_record(CUevent event) {
  ends_ = {open_graph().add_record(event, ends_)};
}

StageGraph StageGraph::Builder::finish() && {
  if (graph_) end_piece({});
  return std::move(result_);
}

GraphBuilder& StageGraph::Builder::open_graph() {
  return graph_ ? *graph_ : graph_.emplace(gpu_);
}

void StageGraph::Builder::end_piece(std::span<const Operation> then) {
  for (const Operation& operation : then) launcher_.provide_for(operation, 0);
  result_.pieces_.push_back(
      {graph_ ? std::move(*graph_).instantiate() : nullptr, {then.begin(), then.end()}});
  graph_.reset();
  ends_.clear();
}

}  // namespace graphc
