// graphc operators: the names that the importers know.
#include "ir/import/onnx/operators.h"

#include "cli/commands/command.h"
#include "cli/render/results_json.h"
#include "ir/import/fx/import_fx.h"

namespace graphc::cli {
namespace {

class Operators : public Command {
  void declare(Options& options) override { options.flag("--json", &json_, "Print JSON"); }

  ExitStatus run() override {
    std::vector<std::string> onnx_names;
    for (const onnx::Operator* entry : onnx::all_operators()) onnx_names.emplace_back(entry->name);
    const std::vector<std::string> pytorch_names = aten_operator_names();
    if (json_) {
      print_json(operators_json(onnx_names, pytorch_names));
    } else {
      std::string text;
      for (const std::string& name : onnx_names) text += "onnx     " + name + "\n";
      for (const std::string& name : pytorch_names) text += "pytorch  " + name + "\n";
      print_text(text);
    }
    return ExitStatus::kSuccess;
  }

  bool json_ = false;
};

const Registration<Operators> kOperators({
    .name = "operators",
    .summary = "List the ONNX and PyTorch operators that graphc knows",
    .example = "graphc operators | grep -i conv",
});

}  // namespace
}  // namespace graphc::cli
