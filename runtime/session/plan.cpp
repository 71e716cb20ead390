#include "runtime/session/plan.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "runtime/execute/launch_sizes.h"
#include "runtime/session/binding.h"

namespace graphc {
namespace {

constexpr size_t kMaxRecordings = kMostPlacings + 2;

template <typename Step>
bool has_any(const FlatProgram& program) {
  return std::any_of(program.instructions.begin(), program.instructions.end(),
                     [](const auto& at) { return std::holds_alternative<Step>(at); });
}

// Sizes that the model refuses may be negative or huge, so they must not reach the allocator.
std::vector<const manifest::Require*> leading_checks(const FlatProgram& program) {
  std::vector<const manifest::Require*> checks;
  for (const Instruction& at : program.instructions) {
    if (std::holds_alternative<manifest::ReadSize>(at) || std::holds_alternative<JumpUnless>(at) ||
        std::holds_alternative<BeginFor>(at) || std::holds_alternative<manifest::Bind>(at)) {
      break;
    }
    if (const auto* require = std::get_if<manifest::Require>(&at)) checks.push_back(require);
  }
  return checks;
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

std::vector<std::vector<Operation*>> resized_operations(std::vector<RunStage>& stages) {
  std::vector<std::vector<Operation*>> lists;
  std::map<int, size_t> by_kernel;
  for (RunStage& stage : stages) {
    for (Operation& operation : stage.host) {
      if (!operation.is_resized) continue;
      const size_t list = operation.kind == Operation::Kind::kLaunch
                              ? by_kernel.try_emplace(operation.kernel, lists.size()).first->second
                              : lists.size();
      if (list == lists.size()) lists.emplace_back();
      lists[list].push_back(&operation);
    }
  }
  return lists;
}

}  // namespace

Plan::Plan(const Model& model, Key key, SizeBindings bindings, std::optional<Reach> reach)
    : model_(model),
      key_(std::move(key)),
      bindings_(std::move(bindings)),
      reach_(std::move(reach)),
      // A leeway cannot follow the growing sizes through the symbols that are bound to them.
      can_record_(!has_any<manifest::ReadSize>(model.program()) &&
                  !(reach_ && has_any<manifest::Bind>(model.program()))) {
  std::unordered_set<Size> conditions;
  for (const manifest::Require* check : leading_checks(model.program())) {
    enforce(*check, bindings_);
    if (reach_ && reach_->moves(check->condition) && conditions.insert(check->condition).second) {
      moving_checks_.push_back(check);
    }
  }
  memory_ = plan_memory(model.program(), bindings_, reach_ ? &reach_->furthest : nullptr);
  if (!reach_) return;
  room_ = memory_;
  find_what_moves();
  move_to(bindings_);
}

void Plan::find_what_moves() {
  const FlatProgram& program = model_.program();
  std::unordered_map<Size, size_t> positions;
  std::vector<bool> ports(program.ports.size());
  for (int index = 0; index < std::ssize(program.slots); ++index) {
    const Slot& slot = program.slots[index];
    if (room_.bytes[index] < 0 || !reach_->moves(slot.bytes)) continue;
    const auto [entry, is_new] = positions.try_emplace(slot.bytes, moving_slots_.size());
    if (is_new) moving_slots_.push_back({slot.bytes});
    moving_slots_[entry->second].slots.push_back(index);
    if (slot.port >= 0) ports[slot.port] = true;
  }
  router_ = Router(std::move(ports));
}

bool Plan::move_to(const SizeBindings& bindings) {
  for (const manifest::Require* check : moving_checks_) enforce(*check, bindings);
  for (const MovingSlots& each : moving_slots_) {
    const int64_t bytes = std::max<int64_t>(each.bytes.evaluate(bindings), 0);
    if (bytes > room_.bytes[each.slots[0]]) return false;
    for (const int slot : each.slots) memory_.bytes[slot] = bytes;
  }
  if (reach_) {
    for (const Size symbol : reach_->moving) bindings_[symbol] = bindings.at(symbol);
  }
  return true;
}

Interpreter Plan::interpreter(const Routes& routes, Workspace& workspace, bool is_exact) const {
  if (is_exact || !reach_) return {model_, workspace, memory_, routes, bindings_};
  return {model_, workspace, room_, routes, bindings_, &*reach_};
}

void Plan::resize(Recording& recording) const {
  if (!reach_) return;
  for (const std::vector<Operation*>& alike : recording.resized) {
    Operation& first = *alike.front();
    if (first.kind == Operation::Kind::kCopy) {
      const auto& copy = std::get<manifest::Copy>(model_.program().instructions[first.instruction]);
      first.regions[0].bytes = first.regions[1].bytes = copy.bytes.evaluate(bindings_);
      continue;
    }
    size_launch(model_.manifest().kernels[first.kernel], bindings_, first);
    for (Operation* other : alike) other->sizes = first.sizes;
  }
  for (size_t index = 0; index < recording.outputs.size(); ++index) {
    const manifest::TensorSpec& spec = model_.manifest().outputs[index];
    Interpreter::Output& output = recording.outputs[index];
    for (size_t axis = 0; axis < spec.shape.size(); ++axis) {
      output.shape[axis] = spec.shape[axis].evaluate(bindings_);
    }
    output.region.bytes = byte_count(spec.dtype, output.shape);
  }
}

Recording* Plan::recording_for(const Routes& routes, Workspace& workspace, bool is_swapped) {
  if (!can_record_) return nullptr;
  const auto found = std::ranges::find_if(recordings_, [&](const Recording& recording) {
    return recording.is_swapped == is_swapped && serves(recording, routes) &&
           recording.leeway.allows(bindings_);
  });
  if (found != recordings_.end()) {
    recordings_.splice(recordings_.begin(), recordings_, found);
    follow(*found, routes);
    resize(*found);
    return &*found;
  }

  Recording recording{routes, is_swapped};
  Interpreter recorder = interpreter(routes, workspace);
  size_t operations = 0;
  while (std::optional<RunStage> stage = recorder.next_stage()) {
    operations += stage->host.size() + stage->device.size();
    can_record_ = operations < kMaxStageOperations;
    if (!can_record_) return nullptr;
    recording.stages.push_back(std::move(*stage));
  }
  recording.outputs = recorder.outputs();
  recording.leeway = recorder.leeway();
  recording.resized = resized_operations(recording.stages);
  if (recordings_.size() == kMaxRecordings) recordings_.pop_back();
  ++recordings_made_;
  return &recordings_.emplace_front(std::move(recording));
}

bool Plan::is_restless() const {
  return reach_ && recordings_made_ > kMaxRecordings;
}

void Plan::forget_recordings() {
  recordings_.clear();
  recordings_made_ = 0;
}

}  // namespace graphc
