// The figures of `inspect --memory`, from the plan that the runtime would make.
#include <algorithm>

#include "cli/render/inspection.h"
#include "cli/render/table.h"
#include "core/artifact/memory_plan.h"
#include "core/support/error.h"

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

Device device_of(const manifest::Manifest& manifest) {
  return manifest.target == "cpu" ? Device::kHost : Device::kCuda;
}

MemoryUse use_of(const manifest::Manifest& manifest, const FlatProgram& program,
                 const MemoryPlan& plan, const SizeBindings& sizes) {
  const Device device = device_of(manifest);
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

std::optional<MemoryUse> measure(const manifest::Manifest& manifest, const FlatProgram& program,
                                 const SizeBindings& sizes) {
  const MemoryPlan plan = plan_memory(program, sizes);
  return plan.complete ? std::optional(use_of(manifest, program, plan, sizes)) : std::nullopt;
}

// One item of a batch, and a modest length on every other axis.
void bind_example_sizes(const manifest::Manifest& manifest, SizeBindings& sizes) {
  constexpr int64_t kExampleLength = 64;
  for (const manifest::TensorSpec& input : given_tensors(manifest)) {
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      for (const Size symbol : input.shape[axis].symbols()) {
        const Range range = symbol.range();
        sizes.try_emplace(symbol, std::clamp(axis == 0 ? 1 : kExampleLength, range.min, range.max));
      }
    }
  }
}

}  // namespace

MemoryTimeline trace_memory(const manifest::Manifest& manifest, SizeBindings sizes) {
  const size_t given = sizes.size();
  bind_example_sizes(manifest, sizes);
  const FlatProgram program = flatten(manifest);
  const MemoryPlan plan = plan_memory(program, sizes);
  MemoryTimeline timeline{.use = use_of(manifest, program, plan, sizes),
                          .sizes_are_examples = sizes.size() > given,
                          .complete = plan.complete};
  std::vector<int64_t> changes(program.instructions.size() + 2);
  for (size_t index = 0; index < program.slots.size(); ++index) {
    const Slot& slot = program.slots[index];
    if (slot.device != device_of(manifest) || plan.bytes[index] <= 0) continue;
    changes[slot.first] += align_up(plan.bytes[index]);
    changes[slot.last + 1] -= align_up(plan.bytes[index]);
  }
  int64_t live_bytes = 0;
  for (size_t time = 0; time < program.instructions.size(); ++time) {
    live_bytes += changes[time];
    const Instruction& instruction = program.instructions[time];
    if (const auto* launch = std::get_if<manifest::Launch>(&instruction)) {
      timeline.moments.push_back({live_bytes, launch->kernel});
    } else if (std::holds_alternative<manifest::Copy>(instruction) ||
               std::holds_alternative<manifest::PluginCall>(instruction)) {
      timeline.moments.push_back({live_bytes});
    }
  }
  return timeline;
}

void measure_memory(Inspection& inspection, SizeBindings sizes) {
  const FlatProgram program = flatten(inspection.manifest);
  inspection.memory = measure(inspection.manifest, program, sizes);
  if (inspection.memory) return;
  for (const manifest::TensorSpec& input : given_tensors(inspection.manifest)) {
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
