#include "ir/import/onnx/node_order.h"

#include <unordered_map>

#include "core/support/error.h"

namespace graphc::onnx {
namespace {

constexpr int kGiven = -1;  // an input or an initializer

// The nodes that each node reads from, as runs in one list.
struct Dependencies {
  std::vector<int> producers;
  std::vector<size_t> starts = {0};
  Names outer;
};

Dependencies find_dependencies(Graph& graph) {
  std::unordered_map<std::string_view, int> definitions(graph.nodes.size());
  for (const ValueInfo& input : graph.inputs) definitions[input.name] = kGiven;
  for (const StoredTensor& tensor : graph.initializers) definitions[tensor.name] = kGiven;
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    for (const std::string_view name : graph.nodes[i].outputs) {
      if (!name.empty() && !definitions.emplace(name, i).second) {
        throw InputError("node '{}' defines '{}' a second time", graph.nodes[i].name, name);
      }
    }
  }
  Dependencies result;
  const auto read = [&](std::string_view name) {
    if (name.empty()) return;
    const auto found = definitions.find(name);
    if (found == definitions.end()) {
      result.outer.push_back(name);
    } else if (found->second != kGiven) {
      result.producers.push_back(found->second);
    }
  };
  for (const NodeRecord& node : graph.nodes) {
    for (const std::string_view name : node.inputs) read(name);
    for (const Attribute& attribute : node.attributes) {
      if (!attribute.graph()) continue;
      for (const std::string_view name : sort_nodes(*attribute.graph())) read(name);
    }
    result.starts.push_back(result.producers.size());
  }
  for (const ValueInfo& output : graph.outputs) read(output.name);
  return result;
}

}  // namespace

Names sort_nodes(Graph& graph) {
  const Dependencies dependencies = find_dependencies(graph);
  enum class Visit : uint8_t { kNew, kOpen, kPlaced };
  std::vector<Visit> visits(graph.nodes.size(), Visit::kNew);
  std::vector<size_t> cursors = dependencies.starts;
  std::vector<NodeRecord> sorted;
  sorted.reserve(graph.nodes.size());
  std::vector<int> stack;
  for (int root = 0; root < std::ssize(graph.nodes); ++root) {
    if (visits[root] == Visit::kNew) stack.push_back(root);
    while (!stack.empty()) {
      const int node = stack.back();
      visits[node] = Visit::kOpen;
      if (cursors[node] == dependencies.starts[node + 1]) {
        visits[node] = Visit::kPlaced;
        sorted.push_back(std::move(graph.nodes[node]));
        stack.pop_back();
        continue;
      }
      const int producer = dependencies.producers[cursors[node]++];
      if (visits[producer] == Visit::kOpen) {
        throw InputError("the graph has a cycle through node '{}'", graph.nodes[producer].name);
      }
      if (visits[producer] == Visit::kNew) stack.push_back(producer);
    }
  }
  graph.nodes = std::move(sorted);
  return dependencies.outer;
}

}  // namespace graphc::onnx
