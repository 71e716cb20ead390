#include "ir/import/onnx/merged_model.h"

#include <algorithm>
#include <unordered_map>

namespace graphc::onnx {
namespace {

// For each name, the one branch that reads it, or null if anything else does.
using Readers = std::unordered_map<std::string_view, const Attribute*>;

void note_read(Readers& readers, std::string_view name, const Attribute* branch) {
  const auto [entry, is_new] = readers.try_emplace(name, branch);
  if (!is_new && entry->second != branch) entry->second = nullptr;
}

void note_reads(Readers& readers, const Graph& graph, const Attribute* branch, bool is_main) {
  for (const ValueInfo& output : graph.outputs) note_read(readers, output.name, branch);
  for (const NodeRecord& node : graph.nodes) {
    for (const std::string_view name : node.inputs) note_read(readers, name, branch);
    const bool merges = is_main && node.op == "If" && !node.inputs.empty() &&
                        std::ranges::count(graph.inputs, node.inputs[0], &ValueInfo::name) > 0;
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph())
        note_reads(readers, *attribute.graph(), merges ? &attribute : branch, false);
    }
  }
}

}  // namespace

UntiedNames untie_dummy_inputs(const Graph& graph) {
  if (std::ranges::count(graph.nodes, "If", &NodeRecord::op) == 0) return {};
  Readers readers;
  note_reads(readers, graph, nullptr, true);
  const auto for_each_dimension = [&](const auto& visit) {
    for (const ValueInfo& input : graph.inputs) {
      for (size_t axis = 1; input.shape && axis < input.shape->size(); ++axis) {
        const std::string_view name = (*input.shape)[axis].name;
        if (!name.empty()) visit(input.name, axis, name, readers[input.name]);
      }
    }
  };
  // A name stays with the inputs that are always read, or else with the first that has it.
  Readers owners;
  for_each_dimension([&](auto /*input*/, size_t /*axis*/, auto name, const Attribute* branch) {
    if (!owners.try_emplace(name, branch).second && branch == nullptr) owners[name] = nullptr;
  });
  UntiedNames untied;
  for_each_dimension([&](auto input, size_t axis, auto name, const Attribute* branch) {
    if (branch == owners[name]) return;
    untied[{input, axis}] = std::string(name) + (branch->name == "then_branch" ? "_then" : "_else");
  });
  return untied;
}

}  // namespace graphc::onnx
