// graphc compile: models in, an artifact out.
#include <algorithm>

#include "cli/commands/command.h"
#include "cli/commands/compile_flags.h"
#include "cli/render/golden_summary.h"
#include "cli/render/step_timer.h"
#include "cli/render/table.h"
#include "codegen/artifact/golden.h"
#include "core/target/target.h"
#include "passes/generation/carried_pairs.h"

namespace graphc::cli {
namespace {

class CacheFinder : public CompileObserver {
 public:
  void passed(std::string_view pass, const Module& module, double /*seconds*/) override {
    if (pass != "import") return;
    const std::vector<CarriedPair> pairs = evident_caches(module);
    if (pairs.empty()) return;
    hint_ = fmt::format(
        "the output '{}' continues the input '{}', so each run copies that cache whole; with "
        "--carry auto, caches become states that grow in place",
        module.outputs[pairs[0].output], module.inputs[pairs[0].input].name);
  }

  const std::string& hint() const { return hint_; }

 private:
  std::string hint_;
};

class Compile : public Command {
  void declare(Options& options) override {
    options.value("-o,--output", &output_, "DIR", "The folder to write; optional with --check");
    model_.declare(options, "An ONNX file, a .pt2 archive or an FX text dump; several are linked");
    options.flag("--emit-only", &emit_only_, "Write the sources, and build nothing");
    options.value("--threads", &threads_, "N", "Kernels to build at once; by default one per core");
    options.value(
        "--check", &golden_, "DIR",
        "Compare with these golden files, say what has changed, and exit with 1 if they differ");
    options.flag("--diff", &whole_diff_, "With --check, print the whole diff, however long");
    options.flag("--update", &update_, "With --check, rewrite the golden files");
  }

  ExitStatus run() override {
    check_options();
    const GoldenFiles committed = golden_.empty() ? GoldenFiles() : read_committed();
    if (!output_.empty()) write();
    return golden_.empty() ? ExitStatus::kSuccess : check(committed, current_golden_files());
  }

  void check_options() const {
    if (output_.empty() && golden_.empty()) {
      throw InputError("-o,--output is required; see `graphc compile --help`");
    }
    if (update_ && golden_.empty()) throw InputError("--update needs --check DIR");
    if (whole_diff_ && golden_.empty()) throw InputError("--diff needs --check DIR");
    if (threads_ < 0) throw InputError("--threads cannot be negative");
    const auto place = [](const std::string& folder) {
      return std::filesystem::weakly_canonical(std::filesystem::absolute(folder)) / "";
    };
    if (!output_.empty() && !golden_.empty() && place(output_) == place(golden_)) {
      throw InputError("the artifact and the golden files each need a folder of their own");
    }
  }

  GoldenFiles read_committed() const {
    GoldenFiles committed = read_golden_files(golden_);
    if (committed.empty() && !update_) {
      throw InputError("there are no golden files in {}; add --update to write them", golden_);
    }
    return committed;
  }

  // They must be the same on every machine, so "native" has no say in them.
  GoldenFiles current_golden_files() const {
    CompileOptions options = model_.options;
    if (options.cpus.empty()) options.cpus = {kNativeLevel};
    for (std::string& cpu : options.cpus) cpu = cpu == kNativeLevel ? kPortableLevel : cpu;
    StepTimer timer(model_.time_passes);
    return golden_files(compile(options, {.observers = {&timer}}).artifact);
  }

  void write() const {
    StepTimer timer(model_.time_passes);
    CacheFinder caches;
    const Compilation compiled = compile(model_.options, {.folder = output_,
                                                          .emit_only = emit_only_,
                                                          .use_cache = !model_.no_cache,
                                                          .threads = threads_,
                                                          .observers = {&timer, &caches}});
    const size_t nodes = compiled.module.sources.size();
    const manifest::Manifest& manifest = compiled.artifact.manifest;
    notice(fmt::format("wrote {}: {} as {} in {}, with {} of weights", output_,
                       count_of(nodes, "node"), count_of(manifest.kernels.size(), "kernel"),
                       count_of(manifest.report.partitions.size(), "partition"),
                       format_bytes(manifest.weights_bytes)));
    if (model_.options.carry.empty() && !caches.hint().empty()) notice(caches.hint());
  }

  ExitStatus check(const GoldenFiles& committed, const GoldenFiles& current) const {
    const std::vector<std::string> diffs = compare_golden_files(committed, current, golden_);
    if (update_) update_golden_files(committed, current, golden_);
    if (diffs.empty()) {
      notice(fmt::format("the golden files in {} match", golden_));
      return ExitStatus::kSuccess;
    }
    const std::string changed = count_of(std::ssize(diffs), "golden file");
    if (update_) {
      notice(fmt::format("updated {} in {}", changed, golden_));
      return ExitStatus::kSuccess;
    }
    print_text(summarize_changes(committed, current) + "\n");
    print_diffs(diffs);
    notice(fmt::format("{} in {} would change; add --update to accept that", changed, golden_));
    return ExitStatus::kMismatch;
  }

  // Whole files only, so that what is printed is still a patch.
  void print_diffs(const std::vector<std::string>& diffs) const {
    int64_t room = 40;  // lines
    int64_t left_out = 0;
    for (const std::string& diff : diffs) {
      const int64_t lines = std::ranges::count(diff, '\n');
      if (whole_diff_ || lines <= room) {
        print_exactly(diff);
        room -= lines;
      } else {
        left_out += lines;
      }
    }
    if (left_out == 0) return;
    print_text(
        fmt::format("Add --diff for the other {} lines of the diff.\n", format_count(left_out)));
  }

  CompileFlags model_;
  std::string output_;
  bool emit_only_ = false;
  int threads_ = 0;
  std::string golden_;
  bool update_ = false;
  bool whole_diff_ = false;
};

const Registration<Compile> kCompile(
    {.name = "compile",
     .summary = "Compile a model to a folder of kernels, weights and a manifest",
     .example = "graphc compile model.onnx -o out\n"
                "graphc compile model.pt2 -o out --precision fp16 --dim seq=1..512\n"
                "graphc compile model.onnx --check golden",
     .order = 10});

}  // namespace
}  // namespace graphc::cli
