// The tensors of the --weights files, and how a graph's inputs find theirs.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ir/import/fx/checkpoint.h"
#include "ir/import/fx/program.h"

namespace graphc::fx {

class WeightFiles {
 public:
  // safetensors, .npz or torch.save files, told by content. A later file wins.
  explicit WeightFiles(const std::vector<std::filesystem::path>& paths);

  // Stores in each of the program's inputs the tensor that is meant for it. `prefix` is the
  // graph's, such as "1.", if there are several.
  void attach(Program& program, const std::string& prefix);
  // Throws if files were given and nothing in them was attached.
  void check_used() const;

 private:
  const StoredTensor* find(const ProgramInput& input, const std::string& prefix) const;

  bool given_ = false;
  bool used_ = false;
  StateDict tensors_;
  std::map<std::string, std::string> keys_by_identifier_;
  std::vector<std::string> wanted_;
};

// The identifier that torch.export makes of a name: "Layers.0.weight" gives layers_0_weight.
std::string placeholder_name(std::string_view name);

}  // namespace graphc::fx
