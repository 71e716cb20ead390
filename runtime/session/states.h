// A session's states: their shapes, the room that a run needs for them, and what callers may do to
// them between runs.
//
// A state is of one of three kinds. One with a capacity is appended to, and one that is replaced
// has a second memory for its next value. Either counts as changed only once a run has succeeded.
// The others are updated in place, so a run that fails halfway spoils them.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "runtime/execute/interpreter.h"
#include "runtime/session/binding.h"
#include "runtime/session/state_store.h"

namespace graphc {

// Needs the context to be current, and a batch of the executor to be open.
class States {
 public:
  States(const Model& model, Workspace& workspace, Executor& executor);

  // ---- For a run, in this order ----

  void require_sound() const;
  void add_shapes(std::vector<GivenShape>& shapes);
  // If an input's length is past its bound because a cache is full, says so.
  void refuse_if_full(std::span<const GivenShape> inputs) const;
  // Works out the next shapes and binds the capacities. Gives the longest growing axis.
  int64_t size_for_run(SizeBindings& bindings);
  void make_room(const SizeBindings& bindings);
  // Whether recorded runs hold addresses that are stale since the last call.
  bool take_moved() { return allocator_.take_moved(); }
  // Which of their two memories the replaced states are in.
  bool is_swapped() const { return is_swapped_; }
  // Fetches the next values whose shapes only the run has told.
  void collect(Interpreter& finished);
  // The run has succeeded, as far as is known yet.
  void advance();
  // Takes back the runs that are in doubt.
  void recover(Executor::Doubt doubt) noexcept;

  // ---- Between runs ----

  const Extents& shape(int index) const;
  TensorView show(int index);
  void forget_shown(int index) { states_[index].store.forget_shown(); }
  void set(int index, const TensorView& tensor);
  void reset(const Weights& weights);
  // Cuts back one state, or all that count steps.
  void truncate(std::optional<int> index, int64_t length);
  void reorder(std::span<const int64_t> rows, std::optional<int> axis);

 private:
  struct State {
    const manifest::TensorSpec& spec;
    StateStore store;
    int next_slot = -1;  // of one that is replaced
    bool varies = false;
    bool is_spoilt = false;
    // One that varies and has no elements takes its sizes from the next run.
    Extents shape;

    // Of the coming run.
    Extents given;  // as add_shapes() offers it
    Extents start;
    Extents next;
    bool knows_next = true;
    int64_t kept = 0;

    // As it was before the runs that nothing has waited for, and how much of it they leave alone.
    Extents confirmed;
    int64_t confirmed_kept = 0;

    bool is_fresh() const { return varies && std::ranges::count(shape, 0) > 0; }
    bool is_replaced() const { return next_slot >= 0; }
  };

  static void require_sound(const State& state);
  static void size_fresh(const State& state, SizeBindings& bindings);
  static int64_t choose_capacity(const State& state, const Extents& shape, int64_t length);
  void make_room(State& state, const SizeBindings& bindings);
  std::vector<State*> sequences(int64_t length);
  std::optional<int> batch_axis(const State& state, std::optional<int> given) const;

  const Model& model_;
  Executor& executor_;
  StateAllocator allocator_;
  std::deque<State> states_;
  bool is_swapped_ = false;
  std::array<Memory, 2> scratch_;  // for reordering, by device
};

}  // namespace graphc
