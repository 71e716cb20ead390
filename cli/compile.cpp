// graphc compile: models in, an artifact out.
#include "cli/command.h"
#include "cli/compile_options.h"
#include "cli/table.h"

namespace graphc::cli {
namespace {

class Compile : public Command {
  void declare(Options& options) override {
    options.value("-o,--output", &output_, "DIR", "The folder to write").required();
    model_.declare(options, "An ONNX file, a .pt2 archive or an FX text dump; several are linked");
    options.flag("--emit-only", &emit_only_, "Write the sources, and build nothing");
  }

  ExitStatus run() override {
    StepTimer timer(model_.time_passes);
    Module module = import_models(model_.for_import());
    timer.finished("import");
    const size_t nodes = module.sources.size();
    BuildOptions build = model_.for_build();
    build.emit_only = emit_only_;
    const manifest::Manifest manifest =
        compile_module(std::move(module), model_, build, output_, timer);
    notice(fmt::format("wrote {}: {} as {} in {}, with {} of weights", output_,
                       count_of(nodes, "node"), count_of(manifest.kernels.size(), "kernel"),
                       count_of(manifest.report.partitions.size(), "partition"),
                       format_bytes(manifest.weights_bytes)));
    return ExitStatus::kSuccess;
  }

  CompileOptions model_;
  std::string output_;
  bool emit_only_ = false;
};

const Registration<Compile> kCompile(
    {.name = "compile",
     .summary = "Compile a model to a folder of kernels, weights and a manifest",
     .example = "graphc compile model.onnx -o out\n"
                "graphc compile model.pt2 -o out --precision fp16 --dim seq=1..512",
     .order = 10});

}  // namespace
}  // namespace graphc::cli
