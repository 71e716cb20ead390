// The states during a run. state_edits.cpp has what callers do to them.
#include "runtime/session/states.h"

#include <algorithm>

#include "core/size/binding.h"
#include "core/support/error.h"
#include "runtime/session/growth.h"

namespace graphc {
namespace {

using manifest::TensorSpec;

bool is_bound(Size size, const SizeBindings& bindings) {
  return std::ranges::all_of(size.symbols(),
                             [&](Size symbol) { return bindings.contains(symbol); });
}

bool are_bound(const Shape& shape, const SizeBindings& bindings) {
  return std::ranges::all_of(shape, [&](Size size) { return is_bound(size, bindings); });
}

void evaluate_into(Extents& extents, const Shape& shape, const SizeBindings& bindings) {
  extents.clear();
  for (const Size size : shape) extents.push_back(size.evaluate(bindings));
}

[[noreturn]] void refuse_as_full(const TensorSpec& spec, int64_t length, int64_t wanted,
                                 Size bounded) {
  throw InputError(
      "the cache is full: state '{}' holds {} entries, this run would make them {}, and {} is at "
      "most {}; cut the states back, reset them, or compile with a larger bound",
      spec.name, length, wanted, bounded.to_string(), bounded.range().max);
}

}  // namespace

States::States(const Model& model, Workspace& workspace, Executor& executor)
    : model_(model), executor_(executor), allocator_(model.gpu(), executor) {
  for (const TensorSpec& spec : model.manifest().states) {
    Workspace::State& place = workspace.state(static_cast<int>(states_.size()));
    states_.push_back({spec, StateStore(spec, place, allocator_, executor)});
    states_.back().varies = !constant_sizes(spec.shape);
  }
  const std::vector<Slot>& slots = model.program().slots;
  for (int slot = 0; slot < std::ssize(slots); ++slot) {
    if (slots[slot].storage != manifest::Storage::kNextState) continue;
    states_[slots[slot].index].next_slot = slot;
  }
}

void States::require_sound(const State& state) {
  if (!state.is_spoilt) return;
  throw InputError(
      "a run failed after it had begun to change the states, so the state '{}' is neither as "
      "before that run nor as after it; set each state, or reset them",
      state.spec.name);
}

void States::require_sound() const {
  for (const State& state : states_) require_sound(state);
}

void States::add_shapes(std::vector<GivenShape>& shapes) {
  const State* previous = nullptr;
  for (State& state : states_) {
    if (!state.varies) continue;
    state.given = state.shape;
    if (state.is_fresh()) {
      std::ranges::fill(state.given, GivenShape::kAnySize);
      for (const int axis : state.spec.growing_axes) state.given[axis] = 0;
    }
    // The caches of a model's layers are alike, and one says all there is to say.
    if (previous && previous->spec.shape == state.spec.shape && previous->given == state.given) {
      continue;
    }
    shapes.push_back({&state.spec, state.given, "state"});
    previous = &state;
  }
}

void States::refuse_if_full(std::span<const GivenShape> inputs) const {
  for (const State& state : states_) {
    if (!state.spec.is_sequence) continue;
    const int axis = state.spec.growing_axes[0];
    for (const GivenShape& input : inputs) {
      for (size_t at = 0; at < std::min(input.shape.size(), input.spec->shape.size()); ++at) {
        const Size size = input.spec->shape[at];
        if (input.shape[at] > size.range().max && input.shape[at] > state.shape[axis] &&
            state.shape[axis] > 0 && mentions_any(size, model_.manifest().growing) &&
            mentions_any(state.spec.next_shape[axis], size.symbols())) {
          refuse_as_full(state.spec, state.shape[axis], input.shape[at], size);
        }
      }
    }
  }
}

// Where no input tells a size, an empty tensor that the state was set to may.
void States::size_fresh(const State& state, SizeBindings& bindings) {
  for (size_t axis = 0; axis < state.shape.size(); ++axis) {
    const Size size = state.spec.shape[axis];
    if (is_bound(size, bindings)) continue;
    if (state.shape[axis] > 0 && solve_for_symbol(size, state.shape[axis], bindings)) continue;
    throw InputError(
        "state '{}' is {}, and no input gives the size {}; set the state before the first run, or "
        "fix that size with --dim",
        state.spec.name, type_string(state.spec), size.to_string());
  }
}

int64_t States::choose_capacity(const State& state, const Extents& shape, int64_t length) {
  constexpr int64_t kMostIdleBytes = int64_t{64} << 20;
  const int64_t present = state.store.capacity_for(shape);
  if (present >= std::max<int64_t>(length, 1)) return present;
  const int axis = state.spec.growing_axes[0];
  Extents entry = shape;
  entry[axis] = 1;
  const int64_t entry_bytes = std::max<int64_t>(state.store.bytes_of(entry), 1);
  int64_t capacity = horizon_of(length);
  while (capacity / 2 >= std::max<int64_t>(length, 1) && capacity > kMostIdleBytes / entry_bytes) {
    capacity /= 2;
  }
  return std::min(capacity, state.spec.shape[axis].range().max);
}

int64_t States::size_for_run(SizeBindings& bindings) {
  int64_t longest = 0;
  const State* previous = nullptr;
  for (State& state : states_) {
    const TensorSpec& spec = state.spec;
    if (state.is_fresh() && !are_bound(spec.shape, bindings)) size_fresh(state, bindings);
  }
  for (State& state : states_) {
    const TensorSpec& spec = state.spec;
    if (!state.varies) {
      state.start = state.next = state.shape;
    } else if (previous && previous->spec.shape == spec.shape &&
               previous->spec.next_shape == spec.next_shape && previous->spec.kept == spec.kept) {
      state.start = previous->start;
      state.next = previous->next;
      state.knows_next = previous->knows_next;
      state.kept = previous->kept;
    } else {
      evaluate_into(state.start, spec.shape, bindings);
      state.knows_next = !state.is_replaced() || are_bound(spec.next_shape, bindings);
      evaluate_into(state.next, state.knows_next ? spec.next_shape : spec.shape, bindings);
      state.kept = spec.kept.evaluate(bindings);
      previous = &state;
    }
    for (const int axis : spec.growing_axes) {
      if (state.next[axis] > spec.shape[axis].range().max) {
        refuse_as_full(spec, state.start[axis], state.next[axis], spec.shape[axis]);
      }
      longest = std::max({longest, state.start[axis], state.next[axis]});
    }
    if (const int axis = state.store.axis(); axis >= 0) {
      const int64_t length = std::max(state.start[axis], state.next[axis]);
      int64_t& capacity = bindings[spec.capacity];
      capacity = std::max(capacity, choose_capacity(state, state.start, length));
    }
  }
  return longest;
}

void States::make_room(State& state, const SizeBindings& bindings) {
  StateStore& store = state.store;
  const int64_t capacity = state.spec.capacity.evaluate(bindings);
  store.forget_shown();
  state.is_fresh() ? store.fill_with_zeros(state.start, capacity)
                   : store.keep(state.start, capacity);
  if (store.axis() >= 0) store.touch(state.next[store.axis()]);
  if (!state.is_replaced()) return;
  const int64_t needed = std::max(store.bytes_of(state.start), store.bytes_of(state.next));
  if (std::min(store.place().memory.bytes(), store.place().next.bytes()) >= needed) return;
  // A run in doubt could not be taken back without the memory that it has read.
  if (executor_.runs_in_doubt() > 0) executor_.wait();
  Extents later = state.next;
  for (const int axis : state.spec.growing_axes) {
    const bool is_only = state.spec.growing_axes.size() == 1;
    later[axis] = is_only ? choose_capacity(state, later, later[axis]) : later[axis] * 3 / 2;
  }
  store.reserve_both(state.start, std::max(needed, store.bytes_of(later)));
}

void States::make_room(const SizeBindings& bindings) {
  allocator_.free_retired();
  for (State& state : states_) make_room(state, bindings);
}

void States::collect(Interpreter& finished) {
  for (State& state : states_) {
    if (state.knows_next) continue;
    const Interpreter::Output value =
        finished.result(state.next_slot, state.spec.dtype, state.spec.next_shape);
    for (const int axis : state.spec.growing_axes) {
      if (value.shape[axis] <= state.spec.shape[axis].range().max) continue;
      refuse_as_full(state.spec, state.start[axis], value.shape[axis], state.spec.shape[axis]);
    }
    state.next = value.shape;
    Workspace::State& place = state.store.place();
    if (value.region.address == place.next.address()) continue;
    if (value.region.bytes > place.next.bytes()) {
      allocator_.reserve(place.next, place.device, 2 * value.region.bytes);
    }
    if (place.device == Device::kHost) executor_.wait();
    executor_.start_copy(value.region, {place.next.address(), value.region.bytes, place.device});
  }
}

void States::advance() {
  const bool starts_doubt = executor_.runs_in_doubt() <= 1;
  bool swaps = false;
  for (State& state : states_) {
    if (starts_doubt) state.confirmed = state.shape;
    state.confirmed_kept = starts_doubt ? state.kept : std::min(state.confirmed_kept, state.kept);
    state.shape = state.next;
    if (!state.is_replaced()) continue;
    std::swap(state.store.place().memory, state.store.place().next);
    swaps = true;
  }
  is_swapped_ ^= swaps;
  allocator_.free_retired();
}

void States::recover(Executor::Doubt doubt) noexcept {
  const int runs = doubt.earlier_runs + (doubt.this_run ? 1 : 0);
  if (runs == 0) return;
  bool swaps = false;
  for (State& state : states_) {
    int64_t kept = doubt.this_run ? state.kept : kUnbounded;
    if (doubt.earlier_runs > 0 && state.confirmed.size() == state.shape.size()) {
      std::ranges::copy(state.confirmed, state.shape.begin());
      kept = std::min(kept, state.confirmed_kept);
    }
    if (state.is_replaced() && doubt.earlier_runs > 0) {
      std::swap(state.store.place().memory, state.store.place().next);
      swaps = true;
    }
    if (state.is_fresh()) continue;
    const int axis = state.store.axis();
    state.is_spoilt |= state.is_replaced() ? runs > 1 : axis < 0 || kept < state.shape[axis];
  }
  is_swapped_ ^= swaps;
}

}  // namespace graphc
