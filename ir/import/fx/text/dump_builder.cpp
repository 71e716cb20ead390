#include "ir/import/fx/text/dump_builder.h"

#include <set>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/fx/python/float_inputs.h"
#include "ir/import/fx/python/weight_names.h"

namespace graphc::fx {
namespace {

// A subscript of a tensor is no item of a tuple.
bool is_tensor(const Node& node) {
  return !node.is_indexed && !node.results.empty();
}

}  // namespace

void DumpBuilder::begin_graph(const std::string& path) {
  std::unique_ptr<Graph>& graph = graphs_[path];
  if (graph) throw InputError("the subgraph '{}' is defined twice", path);
  graph = std::make_unique<Graph>();
  graph->name = path;
  graph_ = graph.get();
  path_ = path;
  producers_.clear();
}

void DumpBuilder::set_parameters(std::vector<Record> parameters) {
  graph_->parameters.clear();
  if (path_.empty()) inputs_.clear();
  producers_.clear();
  for (Record& record : parameters) add_parameter(std::move(record));
}

void DumpBuilder::add_parameter(Record record) {
  graph_->parameters.push_back(record.name);
  producers_[record.name] = std::nullopt;
  if (!path_.empty()) return;
  ProgramInput& input = inputs_.emplace_back(ProgramInput{.record = std::move(record)});
  if (auto name = python::likely_weight_name(input.record.name)) {
    input.role = ProgramInput::Role::kWeight;
    input.target = std::move(*name);
  }
}

// Inside transformers' masks, x[i, j] is flat_apply(function, structure, "...ModIndex", x, i, j).
// Its first two arguments are attributes that hold Python objects, and so are no weights.
void DumpBuilder::unwrap_subscript(Node& node) {
  if (node.target != "higher_order.flat_apply" || node.arguments.size() < 5) return;
  const auto* function = node.arguments[2].value.get<std::string>();
  if (!function || !function->ends_with(".ModIndex")) return;
  for (const Argument& argument : {node.arguments[0], node.arguments[1]}) {
    const auto* name = argument.value.get<Name>();
    std::erase_if(attribute_uses_, [&](const AttributeUse& use) {
      return name && use.graph == graph_ && graph_->nodes[use.node].name == name->text;
    });
  }
  List indices;
  for (size_t i = 4; i < node.arguments.size(); ++i) indices.push_back(node.arguments[i].value);
  node.target = "aten.index.Tensor";
  node.arguments = {node.arguments[3], {"", indices}};
}

void DumpBuilder::add_node(Node node) {
  limits::kNodes.check(++nodes_);
  unwrap_subscript(node);
  if (node.target == kGetItem && node.arguments.size() == 2 && node.results.size() == 1) {
    const auto* tuple = node.arguments[0].value.get<Name>();
    const auto* index = node.arguments[1].value.get<Size>();
    const auto producer = tuple ? producers_.find(tuple->text) : producers_.end();
    if (producer != producers_.end() && producer->second && index &&
        !is_tensor(graph_->nodes[*producer->second]) &&
        Range{0, limits::kListItems.most}.contains(index->value())) {
      graph_->nodes[*producer->second].is_indexed = true;
      std::vector<Record>& items = graph_->nodes[*producer->second].results;
      const size_t count = std::max<size_t>(items.size(), index->value() + 1);
      limits::kBoundItems.check(tuple_items_ += count - items.size());
      items.resize(count);
      items[index->value()] = node.results.front();
      items[index->value()].name.clear();
    }
  }
  for (Record& record : node.results) record.name.clear();
  producers_[node.name] = graph_->nodes.size();
  graph_->nodes.push_back(std::move(node));
}

std::string DumpBuilder::path_of(const std::string& attribute) const {
  return path_.empty() ? attribute : path_ + "." + attribute;
}

void DumpBuilder::add_attribute(Record record, const std::string& attribute, int line) {
  attribute_uses_.push_back({graph_, graph_->nodes.size(), path_of(attribute)});
  Node node{.name = record.name, .target = std::string(kIdentity), .line = line};
  node.arguments.emplace_back();
  node.results.push_back(std::move(record));
  add_node(std::move(node));
}

void DumpBuilder::add_module_call(Node node, const std::string& attribute) {
  // ep.module() checks its inputs there. The check's code is not in the dump.
  if (attribute == "_guards_fn") return;
  attribute_uses_.push_back({graph_, graph_->nodes.size(), path_of(attribute)});
  node.target = kCallModule;
  node.arguments.insert(node.arguments.begin(), Argument{});
  add_node(std::move(node));
}

void DumpBuilder::end_graph(Object result) {
  graph_->result = std::move(result);
}

Program DumpBuilder::finish() {
  Program program{.inputs = std::move(inputs_)};
  std::set<std::string> weights;
  for (const AttributeUse& use : attribute_uses_) {
    Node& node = use.graph->nodes[use.node];
    Object& attribute = node.arguments.front().value;
    if (const auto graph = graphs_.find(use.path); graph != graphs_.end() && !use.path.empty()) {
      attribute = graph->second.get();
    } else if (node.target == kCallModule) {
      attribute = Unusable{fmt::format("the dump lacks the code of module '{}'", use.path),
                           "give graphc.compile the module and example inputs, in Python, or dump "
                           "the graph of torch.compile or torch.export.export"};
    } else {
      ProgramInput input{.record = node.results.front(),
                         .role = ProgramInput::Role::kWeight,
                         .target = use.path,
                         .is_attribute = true};
      input.record.name = "self." + use.path;
      attribute = Name{input.record.name};
      if (weights.insert(use.path).second) program.inputs.push_back(std::move(input));
    }
  }
  for (auto& [path, graph] : graphs_) {
    if (path.empty()) {
      program.main = std::move(*graph);
    } else {
      program.subgraphs.push_back(std::move(graph));
    }
  }
  python::settle_float_inputs(program);
  return program;
}

}  // namespace graphc::fx
