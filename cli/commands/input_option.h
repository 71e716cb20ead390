// The -i option of the commands that run a model.
#pragma once

#include <string>
#include <vector>

#include "cli/commands/command.h"
#include "cli/commands/run_files.h"
#include "cli/render/table.h"

namespace graphc::cli {

class InputOption {
 public:
  void declare(Options& options) {
    options.value("-i,--input", &arguments_, "FILE",
                  "Inputs: FILE.npz, FILE.safetensors or NAME=FILE.npy. Without it, seeded random "
                  "values");
  }

  const std::vector<std::string>& arguments() const { return arguments_; }

  // Says so if the values are made up.
  std::vector<NamedTensor> load(const std::vector<manifest::TensorSpec>& specs) const {
    if (!arguments_.empty()) return read(specs);
    std::vector<NamedTensor> inputs = random_inputs(specs);
    std::vector<std::string> made_up;
    made_up.reserve(inputs.size());
    for (const NamedTensor& input : inputs) {
      made_up.push_back(input.name + " " + input.tensor.type_string());
    }
    if (!made_up.empty()) notice("with no -i, the inputs are random: " + summarize(made_up, 120));
    return inputs;
  }

 private:
  std::vector<NamedTensor> read(const std::vector<manifest::TensorSpec>& specs) const {
    std::vector<NamedTensor> inputs = read_inputs(arguments_, specs);
    for (NamedTensor& input : inputs) {
      const DType given = input.tensor.dtype();
      if (!convert_for_input(input, specs)) continue;
      notice(fmt::format("input '{}' is {}, so it is converted to the model's {}", input.name,
                         to_string(given), to_string(input.tensor.dtype())));
    }
    return inputs;
  }

  std::vector<std::string> arguments_;
};

}  // namespace graphc::cli
