// The tensors of the --weights files, and how a graph's inputs find theirs.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "ir/import/fx/archive/checkpoint.h"
#include "ir/import/fx/program.h"

namespace graphc::fx {

class WeightFiles {
 public:
  // safetensors, .npz or torch.save files, told by content. A later file wins.
  explicit WeightFiles(const std::vector<std::filesystem::path>& paths);

  // Stores in each of the program's inputs the tensor that is meant for it, or for a weight that it
  // is tied to. `prefix` is the graph's, such as "1.", if there are several.
  void attach(Program& program, const std::string& prefix);
  // Throws if the files replaced nothing, or passed over a weight that they were meant for.
  // Otherwise says which weights were kept, and which tensors were not used.
  void check_used() const;

 private:
  // A weight that the graph reads, and that still has the value from the model's own file.
  struct Kept {
    std::string name;
    std::vector<int64_t> sizes;
  };

  using Entries = std::vector<const StateDict::value_type*>;  // one for each input

  const StateDict::value_type* find(const ProgramInput& input, const std::string& prefix) const;
  void find_members(Program& program, const std::string& prefix, Entries& entries);
  void find_tied_tables(const Program& program, Entries& entries) const;
  void check_shared_writes(const Program& program, const Entries& entries,
                           const std::set<std::string>& written);
  void check_owners(const std::vector<const StateDict::value_type*>& strays) const;

  bool given_ = false;
  StateDict tensors_;
  std::map<std::string, std::string> keys_by_identifier_;
  std::set<std::string> used_keys_;
  std::vector<std::string> wanted_;
  std::vector<std::string> missing_;
  std::vector<Kept> kept_;
  // Of Dynamo's graphs: the members that any reads, with whether any writes to them, and the names
  // that were taken for the whole model's in one of several graphs.
  std::map<std::string, bool> members_;
  std::set<std::string> assumed_;
};

// The identifier that torch.export makes of a name: "Layers.0.weight" gives layers_0_weight.
std::string placeholder_name(std::string_view name);

}  // namespace graphc::fx
