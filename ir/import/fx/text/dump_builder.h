// Collects what either text parser finds into a Program, and resolves what the text leaves open:
// whether an attribute is a weight or a subgraph, and which types a tuple's items have.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/import/fx/program.h"

namespace graphc::fx {

class DumpBuilder {
 public:
  // Starts the main graph, for the empty path, or the subgraph at an attribute path.
  void begin_graph(const std::string& path);
  void add_parameter(Record record);
  void set_parameters(std::vector<Record> parameters);  // in place of those so far
  void add_node(Node node);
  // `record.name` = self.<attribute>
  void add_attribute(Record record, const std::string& attribute, int line);
  // self.<attribute>(arguments...), with everything but the callee in `node`
  void add_module_call(Node node, const std::string& attribute);
  void end_graph(Object result);

  // Whether the current graph has a value of this name so far.
  bool defines(const std::string& name) const { return producers_.contains(name); }

  Program finish();

 private:
  struct AttributeUse {
    Graph* graph;
    size_t node;
    std::string path;
  };

  void unwrap_subscript(Node& node);
  std::string path_of(const std::string& attribute) const;

  std::vector<ProgramInput> inputs_;
  std::map<std::string, std::unique_ptr<Graph>> graphs_;
  std::vector<AttributeUse> attribute_uses_;
  size_t nodes_ = 0;
  size_t tuple_items_ = 0;

  std::string path_;
  Graph* graph_ = nullptr;
  std::unordered_map<std::string, std::optional<size_t>> producers_;  // none for a parameter
};

}  // namespace graphc::fx
