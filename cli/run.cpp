// graphc run: runs an artifact.
#include <algorithm>
#include <chrono>

#include "cli/command.h"
#include "cli/device_option.h"
#include "cli/input_option.h"
#include "cli/run_profile.h"
#include "cli/run_report.h"
#include "core/tensor_files.h"
#include "runtime/run_files.h"
#include "runtime/session.h"

namespace graphc::cli {
namespace {

class Run : public Command {
 public:
  void declare(Options& options) override {
    options.positional("DIR", &folder_, "An artifact that `graphc compile` wrote");
    inputs_.declare(options);
    options.value("-o,--output", &output_, "FILE",
                  "Write the outputs: .npz, .safetensors, or .npy for a single one");
    device_.declare(options);
    options.value("--state", &state_, "FILE",
                  "The model's mutable buffers: read if the file exists, and written afterwards");
    options.value("--expect", &expect_, "FILE",
                  "Compare the outputs with these, and exit with 1 if they differ");
    options.value("--tolerance", &tolerance_, "SHARE",
                  "For --expect: the error allowed, as a share of an output's largest magnitude. "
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
    Session session(model, {.threads = threads_});
    set_inputs(session);
    set_states(session);
    // Before the run, which may be long, and before -o, which may name the same file.
    std::vector<Tensor> expected;
    if (!expect_.empty()) expected = read_expected(expect_, model->output_names());

    RunReport report = run_repeatedly(session);
    if (!output_.empty()) write_tensors(output_, report.outputs);
    if (!state_.empty()) write_tensors(state_, session.states());
    if (profile_ || !trace_.empty()) {
      std::vector<LaunchProfile> launches = session.profile();
      if (!trace_.empty()) write_file_atomically(trace_, chrome_trace(*model, launches));
      if (profile_) report.profile = std::move(launches);
    }
    const bool matches = compare(model->manifest(), expected, report);
    json_ ? print_json(render_json(*model, report)) : print_text(render_text(*model, report));
    return matches ? ExitStatus::kSuccess : ExitStatus::kMismatch;
  }

 private:
  void set_inputs(Session& session) const {
    for (NamedTensor& input : inputs_.load(session.model().manifest().inputs)) {
      session.set_input(input.name, std::move(input.tensor));
    }
  }

  void set_states(Session& session) const {
    std::error_code error;
    if (state_.empty() || (!std::filesystem::exists(state_, error) && !error)) return;
    for (const NamedTensor& state : read_states(state_, session.model().manifest().states)) {
      session.set_state(state.name, state.tensor);
    }
  }

  RunReport run_repeatedly(Session& session) const {
    using Clock = std::chrono::steady_clock;
    RunReport report;
    std::vector<double> latencies;
    session.prepare();
    for (int run = 0; run < repeat_; ++run) {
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
          report.comparisons.emplace_back(compare_tensors(tensor, expected[index], allowed));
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
