// Dynamo names a placeholder after the way to its tensor: self.a.weight is
// L_self_modules_a_parameters_weight_. That cannot be undone, since names have underscores of their
// own, so the model's names are spelled Dynamo's way instead.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ir/import/fx/program.h"

namespace graphc::fx::python {

// It starts at a local or a global variable.
bool is_dynamo_name(std::string_view name);
// The name that a placeholder of a parameter or a buffer most likely has in the model.
std::optional<std::string> likely_weight_name(std::string_view placeholder);

// The placeholders of one graph that stand for members of a module.
class ModuleMembers {
 public:
  explicit ModuleMembers(const Program& program);

  bool empty() const { return by_path_.empty(); }
  // The positions of the inputs that may be the member of this name, such as "layers.0.weight".
  std::vector<size_t> named(std::string_view name) const;

 private:
  std::multimap<std::string, size_t> by_path_;  // from the module on
};

// The inputs that the graph reads as the table of an embedding.
std::set<std::string> embedding_tables(const Graph& graph);

}  // namespace graphc::fx::python
