// graphc verify: does the compiled model compute what the model means?
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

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

std::string render(const Divergence& divergence) {
  const CheckedTensor& result = divergence.result;
  if (!divergence.pass.empty()) {
    return fmt::format("The results first differ after the pass '{}'.\n  {}: {}\n", divergence.pass,
                       printable(result.name), result.comparison.summary);
  }
  Table table({"", ""});
  table.add_row({"nodes", summarize(divergence.nodes, 400)});
  table.add_row({"result", result.type + ", " + result.comparison.summary});
  return fmt::format("The first kernel that diverges is {}.\n{}", divergence.kernel,
                     table.render());
}

// As one word for a shell.
std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char character) {
    return std::isalnum(character) != 0 ||
           std::string_view("_-./,:").find(character) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char character : text) word += character == '\'' ? "'\\''" : std::string(1, character);
  return word + "'";
}

std::string render_remedy(const std::vector<std::string>& entries) {
  if (entries.empty()) return "\nThe results differ even if every product stays in fp32.\n";
  return fmt::format(
      "\nCompiled and run again with this option, the model agrees:\n  --keep-fp32 {}\n",
      shell_word(fmt::format("{}", fmt::join(entries, ","))));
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
      text += render(*verification.divergence);
    } else {
      text += "No kernel and no pass is beyond the tolerance on its own.\n";
    }
    if (!verification.matches && options_.compile.options.precision >= Precision::kFp16) {
      text += render_remedy(verification.keep_fp32);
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
