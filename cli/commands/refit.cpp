// graphc refit: new weights for an artifact, with no kernel built.
#include "codegen/artifact/refit.h"

#include <algorithm>

#include "cli/commands/command.h"
#include "cli/render/step_timer.h"
#include "cli/render/table.h"
#include "codegen/artifact/recorded_options.h"
#include "codegen/compile.h"
#include "core/artifact/manifest_json.h"

namespace graphc::cli {
namespace {

class Refit : public Command {
  void declare(Options& options) override {
    options.positional("DIR", &folder_, "An artifact that `graphc compile` wrote");
    options.positional("MODEL", &models_, "The same model, or models, with the new weights");
    options.value("--weights", &weights_, "FILE", "Weights that replace those of a PyTorch graph");
    options.value("-o,--output", &output_, "DIR", "Write a new artifact, and leave DIR as it is");
  }

  ExitStatus run() override {
    CompileOptions options = recorded_options(folder_, manifest::read(folder_));
    options.models = models_;
    options.weights = weights_;
    StepTimer timer(false);
    const Artifact fresh = compile(options, {.observers = {&timer}}).artifact;
    const std::vector<NamedTensor> weights = refit_weights(folder_, fresh);
    // The options stay as they were given, and the IR shows the new values of small weights.
    const auto graph = std::ranges::find(fresh.files, "graph.ir", &SourceFile::path);
    const std::string& output = output_.empty() ? folder_ : output_;
    rewrite_artifact(folder_, weights, {*graph, read_options_file(folder_)}, output);
    notice(fmt::format("wrote {}: {} for the same kernels", output,
                       count_of(std::ssize(weights), "new weight")));
    return ExitStatus::kSuccess;
  }

  std::string folder_;
  std::vector<std::filesystem::path> models_;
  std::vector<std::filesystem::path> weights_;
  std::string output_;
};

const Registration<Refit> kRefit({
    .name = "refit",
    .summary = "Replace an artifact's weights, and keep its built and tuned kernels",
    .example = "graphc refit out finetuned.onnx\n"
               "graphc refit out model.pt2 --weights finetuned.safetensors -o finetuned",
    .order = 60,
});

}  // namespace
}  // namespace graphc::cli
