// graphc run: runs an artifact.
#include <algorithm>
#include <array>
#include <chrono>

#include "cli/commands/command.h"
#include "cli/commands/device_option.h"
#include "cli/commands/input_option.h"
#include "cli/commands/run_files.h"
#include "cli/render/results_json.h"
#include "cli/render/run_report.h"
#include "core/artifact/manifest_json.h"
#include "core/tensor/tensor_files.h"
#include "runtime/session/session.h"

namespace graphc::cli {
namespace {

namespace fs = std::filesystem;

struct FileOption {
  std::string_view option;
  fs::path path;  // empty if it is not given
};

// Through links too, and for a file that is yet to be made. A device or a pipe loses nothing.
bool is_same_file(const fs::path& first, const fs::path& second) {
  if (first.empty() || second.empty()) return false;
  std::error_code error;
  if (fs::exists(first, error)) {
    return fs::is_regular_file(first, error) && fs::equivalent(first, second, error);
  }
  const auto resolved = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, error), error);
  };
  return resolved(first) == resolved(second) && !error;
}

class Run : public Command {
 public:
  void declare(Options& options) override {
    options.positional("DIR", &folder_, "An artifact that `graphc compile` wrote");
    inputs_.declare(options);
    options.value("-o,--output", &output_, "FILE",
                  "Write the outputs: .npz, .safetensors, or .npy for a single one");
    device_.declare(options);
    options.value("--state", &state_, "FILE",
                  "The model's states: read if the file exists, and written one step later");
    options.value("--expect", &expect_, "FILE",
                  "Compare the outputs with these, and exit with 1 if they differ");
    options.value(
        "--tolerance", &tolerance_, "SHARE",
        "For --expect: the error allowed, as a share of an element's size or its output's scale. "
        "The default follows the precision, and is 1e-4 for fp32");
    options.value("--repeat", &repeat_, "N", "Run N times in a row, and report the median latency");
    options.value("--threads", &threads_, "N",
                  "Threads for host kernels and the simulator; one for each core by default");
    options.flag("--profile", &profile_, "List each kernel's cost, from one more run");
    options.value("--trace", &trace_, "FILE",
                  "Write the launches of one more run as a trace for Perfetto or Chrome");
    options.flag("--json", &json_, "Print JSON");
  }

  ExitStatus run() override {
    if (repeat_ < 1) throw InputError("--repeat must be at least 1");
    if (threads_ < 0) throw InputError("--threads cannot be negative");
    if (tolerance_ && !(*tolerance_ >= 0)) throw InputError("--tolerance cannot be negative");
    const std::shared_ptr<const Model> model = device_.load(folder_);
    refuse_overwrites(model->manifest());
    Session session(model, {.threads = threads_});
    const bool is_made_up = set_inputs(session) > 0 && inputs_.arguments().empty();
    set_states(session);
    // Before the run, which may be long.
    std::vector<Tensor> expected;
    if (!expect_.empty()) expected = read_expected(expect_, model->output_names());

    // A state file advances by one step, however often that step is measured. A cache must stay as
    // long as the inputs expect.
    const bool is_profiled = profile_ || !trace_.empty();
    const bool goes_back = !state_.empty() || model->program().carries;
    std::vector<NamedTensor> start_of_step;
    if (goes_back && (repeat_ > 1 || is_profiled)) start_of_step = session.states();
    RunReport report = run_repeatedly(session, start_of_step);
    if (!output_.empty()) write_tensors(output_, report.outputs);
    if (!state_.empty() && is_made_up) {
      notice(fmt::format("{} is not written, since the inputs are random", state_));
    } else if (!state_.empty()) {
      write_tensors(state_, session.states());
    }
    if (is_profiled) {
      restore(session, start_of_step);
      std::vector<LaunchProfile> launches = session.profile();
      if (!trace_.empty()) write_file_atomically(trace_, chrome_trace(*model, launches));
      if (profile_) report.profile = std::move(launches);
    }
    const bool matches = compare(model->manifest(), expected, report);
    json_ ? print_json(run_json(*model, report)) : print_text(render_text(*model, report));
    return matches ? ExitStatus::kSuccess : ExitStatus::kMismatch;
  }

 private:
  void refuse_overwrites(const manifest::Manifest& manifest) const {
    const std::array<FileOption, 3> written = {
        {{"--state", state_}, {"-o", output_}, {"--trace", trace_}}};
    std::vector<FileOption> used = {{"--expect", expect_},
                                    {"the artifact", fs::path(folder_) / manifest::kManifestFile},
                                    {"the artifact", fs::path(folder_) / manifest::kWeightsFile}};
    for (const std::string& argument : inputs_.arguments()) {
      used.push_back({"-i", file_of_input(argument, manifest.inputs)});
    }
    for (const FileOption& file : written) {
      for (const FileOption& other : used) {
        if (!is_same_file(file.path, other.path)) continue;
        throw InputError("{0} {1} would replace the file of {2}; give {0} another", file.option,
                         file.path.string(), other.option);
      }
      used.push_back(file);
    }
  }

  // Returns how many it set.
  size_t set_inputs(Session& session) const {
    std::vector<NamedTensor> inputs = inputs_.load(session.model().manifest().inputs);
    for (NamedTensor& input : inputs) session.set_input(input.name, std::move(input.tensor));
    return inputs.size();
  }

  void set_states(Session& session) const {
    std::error_code error;
    if (state_.empty() || (!std::filesystem::exists(state_, error) && !error)) return;
    restore(session, read_states(state_, session.model().manifest().states));
  }

  static void restore(Session& session, const std::vector<NamedTensor>& states) {
    for (const NamedTensor& state : states) session.set_state(state.name, state.tensor);
  }

  RunReport run_repeatedly(Session& session, const std::vector<NamedTensor>& start_of_step) const {
    using Clock = std::chrono::steady_clock;
    RunReport report;
    std::vector<double> latencies;
    session.prepare();
    for (int run = 0; run < repeat_; ++run) {
      if (run > 0) restore(session, start_of_step);
      const Clock::time_point start = Clock::now();
      report.stats = session.run();
      latencies.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    }
    std::sort(latencies.begin(), latencies.end());
    if (!report.stats.simulated) {
      report.latency_ms = (latencies[(repeat_ - 1) / 2] + latencies[repeat_ / 2]) / 2;
    } else if (report.stats.simulated->contractible_launches > 0) {
      notice(
          "the artifact's PTX lets a GPU fuse products into sums that the simulator rounds apart, "
          "so their results can differ; compile the model again");
    }
    report.outputs = session.outputs();
    return report;
  }

  bool compare(const manifest::Manifest& manifest, const std::vector<Tensor>& expected,
               RunReport& report) const {
    bool matches = true;
    for (size_t index = 0; index < expected.size(); ++index) {
      const auto& [name, tensor] = report.outputs[index];
      const double allowed =
          tolerance_.value_or(default_tolerance(manifest.precision, tensor.dtype()));
      const Comparison& comparison =
          report.comparisons.emplace_back(compare_with_reference(tensor, expected[index], allowed));
      if (comparison.matches) continue;
      notice(fmt::format("output '{}' is not as expected: {}", name, comparison.summary));
      matches = false;
    }
    return matches;
  }

  std::string folder_;
  InputOption inputs_;
  std::string output_;
  DeviceOption device_;
  std::string state_;
  std::string expect_;
  std::optional<double> tolerance_;
  int repeat_ = 1;
  int threads_ = 0;
  bool profile_ = false;
  std::string trace_;
  bool json_ = false;
};

const Registration<Run> kRun({
    .name = "run",
    .summary = "Run a compiled model",
    .example = "graphc run out -i inputs.npz -o outputs.npz\n"
               "graphc run out -i pixels=cat.npy --expect logits.npz --profile",
    .order = 20,
});

}  // namespace
}  // namespace graphc::cli
