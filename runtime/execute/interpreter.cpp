#include "runtime/execute/interpreter.h"

#include <algorithm>
#include <utility>

#include "core/size/binding.h"
#include "core/support/error.h"
#include "runtime/execute/launch_sizes.h"
#include "runtime/session/binding.h"

namespace graphc {
namespace {

using Kind = Operation::Kind;

}  // namespace

Interpreter::Interpreter(const Model& model, Workspace& workspace, const MemoryPlan& plan,
                         const Routes& routes, SizeBindings bindings, const Reach* reach)
    : model_(model),
      workspace_(workspace),
      routes_(routes),
      placer_(model, workspace, plan, routes),
      bindings_(std::move(bindings)),
      leeway_(reach),
      simulated_(model.device_name() == "sim") {}

std::optional<RunStage> Interpreter::next_stage() {
  const std::vector<Instruction>& instructions = model_.program().instructions;
  while (ready_.empty()) {
    if (pending_read_ != nullptr) finish_read();
    if (next_ == std::ssize(instructions)) {
      end_stage(true);
      if (ready_.empty()) return std::nullopt;
      ready_.back().is_last = true;
      break;
    }
    placer_.advance_to(next_);
    std::visit([this](const auto& instruction) { this->step(instruction); }, instructions[next_++]);
    if (open_.host.size() + open_.device.size() >= kMaxStageOperations) end_stage(true);
  }
  RunStage stage = std::move(ready_.front());
  ready_.erase(ready_.begin());
  return stage;
}

std::vector<Interpreter::Output> Interpreter::outputs() {
  std::vector<Output> outputs;
  for (size_t index = 0; index < model_.manifest().outputs.size(); ++index) {
    const manifest::TensorSpec& spec = model_.manifest().outputs[index];
    const size_t port = model_.program().input_count + index;
    const int slot = model_.program().ports[port].slot_on(routes_[port].device);
    outputs.push_back(result(slot, spec.dtype, spec.shape));
  }
  return outputs;
}

Interpreter::Output Interpreter::result(int slot, DType dtype, const Shape& shape) {
  std::vector<int64_t> sizes = evaluate(shape, bindings_);
  const int64_t bytes = byte_count(dtype, sizes);
  return {part(slot, false, 0, bytes), std::move(sizes)};
}

void Interpreter::step(const manifest::Launch& launch) {
  Operation operation{Kind::kLaunch, next_ - 1,
                      model_.stand_ins().choose(launch.kernel, bindings_)};
  const manifest::Kernel& kernel = model_.manifest().kernels[operation.kernel];
  size_launch(kernel, bindings_, operation);
  if (leeway_.has_reach()) {
    // A tuned kernel stands in only at the sizes that it was tuned for.
    if (operation.kernel != launch.kernel) {
      for (const Size symbol : symbols_of(model_.manifest().kernels[launch.kernel])) {
        leeway_.value_of(symbol, bindings_);
      }
    }
    loosen_launch(kernel, model_.manifest().growing, bindings_, leeway_, operation);
  }
  // Even a launch that is skipped gives its late results their size.
  for (size_t position = 0; position < launch.buffers.size(); ++position) {
    operation.regions.push_back(use(launch.buffers[position], kernel.parameters[position].written));
  }
  if (operation.blocks <= 0) return;
  if (keeps_bindings_) operation.bindings = std::make_shared<SizeBindings>(bindings_);
  add(std::move(operation), kernel.device);
}

void Interpreter::step(const manifest::Copy& copy) {
  const int port = model_.program().slots[copy.to].port;
  const bool is_ports_own = port >= 0 && model_.program().ports[port].copy == next_ - 1;
  if (is_ports_own && routes_[port].device == Device::kCuda) return;
  if (leeway_.follows(copy.bytes) && add_growing_copy(copy)) return;
  const int64_t bytes = leeway_.value_of(copy.bytes, bindings_);
  const MemoryRegion from = part(copy.from, false, 0, bytes);
  add_copy(from, part(copy.to, true, leeway_.value_of(copy.to_offset, bindings_), bytes));
}

// A graph copies as much as the furthest step needs, and the host as much as each step does. That
// takes a copy of a whole buffer, and one that does not bring unwritten bytes to the host.
bool Interpreter::add_growing_copy(const manifest::Copy& copy) {
  const Slot& source = model_.program().slots[copy.from];
  const Slot& target = model_.program().slots[copy.to];
  const int64_t bytes = copy.bytes.evaluate(bindings_);
  const bool on_host = target.device == Device::kHost;
  if (bytes <= 0 || copy.to_offset != 0 || target.bytes != copy.bytes ||
      (on_host && source.device != Device::kHost)) {
    return false;
  }
  MemoryRegion from = use(copy.from, false);
  MemoryRegion to = use(copy.to, true);
  const int64_t most = std::min({leeway_.ceiling(copy.bytes, bindings_), from.bytes, to.bytes});
  if (most < bytes) return false;
  leeway_.assume(copy.bytes, {1, most}, bindings_);
  // The host's copy counts with all its room in the order of the work, and is cut to size then.
  from.bytes = to.bytes = most;
  add_copy(from, to, on_host);
  if (on_host && from.address != to.address) {
    for (MemoryRegion& region : open_.host.back().regions) region.bytes = bytes;
  }
  return true;
}

void Interpreter::step(const manifest::ReadSize& read) {
  const int width = byte_width(read.dtype);
  MemoryRegion value = part(read.buffer, false, (read.position * width).evaluate(bindings_), width);
  if (value.device == Device::kCuda) {
    const MemoryRegion mailbox{workspace_.mailbox(), width, Device::kHost, true};
    add_copy(value, mailbox);
    value = mailbox;
  }
  end_stage(must_wait_for_device(value));
  pending_read_ = &read;
  pending_value_ = value.address;
}

void Interpreter::finish_read() {
  bind_read(*std::exchange(pending_read_, nullptr), to_pointer(pending_value_), bindings_);
}

void Interpreter::step(const manifest::Bind& bind) {
  const std::vector<int64_t> values = evaluate(bind.sizes, bindings_);
  for (size_t which = 0; which < values.size(); ++which) {
    bind_symbol(bind.symbols[which], values[which], bind.symbols[which].name(), bindings_);
  }
}

void Interpreter::step(const manifest::Require& require) {
  if (!leeway_.holds(require.condition, bindings_)) enforce(require, bindings_);
}

void Interpreter::step(const manifest::PluginCall& call) {
  Operation operation{Kind::kPlugin, next_ - 1};
  for (const auto* tensors : {&call.inputs, &call.outputs}) {
    for (const manifest::PluginTensor& tensor : *tensors) {
      operation.regions.push_back(use(tensor.buffer, tensors == &call.outputs));
      for (const Size size : tensor.shape) {
        operation.sizes.push_back(leeway_.value_of(size, bindings_));
      }
    }
  }
  add(std::move(operation), call.device);
}

void Interpreter::step(const JumpUnless& jump) {
  if (!leeway_.holds(jump.condition, bindings_)) next_ = jump.target;
}

void Interpreter::step(const BeginFor& loop) {
  const int64_t count = leeway_.value_of(loop.count, bindings_);
  if (count <= 0) {
    next_ = loop.exit;
    return;
  }
  loops_.push_back({loop.counter, 0, count});
  bindings_[loop.counter] = 0;
}

void Interpreter::step(const EndFor& end) {
  if (++loops_.back().value < loops_.back().count) {
    next_ = end.body;
  } else {
    loops_.pop_back();
  }
  // A loop in a called function may count with the same symbol as one around the call.
  for (const Loop& loop : loops_) bindings_[loop.counter] = loop.value;
}

MemoryRegion Interpreter::use(int slot, bool written) {
  Placer::Use use = placer_.use(slot, written, bindings_);
  const Slot& used = model_.program().slots[slot];
  use.region.is_state =
      used.storage == manifest::Storage::kState || used.storage == manifest::Storage::kNextState;
  if (used.late && written && leeway_.has_reach()) leeway_.value_of(used.bytes, bindings_);
  const MemoryRegion& region = use.region;
  const bool is_fresh = use.is_new || use.moved_from.bytes > 0;
  if (simulated_ && is_fresh && region.device == Device::kCuda && region.bytes > 0) {
    const MemoryRegion marked{region.address, region.bytes, Device::kCuda, true};
    add({.kind = Kind::kMarkUninitialized, .regions = {marked}}, Device::kCuda);
  }
  add_copy(use.moved_from, {region.address, use.moved_from.bytes, region.device, true});
  return region;
}

MemoryRegion Interpreter::part(int slot, bool written, int64_t offset, int64_t bytes) {
  const MemoryRegion whole = use(slot, written);
  if (bytes == 0) return {whole.address, 0, whole.device, written, whole.port};
  if (offset < 0 || bytes < 0 || offset > whole.bytes || bytes > whole.bytes - offset) {
    throw InputError("with these inputs, {} bytes at offset {} lie outside '{}', which has {}",
                     bytes, offset, model_.program().slots[slot].name, whole.bytes);
  }
  return {whole.address + offset, bytes, whole.device, written, whole.port, whole.is_state};
}

void Interpreter::add_copy(const MemoryRegion& from, const MemoryRegion& to, bool is_resized) {
  if (from.bytes == 0 || (from.device == to.device && from.address == to.address)) return;
  const bool on_host = from.device == Device::kHost && to.device == Device::kHost;
  add({.kind = Kind::kCopy,
       .instruction = is_resized ? next_ - 1 : 0,
       .is_resized = is_resized,
       .regions = {from, to}},
      on_host ? Device::kHost : Device::kCuda);
}

void Interpreter::add(Operation operation, Device device) {
  operation.changes_state = std::ranges::any_of(operation.regions, [&](const MemoryRegion& region) {
    return region.written && region.is_state;
  });
  if (device == Device::kCuda) {
    for (const MemoryRegion& region : operation.regions) {
      if (region.device == Device::kHost) in_flight_.push_back(region);
    }
    open_.device.push_back(std::move(operation));
    return;
  }
  // Host work that is independent of the waiting device work goes ahead of it.
  if (std::any_of(operation.regions.begin(), operation.regions.end(),
                  [this](const MemoryRegion& region) { return must_wait_for_device(region); })) {
    end_stage(true);
  }
  open_.host.push_back(std::move(operation));
}

bool Interpreter::must_wait_for_device(const MemoryRegion& region) const {
  return std::any_of(in_flight_.begin(), in_flight_.end(),
                     [&](const MemoryRegion& other) { return conflict(region, other); });
}

void Interpreter::end_stage(bool with_device) {
  RunStage stage{std::exchange(open_.host, {}), {}, next_};
  if (with_device) {
    stage.device = std::exchange(open_.device, {});
    in_flight_.clear();
  }
  if (!stage.host.empty() || !stage.device.empty()) ready_.push_back(std::move(stage));
}

}  // namespace graphc
