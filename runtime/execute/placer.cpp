#include "runtime/execute/placer.h"

#include <algorithm>

#include "core/support/error.h"

namespace graphc {
namespace {

constexpr int64_t kMaxLateBytes = int64_t{1} << 60;

}  // namespace

Placer::Placer(const Model& model, Workspace& workspace, const MemoryPlan& plan,
               const Routes& routes)
    : model_(model),
      workspace_(workspace),
      plan_(plan),
      routes_(routes),
      homes_(model.program().slots.size()) {
  workspace.late_pool(Device::kCuda).release_all();
  workspace.late_pool(Device::kHost).release_all();
}

Placer::Use Placer::use(int index, bool written, const SizeBindings& bindings) {
  const Slot& slot = model_.program().slots[index];
  if (slot.storage == manifest::Storage::kWeight) {
    if (written) throw InputError("the manifest writes to the weight '{}'", slot.name);
    return {{workspace_.weights().address(index), slot.bytes.value(), slot.device, false}};
  }
  if (!slot.in_arena()) {
    const Workspace::State& state = workspace_.state(slot.index);
    const Memory& memory = slot.storage == manifest::Storage::kState ? state.memory : state.next;
    return {{memory.address(), memory.bytes(), slot.device, written}};
  }

  const bool is_input = slot.port >= 0 && slot.port < model_.program().input_count;
  const Route route = slot.port >= 0 ? routes_[slot.port] : Route{};
  const bool is_given = is_input && route.kind != Route::Kind::kThroughHost;
  if (is_given && written) throw InputError("the manifest writes to the input '{}'", slot.name);

  Home& home = homes_[index];
  Use use;
  use.is_new = !std::exchange(home.live, true);
  if (use.is_new) deaths_.emplace(slot.last, index);
  if (slot.late) {
    if (use.is_new || written) use.moved_from = resize_late(index, slot.bytes.evaluate(bindings));
  } else if (use.is_new) {
    if (plan_.offsets[index] < 0) {
      throw InputError("the buffer '{}' has {} bytes, but nothing binds that", slot.name,
                       slot.bytes.to_string());
    }
    home.address = workspace_.arena(slot.device) + plan_.offsets[index];
    home.bytes = plan_.bytes[index];
  }
  use.region = {home.address, home.bytes, slot.device, written};
  if (route.kind == Route::Kind::kInPlace && route.device == slot.device) {
    use.region.address = route.address;
    use.region.port = slot.port;
  }
  if (is_given) use.is_new = false;
  return use;
}

MemoryRegion Placer::resize_late(int index, int64_t bytes) {
  const Slot& slot = model_.program().slots[index];
  if (bytes < 0 || bytes > kMaxLateBytes) {
    throw InputError("'{}' would have {} bytes with these inputs", slot.name, bytes);
  }
  Home& home = homes_[index];
  const Home old = home;
  home.bytes = bytes;
  if (bytes <= old.capacity) return {};

  // Doubling keeps a buffer that a loop appends to from being copied on every iteration.
  LatePool& pool = workspace_.late_pool(slot.device);
  home.capacity = std::max(align_up(bytes), 2 * old.capacity);
  home.address = pool.allocate(home.capacity);
  if (old.capacity > 0) pool.release(old.address, old.capacity);
  return {old.address, old.bytes, slot.device, false};
}

void Placer::advance_to(int instruction) {
  while (!deaths_.empty() && deaths_.top().first < instruction) {
    const int index = deaths_.top().second;
    deaths_.pop();
    const Home home = std::exchange(homes_[index], {});
    if (home.capacity == 0) continue;
    workspace_.late_pool(model_.program().slots[index].device).release(home.address, home.capacity);
  }
}

}  // namespace graphc
