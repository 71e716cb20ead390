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
  Audition(const Model& model, Executor& executor, const Memory& sweep, Operation own,
           const ResultCheck& check)
      : model_(model), executor_(executor), sweep_(sweep), own_(std::move(own)), check_(check) {
    // A kernel may store only a part of a buffer, whose rest the run needs. So trials get others.
    for (MemoryRegion& region : std::span(own_.regions).last(check.dtypes.size())) {
      const Gpu* gpu = model.gpu();
      gpu->in_context([&] { spares_.emplace_back(gpu, Device::kCuda, region.bytes + 1); });
      places_.push_back(region = {spares_.back().address(), region.bytes, Device::kCuda, true});
    }
  }

  std::vector<Trial> run(const std::vector<int>& stand_ins) {
    std::vector<Trial> trials = {{.schedule = schedule_of(own_)}};
    expected_ = results_of(own_, trials[0]);
    time(own_, trials[0]);
    if (std::ranges::any_of(expected_, can_tell_kernels_apart)) {
      for (const int kernel : stand_ins) trials.push_back(try_out(kernel));
    } else {
      trials[0].rejection = "these inputs give it only zeros or NaN, so nothing can be checked";
    }
    return trials;
  }

 private:
  using Tensors = std::vector<Tensor>;

  Tensors blank_results() const {
    Tensors results;
    for (const DType dtype : check_.dtypes) {
      results.push_back(Tensor::zeros(dtype, {places_[results.size()].bytes / byte_width(dtype)}));
    }
    return results;
  }

  Tensors read_results() {
    Tensors results = blank_results();
    for (size_t which = 0; which < results.size(); ++which) {
      executor_.copy(places_[which], TensorView::of(results[which]).region());
    }
    return results;
  }

  void write_results(const Tensors& results) {
    for (size_t which = 0; which < results.size(); ++which) {
      executor_.copy(TensorView::of(results[which]).region(), places_[which]);
    }
  }

  std::string schedule_of(const Operation& launch) const {
    return model_.manifest().kernels[launch.kernel].variants[launch.variant].schedule;
  }

  Tensors results_of(const Operation& launch, Trial& trial) {
    Tensors poison = blank_results();
    // NaN in every float type.
    for (Tensor& each : poison) std::memset(each.mutable_data(), 0xff, each.byte_size());
    write_results(poison);
    const LaunchProfile profile = executor_.measure(launch);
    if (profile.simulated) trial.cost = static_cast<double>(profile.simulated->warp_instructions);
    return read_results();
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
      const Tensors results = results_of(launch, trial);
      for (size_t which = 0; which < results.size(); ++which) {
        const Comparison found =
            compare_tensors(results[which], expected_[which], check_.tolerance);
        if (!found.matches) trial.rejection = "its result is wrong: " + found.summary;
      }
      if (trial.rejection.empty()) time(launch, trial);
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
  Operation own_;
  const ResultCheck& check_;
  std::vector<Memory> spares_;
  std::vector<MemoryRegion> places_;  // of the results
  Tensors expected_;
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
    }
    executor.measure(own);
  });
  return trials;
}

}  // namespace graphc
