#include "runtime/session/plan.h"

#include <algorithm>

#include "runtime/session/binding.h"

namespace graphc {
namespace {

constexpr size_t kMaxRecordings = kMostPlacings + 2;

bool reads_sizes(const FlatProgram& program) {
  return std::any_of(program.instructions.begin(), program.instructions.end(),
                     [](const auto& at) { return std::holds_alternative<manifest::ReadSize>(at); });
}

// Sizes that the model refuses may be negative or huge, so they must not reach the allocator.
void enforce_leading_checks(const FlatProgram& program, const SizeBindings& bindings) {
  for (const Instruction& at : program.instructions) {
    if (std::holds_alternative<manifest::ReadSize>(at) || std::holds_alternative<JumpUnless>(at) ||
        std::holds_alternative<BeginFor>(at)) {
      return;
    }
    if (const auto* require = std::get_if<manifest::Require>(&at)) enforce(*require, bindings);
  }
}

// The host's operations are in no graph, so they can follow the caller's memory around.
bool serves(const Recording& recording, const Routes& routes) {
  return std::ranges::equal(recording.routes, routes, [](const Route& a, const Route& b) {
    return a.kind == b.kind && (a.device == Device::kHost || a.address == b.address);
  });
}

void follow(Recording& recording, const Routes& routes) {
  if (recording.routes == routes) return;
  const auto move = [&](MemoryRegion& region) {
    if (region.port < 0) return;
    region.address += routes[region.port].address - recording.routes[region.port].address;
  };
  for (RunStage& stage : recording.stages) {
    for (Operation& operation : stage.host) std::ranges::for_each(operation.regions, move);
  }
  for (Interpreter::Output& output : recording.outputs) move(output.region);
  recording.routes = routes;
}

}  // namespace

Plan::Plan(const Model& model, Shapes input_shapes)
    : model_(model),
      input_shapes_(std::move(input_shapes)),
      can_record_(!reads_sizes(model.program())) {
  std::vector<GivenShape> given;
  given.reserve(input_shapes_.size());
  for (const std::vector<int64_t>& shape : input_shapes_) {
    given.push_back({&model.manifest().inputs[given.size()], shape});
  }
  bindings_ = bind_symbols(given);
  enforce_leading_checks(model.program(), bindings_);
  memory_ = plan_memory(model.program(), bindings_);
}

Recording* Plan::recording_for(const Routes& routes, Workspace& workspace) {
  if (!can_record_) return nullptr;
  const auto found = std::ranges::find_if(
      recordings_, [&](const Recording& recording) { return serves(recording, routes); });
  if (found != recordings_.end()) {
    recordings_.splice(recordings_.begin(), recordings_, found);
    follow(*found, routes);
    return &*found;
  }

  Recording recording{routes};
  Interpreter interpreter(model_, workspace, memory_, routes, bindings_);
  size_t operations = 0;
  while (std::optional<RunStage> stage = interpreter.next_stage()) {
    operations += stage->host.size() + stage->device.size();
    can_record_ = operations < kMaxStageOperations;
    if (!can_record_) return nullptr;
    recording.stages.push_back(std::move(*stage));
  }
  recording.outputs = interpreter.outputs();
  if (recordings_.size() == kMaxRecordings) recordings_.pop_back();
  return &recordings_.emplace_front(std::move(recording));
}

}  // namespace graphc
