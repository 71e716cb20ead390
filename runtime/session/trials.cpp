#include "runtime/session/trials.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/support/error.h"
#include "core/tensor/compare.h"
#include "runtime/execute/executor.h"
#include "runtime/execute/launch_sizes.h"

namespace graphc {
namespace {

constexpr int kRepeats = 15;

int own_kernel(const Model& model, const Operation& launch) {
  return std::get<manifest::Launch>(model.program().instructions[launch.instruction]).kernel;
}

std::pair<int, tuning::Sizes> key_of(const Model& model, const Operation& launch) {
  const int kernel = own_kernel(model, launch);
  tuning::Sizes sizes;
  for (const Size symbol : symbols_of(model.manifest().kernels[kernel])) {
    sizes[symbol.name()] = symbol.evaluate(*launch.bindings);
  }
  return {kernel, sizes};
}

Operation launch_of(const Model& model, int kernel, Operation launch) {
  launch.kernel = kernel;
  size_launch(model.manifest().kernels[kernel], *launch.bindings, launch);
  return launch;
}

// A result of zeros or NaN would let a wrong kernel pass.
bool can_tell_kernels_apart(const Tensor& result) {
  for (int64_t position = 0; position < result.element_count(); ++position) {
    const double value = result.at(position).as_double();
    if (value != 0 && std::isfinite(value)) return true;
  }
  return false;
}

class Audition {
 public:
  Audition(const Model& model, Executor& executor, const Memory& sweep, const Operation& own,
           ResultCheck check)
      : model_(model),
        executor_(executor),
        sweep_(sweep),
        own_(own),
        check_(check),
        poison_(blank_result()) {
    std::memset(poison_.mutable_data(), 0xff, poison_.byte_size());  // NaN in every float type
  }

  std::vector<Trial> run(const std::vector<int>& stand_ins) {
    std::vector<Trial> trials = {{.schedule = schedule_of(own_)}};
    expected_ = result_of(own_, trials[0]);
    time(own_, trials[0]);
    if (!can_tell_kernels_apart(expected_)) {
      trials[0].rejection = "these inputs give it only zeros or NaN, so nothing can be checked";
      return trials;
    }
    for (const int kernel : stand_ins) trials.push_back(try_out(kernel));
    executor_.copy(TensorView::of(expected_).region(), own_.regions.back());
    return trials;
  }

 private:
  Tensor blank_result() const {
    return Tensor::zeros(check_.dtype, {own_.regions.back().bytes / byte_width(check_.dtype)});
  }

  std::string schedule_of(const Operation& launch) const {
    return model_.manifest().kernels[launch.kernel].variants[launch.variant].schedule;
  }

  Tensor result_of(const Operation& launch, Trial& trial) {
    executor_.copy(TensorView::of(poison_).region(), launch.regions.back());
    const LaunchProfile profile = executor_.measure(launch);
    if (profile.simulated) trial.cost = static_cast<double>(profile.simulated->warp_instructions);
    Tensor result = blank_result();
    executor_.copy(launch.regions.back(), TensorView::of(result).region());
    return result;
  }

  void time(const Operation& launch, Trial& trial) {
    if (model_.gpu()->driver().is_simulator()) return;
    trial.cost = *executor_.measure(launch, kRepeats, sweep_).milliseconds;
  }

  Trial try_out(int kernel) {
    Trial trial{model_.stand_ins().choice_of(kernel)};
    const Operation launch = launch_of(model_, kernel, own_);
    trial.schedule = schedule_of(launch);
    try {
      const Tensor result = result_of(launch, trial);
      const Comparison comparison = compare_tensors(result, expected_, check_.tolerance);
      if (comparison.matches) {
        time(launch, trial);
      } else {
        trial.rejection = "its result is wrong: " + comparison.summary;
      }
    } catch (const EnvironmentError& error) {
      executor_.recover();
      trial.rejection = error.what();
    } catch (Error& error) {
      error.add_context(fmt::format("the schedule `{}`", trial.schedule));
      throw;
    }
    return trial;
  }

  const Model& model_;
  Executor& executor_;
  const Memory& sweep_;
  const Operation& own_;
  ResultCheck check_;
  Tensor poison_;
  Tensor expected_;
};

}  // namespace

std::vector<Site> find_sites(Session& session) {
  const Model& model = session.model();
  std::vector<Site> sites;
  std::map<std::pair<int, tuning::Sizes>, size_t> positions;
  session.step_through([&](const Operation& launch, Executor& executor) {
    executor.measure(launch);
    if (model.manifest().kernels[launch.kernel].device != Device::kCuda) return;
    const auto [entry, is_new] = positions.try_emplace(key_of(model, launch), sites.size());
    if (is_new) {
      Site& site = sites.emplace_back(Site{entry->first.first, entry->first.second});
      for (const auto& [symbol, value] : *launch.bindings) site.all_sizes[symbol.name()] = value;
    }
    ++sites[entry->second].launches;
  });
  return sites;
}

std::vector<std::vector<Trial>> run_trials(Session& session, const std::vector<Site>& sites,
                                           const std::vector<ResultCheck>& checks) {
  const Model& model = session.model();
  const Gpu& gpu = *model.gpu();
  std::map<std::pair<int, tuning::Sizes>, size_t> waiting;
  for (const Site& site : sites) waiting[{site.kernel, site.sizes}] = &site - sites.data();
  // In a real run, a layer's weights are not in the cache from the launch before.
  Memory sweep;
  if (!gpu.driver().is_simulator()) {
    const int64_t cache = gpu.attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
    gpu.in_context([&] { sweep = Memory(&gpu, Device::kCuda, 2 * cache); });
  }

  std::vector<std::vector<Trial>> trials(sites.size());
  session.step_through([&](const Operation& launch, Executor& executor) {
    const Operation own = launch_of(model, own_kernel(model, launch), launch);
    const auto site = waiting.extract(key_of(model, own));
    const std::vector<int> stand_ins = model.stand_ins().all_for(own.kernel, *own.bindings);
    if (site && !stand_ins.empty()) {
      trials[site.mapped()] =
          Audition(model, executor, sweep, own, checks[site.mapped()]).run(stand_ins);
    } else {
      executor.measure(own);
    }
  });
  return trials;
}

}  // namespace graphc
