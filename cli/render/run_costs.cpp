#include "cli/render/run_costs.h"

#include <algorithm>
#include <utility>

#include "codegen/kernel/emitted.h"

namespace graphc::cli {
namespace {

using manifest::Storage;

// Follows the steps as the runtime does. Its calls nest no deeper than validate() allows.
class CostCounter {
 public:
  explicit CostCounter(const manifest::Manifest& manifest) : manifest_(manifest) {}

  RunCosts run() && {
    costs_.total = count(manifest_.functions.front().steps, manifest_.functions.front());
    if (std::ranges::count(manifest_.kernels, Device::kCuda, &manifest::Kernel::device) > 0) {
      costs_.total.waits += wait("the end of the run").waits;
    }
    return std::move(costs_);
  }

 private:
  Counts count(const manifest::Steps& steps, const manifest::Function& function) {
    Counts sum;
    for (const manifest::Step& step : steps) {
      const Counts own = std::visit(
          [&](const auto& action) { return this->count(action, function); }, step.action);
      sum = {sum.launches + own.launches, sum.waits + own.waits};
    }
    return sum;
  }

  Counts wait(std::string cause) {
    is_downloading_ = false;
    const bool in_loop = !open_loops_.empty();
    const auto same = std::ranges::find_if(costs_.waits, [&](const Wait& one) {
      return one.cause == cause && one.in_loop == in_loop;
    });
    if (same != costs_.waits.end()) {
      ++same->places;
    } else {
      costs_.waits.push_back({std::move(cause), 1, in_loop});
    }
    return {0, 1};
  }

  Counts on_host(const std::string& reader) {
    return is_downloading_ ? wait(reader + " runs on the host, and reads from the GPU") : Counts{};
  }

  Counts count(const manifest::Launch& launch, const manifest::Function& /*function*/) {
    const manifest::Kernel& kernel = manifest_.kernels[launch.kernel];
    for (const size_t loop : open_loops_) {
      std::vector<std::string>& names = costs_.loops[loop].kernels;
      if (std::ranges::count(names, kernel.name) == 0) names.push_back(kernel.name);
    }
    return {1, kernel.device == Device::kHost ? on_host(kernel.name).waits : 0};
  }

  Counts count(const manifest::PluginCall& call, const manifest::Function& /*function*/) {
    return call.device == Device::kHost ? on_host(call.op) : Counts{};
  }

  Counts count(const manifest::Copy& copy, const manifest::Function& function) {
    is_downloading_ |= function.buffers[copy.from].device == Device::kCuda &&
                       function.buffers[copy.to].device == Device::kHost;
    return {};
  }

  Counts count(const manifest::ReadSize& read, const manifest::Function& function) {
    const manifest::Buffer& buffer = function.buffers[read.buffer];
    const bool is_given = buffer.storage == Storage::kInput || buffer.storage == Storage::kWeight;
    if (buffer.device == Device::kHost && (is_given || !is_downloading_)) return {};
    return wait(read.about.empty() ? read.symbol.name() : read.about);
  }

  static Counts count(const manifest::Bind& /*bind*/, const manifest::Function& /*function*/) {
    return {};
  }

  static Counts count(const manifest::Require& /*check*/, const manifest::Function& /*function*/) {
    return {};
  }

  Counts count(const manifest::Call& call, const manifest::Function& /*function*/) {
    const manifest::Function& callee = manifest_.functions[call.function];
    return count(callee.steps, callee);
  }

  Counts count(const manifest::If& branch, const manifest::Function& function) {
    const bool before = is_downloading_;
    const Counts one = count(branch.then_steps, function);
    const bool after = std::exchange(is_downloading_, before);
    const Counts other = count(branch.else_steps, function);
    is_downloading_ |= after;
    return {max(one.launches, other.launches), max(one.waits, other.waits)};
  }

  Counts count(const manifest::While& loop, const manifest::Function& function) {
    add_loop(std::nullopt, loop.body, function);
    return {};
  }

  Counts count(const manifest::For& loop, const manifest::Function& function) {
    // The few phases of one routine are no loop of the model's.
    if (loop.counter.name().starts_with(kernel::phase_symbol().name())) {
      return {count(loop.body, function).launches * loop.count.range().max, 0};
    }
    const Counts each = add_loop(loop.count, loop.body, function);
    return {loop.count * each.launches, loop.count * each.waits};
  }

  Counts add_loop(std::optional<Size> turns, const manifest::Steps& body,
                  const manifest::Function& function) {
    const size_t loop = open_loops_.emplace_back(costs_.loops.size());
    costs_.loops.push_back({turns});
    const Counts each = count(body, function);
    open_loops_.pop_back();
    return costs_.loops[loop].each_turn = each;
  }

  const manifest::Manifest& manifest_;
  RunCosts costs_;
  std::vector<size_t> open_loops_;
  bool is_downloading_ = false;
};

}  // namespace

RunCosts costs_of(const manifest::Manifest& manifest) {
  return CostCounter(manifest).run();
}

}  // namespace graphc::cli
