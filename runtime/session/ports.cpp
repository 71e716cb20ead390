#include "runtime/session/ports.h"

#include <algorithm>

#include "core/support/error.h"
#include "runtime/session/binding.h"

namespace graphc {

using manifest::TensorSpec;

Ports::Ports(const Model& model, const Workspace& workspace, Executor& executor)
    : model_(model),
      workspace_(workspace),
      executor_(executor),
      inputs_(model.manifest().inputs.size()),
      owners_(inputs_.size()),
      was_set_(inputs_.size()),
      given_(model.program().ports.size(), {.device = Device::kHost}),
      outputs_(model.manifest().outputs.size()),
      spares_(given_.size()) {
  renew_defaults();
  for (int index = 0; index < std::ssize(outputs_); ++index) bind_output(index, {});
}

void Ports::renew_defaults() {
  for (int index = 0; index < std::ssize(inputs_); ++index) {
    const std::string& initial = model_.manifest().inputs[index].initial;
    if (initial.empty() || was_set_[index]) continue;
    const Tensor& tensor = workspace_.weights().tensor(initial);
    set_input(index, TensorView::of(tensor), tensor);
    was_set_[index] = false;
  }
}

void Ports::set_input(int index, TensorView tensor, Tensor owner) {
  const TensorSpec& spec = model_.manifest().inputs[index];
  if (tensor.dtype != spec.dtype) {
    throw InputError("input '{}' is {}, but the model expects {}: convert it to {}", spec.name,
                     type_string(tensor), type_string(spec), to_string(spec.dtype));
  }
  MemoryRegion region = tensor.region();
  if (region != given_[index]) check_reachable(region, "input", spec.name);
  if (run_overwrites(region)) {
    inputs_[index].reset();  // it may be in the spare, which may move
    executor_.begin();
    const MemoryRegion spare = spare_for(index, region.bytes, region.device);
    executor_.start_copy(region, spare);
    executor_.leave_running();
    tensor.address = region.address = spare.address;
  }
  inputs_[index] = std::move(tensor);
  owners_[index] = std::move(owner);
  given_[index] = region;
  was_set_[index] = true;
}

void Ports::clear_inputs() {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    inputs_[index].reset();
    owners_[index] = {};
    given_[index] = {.device = Device::kHost};
    was_set_[index] = false;
  }
  renew_defaults();
}

void Ports::bind_output(int index, const OutputBuffer& buffer) {
  const std::string& name = model_.output_names()[index];
  const MemoryRegion region{buffer.address, buffer.address != 0 ? buffer.bytes : 0, buffer.device,
                            true};
  MemoryRegion& bound = given_[inputs_.size() + index];
  if (region != bound) check_reachable(region, "output", name);
  if (run_overwrites(region)) {
    throw InputError("output '{}' cannot be bound to the session's own memory", name);
  }
  bound = region;
}

// A kernel that met a stray address would take the whole process's use of the GPU with it.
void Ports::check_reachable(const MemoryRegion& region, std::string_view role,
                            std::string_view name) const {
  if (region.device == Device::kHost) return;
  if (model_.gpu() == nullptr) {
    throw InputError("{} '{}' is in device memory, but the artifact is for the CPU", role, name);
  }
  if (!model_.gpu()->holds(region.address, region.bytes)) {
    throw InputError("{} '{}' is not in the memory of GPU {}, where the model is", role, name,
                     model_.gpu()->ordinal());
  }
}

bool Ports::run_overwrites(const MemoryRegion& region) const {
  if (region.bytes == 0) return false;
  return workspace_.owns(region.address, region.device) ||
         std::any_of(spares_.begin() + std::ssize(inputs_), spares_.end(),
                     [&](const Spare& spare) { return spare.memory.contains(region.address); });
}

MemoryRegion Ports::spare_for(size_t port, int64_t bytes, Device device) {
  Spare& spare = spares_[port];
  if (spare.memory.bytes() < bytes || spare.device != device) {
    executor_.wait();
    // A cache that grows by a token each run must not move each run.
    const int64_t room = std::max(bytes, spare.memory.bytes() + spare.memory.bytes() / 2);
    spare = {};
    spare = {Memory(model_.gpu(), device, room), device};
    ++executor_.stats().allocations;
  }
  return {spare.memory.address(), bytes, device, true};
}

const TensorView& Ports::input(size_t index) const {
  if (inputs_[index]) return *inputs_[index];
  std::string missing;
  int count = 0;
  for (size_t other = index; other < inputs_.size(); ++other) {
    if (inputs_[other]) continue;
    const TensorSpec& spec = model_.manifest().inputs[other];
    missing += fmt::format("{}'{}' ({})", count++ > 0 ? ", " : "", spec.name, type_string(spec));
  }
  throw InputError("no value is given for the input{} {}", count > 1 ? "s" : "", missing);
}

void Ports::check_room(size_t output, int64_t bytes) const {
  const MemoryRegion& bound = given_[inputs_.size() + output];
  if (bound.address == 0 || bytes <= bound.bytes) return;
  throw InputError("output '{}' has {} bytes, but the memory bound to it has {}",
                   model_.output_names()[output], bytes, bound.bytes);
}

void Ports::check_room(const MemoryPlan& plan) const {
  for (size_t output = 0; output < outputs_.size(); ++output) {
    check_room(output, plan.bytes[model_.program().ports[inputs_.size() + output].host]);
  }
}

void Ports::send_inputs(const MemoryPlan& plan, const Routes& routes) {
  bool host_must_wait = false;
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const Port& port = model_.program().ports[index];
    if (!port.host_reads_it && port.device < 0) continue;
    const MemoryRegion& given = given_[index];
    if (given.bytes != plan.bytes[port.host]) {
      throw InputError("the manifest has {} bytes for the input '{}', which is {}",
                       plan.bytes[port.host], model_.manifest().inputs[index].name,
                       type_string(input(index)));
    }
    const auto send_to = [&](Device device) {
      const Address address = workspace_.arena(device) + plan.offsets[port.slot_on(device)];
      executor_.start_copy(given, {address, given.bytes, device, true});
    };
    const bool on_device = given.device == Device::kCuda;
    if (routes[index].kind == Route::Kind::kThroughArena) send_to(Device::kCuda);
    if (on_device ? port.host_reads_it : routes[index].kind == Route::Kind::kThroughHost) {
      send_to(Device::kHost);
      host_must_wait |= on_device;
    }
  }
  if (host_must_wait) executor_.wait();
}

void Ports::deliver_outputs(const std::vector<Interpreter::Output>& outputs) {
  for (size_t index = 0; index < outputs.size(); ++index)
    check_room(index, outputs[index].region.bytes);
  const auto deliver = [&](Device from, Device device) {
    for (size_t index = 0; index < outputs.size(); ++index) {
      const auto& [result, shape] = outputs[index];
      MemoryRegion to = given_[inputs_.size() + index];
      if (result.device != from || to.device != device) continue;
      if (from == Device::kHost && device == Device::kHost) executor_.wait();
      if (to.address == 0) {
        to = result.device == device ? result
                                     : spare_for(inputs_.size() + index, result.bytes, device);
      }
      if (to.address != result.address) executor_.start_copy(result, to);
      outputs_[index] = {model_.manifest().outputs[index].dtype, shape, to.address, device};
    }
  };
  deliver(Device::kCuda, Device::kCuda);
  deliver(Device::kHost, Device::kCuda);
  deliver(Device::kCuda, Device::kHost);
  deliver(Device::kHost, Device::kHost);
  if (std::ranges::count(outputs_, Device::kHost, &TensorView::device) > 0) executor_.wait();
}

}  // namespace graphc
