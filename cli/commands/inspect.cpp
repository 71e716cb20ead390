// graphc inspect: what the compiler makes of a model, or what an artifact holds.
#include <algorithm>

#include "cli/commands/command.h"
#include "cli/commands/compile_flags.h"
#include "cli/render/inspection.h"
#include "cli/render/step_timer.h"
#include "cli/render/table.h"
#include "core/artifact/manifest_json.h"
#include "core/artifact/manifest_targets.h"
#include "core/support/files.h"
#include "ir/text/text.h"

namespace graphc::cli {
namespace {

// Prints the IR after one pass.
struct IrCapture : CompileObserver {
  explicit IrCapture(std::string pass) : wanted(std::move(pass)) {}

  void passed(std::string_view pass, const Module& module, double /*seconds*/) override {
    if (std::count(seen.begin(), seen.end(), pass) == 0) seen.emplace_back(pass);
    if (pass == wanted) text = print(module, {.origins = true});
  }

  std::string wanted;
  std::vector<std::string> seen;
  std::string text;
};

class Inspect : public Command {
  void declare(Options& options) override {
    options.flag("--partitions", &sections_.partitions, "What runs on which device, and why");
    options.flag("--subgraphs", &sections_.subgraphs, "The repeated blocks that are compiled once");
    options.flag("--kernels", &sections_.kernels, "Each kernel, its nodes, and why it ends there");
    options.flag("--costs", &sections_.costs, "A run's launches, its loops, and each wait's cause");
    options.flag("--memory", &sections_.memory, "The weights, the arena and its peak");
    options.flag("--ops", &sections_.ops, "The model's operators, and any that are unknown");
    options.flag("--ir", &sections_.ir, "The IR after the last pass");
    options.value("--ir-after", &ir_after_, "PASS", "The IR after that pass, or after `import`");
    options.flag("--json", &json_, "Print JSON");
    options.value("--html", &html_, "FILE", "Write a page with the graph, kernels and memory");
    options.value("--dot", &dot_, "FILE", "Write the graph for Graphviz");
    options.flag("--all", &in_full_, "Cut no table or list short");
    model_.declare(options, "A model, as for `compile`, or the folder of an artifact");
  }

  ExitStatus run() override {
    sections_.ir |= !ir_after_.empty();
    if (sections_ == Sections{} && (json_ || !draws())) {
      sections_ = {.overview = true,
                   .partitions = true,
                   .subgraphs = true,
                   .kernels = true,
                   .costs = true,
                   .memory = true};
    }
    const std::vector<std::filesystem::path>& models = model_.options.models;
    const bool is_artifact = std::filesystem::is_directory(models.front());
    Inspection inspection = is_artifact ? inspect_artifact() : inspect_model();
    inspection.subject = summarize({models.begin(), models.end()}, Table::kNoLimit);
    if (!html_.empty()) write_file_atomically(html_, to_html(inspection));
    if (!dot_.empty()) write_file_atomically(dot_, to_dot(inspection));
    if (json_) {
      print_json(to_json(inspection, sections_));
    } else {
      print_text(to_tables(inspection, sections_, in_full_));
    }
    warn_of_unknown(inspection.manifest.report);
    return ExitStatus::kSuccess;
  }

  bool draws() const { return !html_.empty() || !dot_.empty(); }

  Inspection inspect_artifact() const {
    const CompileOptions& given = model_.options;
    const std::filesystem::path& folder = given.models.front();
    Inspection inspection{.manifest = manifest::read(folder), .fused = true};
    const manifest::Manifest& manifest = inspection.manifest;
    const CompileFlags sizes_only{{.models = {folder}, .shapes = given.shapes, .dims = given.dims}};
    if (model_ != sizes_only || !ir_after_.empty()) {
      throw InputError(
          "{} is compiled already, so of the model's options only --shape and --dim apply",
          folder.string());
    }
    inspection.built = is_built(manifest);
    const SizeBindings sizes = bind_sizes(manifest, given.dims, given.shapes);
    if (sections_.memory) measure_memory(inspection, sizes);
    if (sections_.ir) inspection.ir = map_file(folder / "graph.ir").text();
    if (!draws()) return inspection;
    Module module = parse_module(map_file(folder / "graph.ir").text());
    module.sources.clear();  // The parser names them after values, which would only mislead.
    inspection.diagrams = draw(module, manifest);
    inspection.timeline = trace_memory(manifest, sizes);
    for (const manifest::Kernel& kernel : manifest.kernels) {
      inspection.sources[kernel.source] = map_file(folder / kernel.source).text();
    }
    return inspection;
  }

  Extent extent_needed() const {
    if (sections_.kernels || sections_.costs || sections_.memory || draws())
      return Extent::kGenerated;
    if (sections_.subgraphs || sections_.ir) return Extent::kOptimized;
    // The table names each partition's kernels. JSON does so only beside --kernels, and stays
    // quick.
    return sections_.partitions && !json_ ? Extent::kFused : Extent::kPartitioned;
  }

  Inspection inspect_model() const {
    StepTimer timer(model_.time_passes);
    IrCapture ir(ir_after_);
    const CompileRequest request{
        .extent = extent_needed(), .allows_unknown = true, .observers = {&ir, &timer}};
    Compilation compiled = compile(model_.options, request);
    const Module& module = compiled.module;
    if (sections_.ir && ir_after_.empty()) ir.text = print(module, {.origins = true});
    if (sections_.ir && ir.text.empty()) {
      throw InputError("--ir-after {}: the steps that ran are {}", ir_after_,
                       summarize(ir.seen, Table::kNoLimit));
    }

    Inspection inspection{.manifest = std::move(compiled.artifact.manifest),
                          .fused = request.extent != Extent::kPartitioned,
                          .ir = std::move(ir.text)};
    for (SourceFile& file : compiled.artifact.files) {
      inspection.sources[file.path] = std::move(file.text);
    }
    if (sections_.memory) measure_memory(inspection, {});
    if (draws()) {
      inspection.diagrams = draw(module, inspection.manifest);
      inspection.timeline = trace_memory(inspection.manifest, {});
    }
    return inspection;
  }

  static void warn_of_unknown(const Report& report) {
    std::vector<std::string> unknown;
    for (const OperatorReport& op : report.operators) {
      if (!op.supported)
        unknown.push_back(fmt::format("{} ({})", op.name, count_of(op.count, "node")));
    }
    if (unknown.empty()) return;
    notice(
        fmt::format("unknown to graphc, and planned on the host with guessed types: {}. "
                    "`compile` needs a --plugin for each.",
                    summarize(unknown, Table::kNoLimit)));
  }

  CompileFlags model_;
  Sections sections_;
  std::string ir_after_;
  std::string html_;
  std::string dot_;
  bool json_ = false;
  bool in_full_ = false;
};

const Registration<Inspect> kInspect(
    {.name = "inspect",
     .summary = "Show a model's or an artifact's partitions, kernels and memory",
     .example = "graphc inspect model.onnx --partitions --host-ops Resize\n"
                "graphc inspect out --memory --dim batch=8\n"
                "graphc inspect model.onnx --html report.html",
     .order = 30});

}  // namespace
}  // namespace graphc::cli
