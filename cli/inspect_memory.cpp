// The figures of `inspect --memory`, from the plan that the runtime would make.
#include <algorithm>

#include "cli/inspection.h"
#include "cli/table.h"
#include "core/error.h"
#include "core/memory_plan.h"

namespace graphc::cli {
namespace {

std::string describe(const SizeBindings& sizes) {
  std::vector<std::string> settings;
  for (const auto& [symbol, value] : sizes) {
    settings.push_back(fmt::format("{}={}", symbol.name(), value));
  }
  std::sort(settings.begin(), settings.end());
  return summarize(settings, Table::kNoLimit);
}

std::optional<MemoryUse> measure(const manifest::Manifest& manifest, const FlatProgram& program,
                                 const SizeBindings& sizes) {
  const MemoryPlan plan = plan_memory(program, sizes);
  if (!plan.complete) return std::nullopt;
  const Device device = manifest.target == "cpu" ? Device::kHost : Device::kCuda;
  const ArenaSize& arena = plan.of(device);
  MemoryUse use{.sizes = describe(sizes),
                .arena_bytes = arena.arena_bytes,
                .peak_live_bytes = arena.peak_live_bytes,
                .host_arena_bytes = device == Device::kCuda ? plan.host.arena_bytes : 0};
  if (arena.peak_time < std::ssize(program.instructions)) {
    const auto* launch = std::get_if<manifest::Launch>(&program.instructions[arena.peak_time]);
    if (launch != nullptr) use.peak_kernel = manifest.kernels[launch->kernel].name;
  }
  for (size_t index = 0; index < program.slots.size(); ++index) {
    const Slot& slot = program.slots[index];
    const bool alive = slot.first <= arena.peak_time && arena.peak_time <= slot.last;
    if (alive && slot.device == device && plan.bytes[index] > 0) {
      use.at_peak.push_back({slot.name, plan.bytes[index]});
    }
  }
  std::stable_sort(use.at_peak.begin(), use.at_peak.end(),
                   [](const LiveBuffer& a, const LiveBuffer& b) { return a.bytes > b.bytes; });
  return use;
}

}  // namespace

void measure_memory(Inspection& inspection, SizeBindings sizes) {
  const FlatProgram program = flatten(inspection.manifest);
  inspection.memory = measure(inspection.manifest, program, sizes);
  if (inspection.memory) return;
  for (const manifest::TensorSpec& input : inspection.manifest.inputs) {
    for (const Size size : input.shape) {
      for (const Size symbol : size.symbols()) {
        if (symbol.range().max != kUnbounded) sizes.try_emplace(symbol, symbol.range().max);
      }
    }
  }
  try {
    inspection.largest_memory = measure(inspection.manifest, program, sizes);
  } catch (const InputError&) {
    inspection.largest_memory.reset();  // The bounds are so wide that the sizes overflow.
  }
}

}  // namespace graphc::cli
