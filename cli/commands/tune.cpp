// graphc tune: times each kernel's schedules on this GPU, and keeps the fastest.
#include <fmt/ranges.h>

#include "cli/commands/command.h"
#include "cli/render/results_json.h"
#include "cli/trials/tuner.h"

namespace graphc::cli {
namespace {

std::string cost_text(const Tuning& tuning, double cost) {
  return tuning.simulated ? format_count(static_cast<int64_t>(cost))
                          : fmt::format("{:.1f}", cost * 1e3);
}

std::string render_text(const Tuning& tuning) {
  if (tuning.kernels.empty()) return "No kernel has another schedule at these sizes.\n";
  Table table({"kernel", "sizes", ">launches", ">tried", ">before", ">after", "schedule"});
  double before = 0;
  double after = 0;
  for (const TunedKernel& kernel : tuning.kernels) {
    const Trial& winner = kernel.trials[kernel.winner];
    std::vector<std::string> sizes;
    for (const auto& [name, value] : kernel.site.sizes)
      sizes.push_back(fmt::format("{}={}", name, value));
    table.add_row({kernel.name, fmt::format("{}", fmt::join(sizes, " ")),
                   format_count(kernel.site.launches), format_count(std::ssize(kernel.trials)),
                   cost_text(tuning, kernel.trials[0].cost), cost_text(tuning, winner.cost),
                   winner.schedule});
    for (const Trial& trial : kernel.trials) {
      if (trial.rejection.empty()) continue;
      table.add_detail(trial.choice ? "rejected" : "skipped",
                       trial.schedule + ": " + trial.rejection);
    }
    before += kernel.trials[0].cost * static_cast<double>(kernel.site.launches);
    after += winner.cost * static_cast<double>(kernel.site.launches);
  }
  table.add_row(
      {"all their launches", "", "", "", cost_text(tuning, before), cost_text(tuning, after), ""});
  return table.render() +
         (tuning.simulated
              ? "\nThe figures are warp instructions on the simulator. They are not times, and the "
                "choices apply to no GPU.\n"
              : fmt::format("\nThe figures are microseconds on {}, with cold caches.\n",
                            printable(tuning.gpu)));
}

class Tune : public Command {
  void declare(Options& options) override {
    options.positional("DIR", &options_.folder, "An artifact that `graphc compile` wrote");
    options_.inputs.declare(options);
    options_.device.declare(options);
    options.value("--candidates", &options_.candidates, "N", "Schedules to try for each kernel");
    options.flag("--json", &json_, "Print JSON, with every candidate's figure");
  }

  ExitStatus run() override {
    if (options_.candidates < 0) throw InputError("--candidates cannot be negative");
    const Tuning tuning = tune_artifact(options_);
    json_ ? print_json(tuning_json(tuning)) : print_text(render_text(tuning));
    notice("wrote " + tuning.folder.string());
    return ExitStatus::kSuccess;
  }

  TuneOptions options_;
  bool json_ = false;
};

const Registration<Tune> kTune({
    .name = "tune",
    .summary = "Time each kernel's schedules on this GPU, and record the fastest",
    .example = "graphc tune out -i inputs.npz\n"
               "graphc tune out -i batch32.npz --candidates 30",
    .order = 50,
});

}  // namespace
}  // namespace graphc::cli
