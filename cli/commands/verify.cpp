// graphc verify: does the compiled model compute what the model means?
#include "cli/commands/command.h"
#include "cli/render/table.h"
#include "cli/trials/verification.h"

namespace graphc::cli {
namespace {

std::string render(const std::vector<CheckedTensor>& results) {
  Table table({"result", "type", ">error", ">allowed", ""});
  for (const CheckedTensor& result : results) {
    const Comparison& comparison = result.comparison;
    table.add_row({result.name, result.type, fmt::format("{:.1e}", comparison.error),
                   fmt::format("{:.0e}", result.tolerance), comparison.matches ? "ok" : "DIFFERS"});
    if (!comparison.matches) table.add_detail("worst", comparison.summary);
  }
  return table.render();
}

std::string render(const Divergence& divergence, Precision precision) {
  const CheckedTensor& result = divergence.result;
  if (!divergence.pass.empty()) {
    return fmt::format("The results first differ after the pass '{}'.\n  {}: {}\n", divergence.pass,
                       printable(result.name), result.comparison.summary);
  }
  Table table({"", ""});
  table.add_row({"nodes", summarize(divergence.nodes, 400)});
  table.add_row({"result", result.type + ", " + result.comparison.summary});
  const bool lowered = precision >= Precision::kFp16;
  return fmt::format(
      "The first kernel that diverges is {}.\n{}{}", divergence.kernel, table.render(),
      lowered ? "--keep-fp32 NODE,... spares nodes that overflow or lose too much.\n" : "");
}

class Verify : public Command {
  void declare(Options& options) override {
    options_.inputs.declare(options);
    options_.device.declare(options);
    options.value("--tolerance", &options_.tolerance, "SHARE",
                  "The error allowed, as a share of an element's size or its result's scale");
    options_.compile.declare(options, "A model, as for `compile`");
  }

  ExitStatus run() override {
    if (!(options_.tolerance.value_or(0) >= 0)) throw InputError("--tolerance cannot be negative");
    if (!options_.compile.options.plugins.empty()) {
      throw InputError(
          "the reference evaluator does not know a plugin's operators; use `graphc run --expect`");
    }
    const Verification verification = verify_model(options_);
    std::string text = render(verification.results) + "\n";
    if (verification.matches) {
      text += "The compiled model agrees with the reference evaluator.\n";
    } else if (verification.divergence) {
      text += render(*verification.divergence, options_.compile.options.precision);
    } else {
      text += "No kernel and no pass is beyond the tolerance on its own.\n";
    }
    print_text(text);
    return verification.matches ? ExitStatus::kSuccess : ExitStatus::kMismatch;
  }

  VerifyOptions options_;
};

const Registration<Verify> kVerify(
    {.name = "verify",
     .summary = "Compile and run a model, and compare it with the reference evaluator",
     .example = "graphc verify model.onnx -i inputs.npz --precision fp16",
     .order = 40});

}  // namespace
}  // namespace graphc::cli
