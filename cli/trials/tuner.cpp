#include "cli/trials/tuner.h"

#include <algorithm>

#include "codegen/artifact/recorded_options.h"
#include "codegen/cuda/candidates.h"
#include "core/artifact/manifest_json.h"
#include "core/artifact/manifest_targets.h"
#include "core/support/files.h"
#include "core/support/temporary_folder.h"

namespace graphc::cli {
namespace {

namespace fs = std::filesystem;

// A candidate must save this much, which is about what two timings of one kernel differ by.
constexpr double kLeastGain = 0.02;

// A choice, with the code that it names.
struct Contender {
  tuning::Choice choice;
  Candidates::Schedule schedule;
};

// The target whose own code the GPU runs. Empty if it runs what all GPUs do.
std::string own_target(const Model& model) {
  for (const manifest::Kernel& kernel : model.manifest().kernels) {
    std::string target = best_gpu_target(kernel, model.gpu()->capability());
    if (!target.empty() && !kernel.targets.at(target).ptx.empty()) return target;
  }
  return "";
}

// The folder is an artifact with no steps, so it is built and replaced as any other is.
void write_tuning(const std::vector<Contender>& contenders, const Model& model,
                  const fs::path& folder) {
  Artifact artifact;
  artifact.manifest = {
      .target = "cuda", .precision = model.manifest().precision, .functions = {{"main"}}};
  std::vector<manifest::Kernel>& kernels = artifact.manifest.kernels;
  std::vector<tuning::Choice> choices;
  for (const auto& [choice, schedule] : contenders) {
    choices.push_back(choice);
    if (choice.cublaslt ||
        std::ranges::count(kernels, choice.stand_in, &manifest::Kernel::name) != 0)
      continue;
    kernels.push_back(schedule.kernel);
    artifact.files.push_back(schedule.source);
  }
  artifact.files.push_back({std::string(tuning::kChoicesFile), tuning::to_json(choices)});
  std::string architecture = own_target(model);
  if (architecture.empty()) architecture = architecture_name(model.gpu()->capability());
  write_artifact(artifact, {.architectures = {architecture}}, folder);
}

std::vector<Contender> read_tuning(const fs::path& folder) {
  const std::vector<tuning::Choice> choices = tuning::read_choices(folder);
  if (choices.empty()) return {};
  const std::vector<manifest::Kernel> kernels = manifest::read(folder).kernels;
  std::vector<Contender> contenders;
  for (const tuning::Choice& choice : choices) {
    Contender& contender = contenders.emplace_back(Contender{choice});
    if (choice.cublaslt) continue;
    const manifest::Kernel& kernel =
        *std::ranges::find(kernels, choice.stand_in, &manifest::Kernel::name);
    contender.schedule = {kernel,
                          {kernel.source, std::string(map_file(folder / kernel.source).text())}};
  }
  return contenders;
}

class Tuner {
 public:
  explicit Tuner(const TuneOptions& options) : options_(options), folder_(options.folder) {}

  Tuning run() {
    // Read outside any model, its sizes also outlast the first one that is loaded and freed below.
    if (manifest::read(folder_).target != "cuda") {
      throw InputError(
          "{} was compiled with --target cpu, and only CUDA kernels have schedules "
          "to choose among",
          folder_.string());
    }
    // With its earlier tuning, so that this is checked before it is carried over.
    std::shared_ptr<const Model> model = options_.device.load(folder_);
    const Gpu& gpu = *model->gpu();
    Tuning result{
        gpu.name(), gpu.driver().is_simulator(), {}, tuning::folder_for(folder_, gpu.name())};
    inputs_ = options_.inputs.load(model->manifest().inputs);
    sites_ = find_sites(*session_of(model));
    gather_contenders(*model);

    notice(fmt::format("building and trying {}", count_of(std::ssize(contenders_), "candidate")));
    const TemporaryFolder scratch;
    write_tuning(contenders_, *model, scratch.path() / "all");
    const DeviceChoice device = result.simulated ? DeviceChoice::kSimulator : DeviceChoice::kCuda;
    model.reset();  // two sets of weights may not fit
    model = Model::load(folder_, {.device = device, .tuning = scratch.path() / "all"});
    std::vector<std::vector<Trial>> trials = run_trials(*session_of(model), sites_, checks_);

    winners_ = read_tuning(result.folder);
    for (size_t index = 0; index < sites_.size(); ++index) {
      if (trials[index].empty()) continue;
      const Site& site = sites_[index];
      result.kernels.push_back(
          {model->manifest().kernels[site.kernel].name, site, std::move(trials[index])});
      judge(result.kernels.back());
    }
    write_tuning(winners_, *model, result.folder);
    return result;
  }

 private:
  std::unique_ptr<Session> session_of(const std::shared_ptr<const Model>& model) const {
    auto session = std::make_unique<Session>(model);
    for (const NamedTensor& input : inputs_) session->set_input(input.name, input.tensor);
    return session;
  }

  void gather_contenders(const Model& model) {
    const CandidateSource source(
        folder_, generate_options(recorded_options(folder_, model.manifest())), own_target(model));
    std::string why_not;
    const bool has_library = CublasLt::find(*model.gpu(), why_not) != nullptr;
    if (!has_library) notice("cuBLASLt is no candidate: " + why_not);
    for (const Site& site : sites_) {
      const manifest::Kernel& kernel = model.manifest().kernels[site.kernel];
      Candidates candidates = source.for_kernel(kernel, site.all_sizes, options_.candidates);
      checks_.push_back({candidates.result_types, candidates.tolerance});
      const tuning::Choice choice{kernel.name, model.checksums().of(kernel.ptx), site.sizes};
      for (Candidates::Schedule& schedule : candidates.schedules) {
        Contender& contender = contenders_.emplace_back(Contender{choice, std::move(schedule)});
        contender.choice.stand_in = contender.schedule.kernel.name;
      }
      if (has_library && candidates.plain_matmul) {
        contenders_.emplace_back(Contender{choice}).choice.cublaslt = candidates.plain_matmul;
      }
    }
  }

  // If cuBLASLt wins, the runner-up is recorded too, for a machine that lacks the library.
  void judge(TunedKernel& kernel) {
    if (!kernel.trials[0].rejection.empty()) return;
    std::erase_if(winners_, [&](const Contender& earlier) {
      return earlier.choice.kernel == kernel.name && earlier.choice.sizes == kernel.site.sizes;
    });
    std::vector<const Trial*> better;
    for (const Trial& trial : kernel.trials) {
      const bool is_faster = trial.cost < (1 - kLeastGain) * kernel.trials[0].cost;
      if (trial.rejection.empty() && is_faster) better.push_back(&trial);
    }
    std::stable_sort(better.begin(), better.end(),
                     [](const Trial* a, const Trial* b) { return a->cost < b->cost; });
    if (!better.empty()) kernel.winner = better[0] - kernel.trials.data();
    for (const Trial* trial : better) {
      if (!winners_.emplace_back(contenders_[*trial->choice]).choice.cublaslt) break;
    }
  }

  const TuneOptions& options_;
  fs::path folder_;
  std::vector<NamedTensor> inputs_;
  std::vector<Site> sites_;
  std::vector<ResultCheck> checks_;  // by site
  std::vector<Contender> contenders_;
  std::vector<Contender> winners_;
};

}  // namespace

Tuning tune_artifact(const TuneOptions& options) {
  return Tuner(options).run();
}

}  // namespace graphc::cli
