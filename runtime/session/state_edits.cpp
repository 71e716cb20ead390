// What callers do to the states between runs. Each edit checks everything before it changes any.
#include <algorithm>

#include "core/support/error.h"
#include "runtime/session/states.h"

namespace graphc {
namespace {

using manifest::TensorSpec;

bool grows_along(const TensorSpec& spec, int axis) {
  return std::ranges::count(spec.growing_axes, axis) > 0;
}

// A tensor without elements may have 0 for any size that varies, as a fresh state shows itself.
void check_fits(const TensorSpec& spec, const TensorView& tensor) {
  const std::optional<Extents> fixed = constant_sizes(spec.shape);
  if (tensor.dtype != spec.dtype || tensor.shape.size() != spec.shape.size() ||
      (fixed && tensor.shape != *fixed)) {
    throw InputError("state '{}' is {}, but the model expects {}", spec.name, type_string(tensor),
                     type_string(spec));
  }
  Extents sizes = tensor.shape;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 0 && !spec.shape[axis].is_constant()) sizes[axis] = GivenShape::kAnySize;
    if (spec.shape[axis].symbols().size() > 1) sizes[axis] = GivenShape::kAnySize;
  }
  const GivenShape given{&spec, sizes, "state"};
  bind_symbols({&given, 1});
}

}  // namespace

const Extents& States::shape(int index) const {
  require_sound(states_[index]);
  return states_[index].shape;
}

TensorView States::show(int index) {
  return states_[index].store.show(shape(index));
}

void States::set(int index, const TensorView& tensor) {
  State& state = states_[index];
  check_fits(state.spec, tensor);
  const Workspace::State& place = state.store.place();
  const int axis = state.store.axis();
  const bool is_itself = tensor.address == place.memory.address() && axis < 0 &&
                         tensor.device == place.device && tensor.shape == state.shape;
  if (!is_itself && tensor.region().bytes > 0) {
    const int64_t length = axis >= 0 ? tensor.shape[axis] : 0;
    state.store.assign(tensor, axis >= 0 ? choose_capacity(state, tensor.shape, length) : 0);
  }
  state.shape = tensor.shape;
  state.is_spoilt = false;
}

void States::reset(const Weights& weights) {
  for (int index = 0; index < std::ssize(states_); ++index) {
    State& state = states_[index];
    if (!state.spec.initial.empty()) {
      set(index, TensorView::of(weights.tensor(state.spec.initial)));
      continue;
    }
    state.shape.clear();
    for (const Size size : state.spec.shape) state.shape.push_back(size.constant().value_or(0));
    if (!state.varies) state.store.fill_with_zeros(state.shape, 0);
    state.is_spoilt = false;
  }
}

// The states that count steps. They can go back together only if each still holds every step, and
// if nothing else remembers the steps that are cut off.
std::vector<States::State*> States::sequences(int64_t length) {
  const auto length_of = [](const State& state) { return state.shape[state.spec.growing_axes[0]]; };
  std::vector<State*> found;
  for (State& state : states_) {
    if (!state.spec.is_sequence) continue;
    found.push_back(&state);
    if (length_of(state) == length_of(*found[0])) continue;
    throw InputError(
        "state '{}' has {} entries, but '{}' has {}; cut them back one by one, by name",
        found[0]->spec.name, length_of(*found[0]), state.spec.name, length_of(state));
  }
  if (found.empty()) {
    throw InputError("no state of the model grows; compile it with --carry, or set its states");
  }
  for (const State& state : states_) {
    if (!state.is_replaced() || state.spec.is_sequence || length == length_of(*found[0])) continue;
    throw InputError(
        "state '{}' does not count steps, so it cannot be cut back; set it to a copy from that "
        "step, and cut the others back by name",
        state.spec.name);
  }
  return found;
}

void States::truncate(std::optional<int> index, int64_t length) {
  if (index && states_[*index].spec.growing_axes.size() != 1) {
    throw InputError("state '{}' does not grow along one axis, so it cannot be cut back; set it",
                     states_[*index].spec.name);
  }
  const std::vector<State*> chosen = index ? std::vector{&states_[*index]} : sequences(length);
  for (const State* state : chosen) {
    require_sound(*state);
    const int64_t present = state->shape[state->spec.growing_axes[0]];
    if (length >= 0 && length <= present) continue;
    throw InputError("state '{}' has {} entries, so it cannot be cut back to {}", state->spec.name,
                     present, length);
  }
  for (State* state : chosen) {
    const int axis = state->spec.growing_axes[0];
    state->store.cut(state->shape, axis, length);
    state->shape[axis] = length;
  }
}

// The first axis whose size varies with an input's. Where the batch is fixed, it is the one that is
// as long as the first axis of the first input.
std::optional<int> States::batch_axis(const State& state, std::optional<int> given) const {
  const TensorSpec& spec = state.spec;
  const auto rank = static_cast<int>(spec.shape.size());
  if (given) return *given < rank && !grows_along(spec, *given) ? given : std::nullopt;
  const std::vector<TensorSpec>& inputs = model_.manifest().inputs;
  std::vector<int> as_long;
  for (int axis = 0; axis < rank; ++axis) {
    const Size size = spec.shape[axis];
    if (grows_along(spec, axis)) continue;
    const auto has_it = [&](const TensorSpec& input) {
      return std::ranges::count(input.shape, size) > 0;
    };
    if (!size.is_constant() && std::ranges::any_of(inputs, has_it)) return axis;
    if (!inputs.empty() && !inputs[0].shape.empty() && inputs[0].shape[0] == size) {
      as_long.push_back(axis);
    }
  }
  if (as_long.empty()) return std::nullopt;
  if (as_long.size() == 1 || spec.shape[as_long[0]] == 1) return as_long[0];
  throw InputError("state '{}' is {}, where axis {} or {} may be the batch; give the axis",
                   spec.name, type_string(spec), as_long[0], as_long[1]);
}

void States::reorder(std::span<const int64_t> rows, std::optional<int> axis) {
  struct Move {
    State* state;
    int axis;
    Memory room;
  };
  require_sound();
  const int64_t count = std::ssize(rows);
  if (count == 0) throw InputError("no rows are chosen; reset the states to drop them all");
  std::vector<Move> moves;
  for (State& state : states_) {
    const std::optional<int> batch = batch_axis(state, axis);
    if (batch) moves.push_back({&state, *batch});
  }
  if (moves.empty()) throw InputError("no state has a batch axis; give the axis of the rows");
  std::erase_if(moves, [](const Move& move) { return move.state->is_fresh(); });

  for (Move& move : moves) {
    State& state = *move.state;
    const int64_t present = state.shape[move.axis];
    for (const int64_t row : rows) {
      if (row >= 0 && row < present) continue;
      throw InputError("state '{}' has {} rows, so it has no row {}", state.spec.name, present,
                       row);
    }
    if (!state.spec.shape[move.axis].range().contains(count)) {
      throw InputError("state '{}' is {}, so it cannot have {} rows", state.spec.name,
                       type_string(state.spec), count);
    }
    const Device device = state.store.place().device;
    const int64_t bytes = state.store.bytes_with_rows(state.shape, move.axis, count);
    Memory& scratch = scratch_[static_cast<int>(device)];
    if (count == present && scratch.bytes() < bytes) scratch = allocator_.allocate(device, bytes);
    move.room = count == present ? scratch : allocator_.allocate(device, bytes);
  }
  for (const Move& move : moves) {
    move.state->store.pick_rows(move.state->shape, move.axis, rows, move.room);
    move.state->shape[move.axis] = count;
  }
  executor_.wait();  // before any of that room is freed
}

}  // namespace graphc
