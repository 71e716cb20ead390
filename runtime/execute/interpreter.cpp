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
                         const Routes& routes, SizeBindings bindings)
    : model_(model),
      workspace_(workspace),
      routes_(routes),
      placer_(model, workspace, plan, routes),
      bindings_(std::move(bindings)),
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
    std::vector<int64_t> shape = evaluate(spec.shape, bindings_);
    const int64_t bytes = byte_count(spec.dtype, shape);
    const size_t port = model_.program().input_count + index;
    const int slot = model_.program().ports[port].slot_on(routes_[port].device);
    outputs.push_back({part(slot, false, 0, bytes), std::move(shape)});
  }
  return outputs;
}

void Interpreter::step(const manifest::Launch& launch) {
  Operation operation{Kind::kLaunch, next_ - 1,
                      model_.stand_ins().choose(launch.kernel, bindings_)};
  const manifest::Kernel& kernel = model_.manifest().kernels[operation.kernel];
  size_launch(kernel, bindings_, operation);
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
  const int64_t bytes = copy.bytes.evaluate(bindings_);
  const MemoryRegion from = part(copy.from, false, 0, bytes);
  add_copy(from, part(copy.to, true, copy.to_offset.evaluate(bindings_), bytes));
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
  const manifest::ReadSize& read = *std::exchange(pending_read_, nullptr);
  const Scalar scalar = Scalar::from_bytes(read.dtype, to_pointer(pending_value_));
  const bool overflows = read.dtype == DType::kU64 && scalar.as_int() < 0;
  bind_symbol(read.symbol, overflows ? kUnbounded : scalar.as_int(),
              read.about.empty() ? read.symbol.name() : read.about, bindings_);
}

void Interpreter::step(const manifest::Require& require) {
  enforce(require, bindings_);
}

void Interpreter::step(const manifest::PluginCall& call) {
  Operation operation{Kind::kPlugin, next_ - 1};
  for (const auto* tensors : {&call.inputs, &call.outputs}) {
    for (const manifest::PluginTensor& tensor : *tensors) {
      operation.regions.push_back(use(tensor.buffer, tensors == &call.outputs));
      for (const Size size : tensor.shape) operation.sizes.push_back(size.evaluate(bindings_));
    }
  }
  add(std::move(operation), call.device);
}

void Interpreter::step(const JumpUnless& jump) {
  if (jump.condition.evaluate(bindings_) == 0) next_ = jump.target;
}

void Interpreter::step(const BeginFor& loop) {
  const int64_t count = loop.count.evaluate(bindings_);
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
  use.region.is_state = model_.program().slots[slot].storage == manifest::Storage::kState;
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

void Interpreter::add_copy(const MemoryRegion& from, const MemoryRegion& to) {
  if (from.bytes == 0 || (from.device == to.device && from.address == to.address)) return;
  const bool on_host = from.device == Device::kHost && to.device == Device::kHost;
  add({.kind = Kind::kCopy, .regions = {from, to}}, on_host ? Device::kHost : Device::kCuda);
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
