// Where one state's elements lie. A state with a capacity is stored with that many entries along
// its growing axis, of which the first are in use.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "runtime/execute/executor.h"
#include "runtime/session/tensor_view.h"

namespace graphc {

using Extents = std::vector<int64_t>;

// Hands out the states' memory. What it replaces is kept while the device may still read it.
class StateAllocator {
 public:
  explicit StateAllocator(const Gpu* gpu, Executor& executor) : gpu_(gpu), executor_(executor) {}

  Memory allocate(Device device, int64_t bytes);
  void replace(Memory& memory, Memory fresh);
  // Its contents are lost if it has to grow.
  void reserve(Memory& memory, Device device, int64_t bytes);
  void retire(Memory& memory);
  void free_retired();
  // Whether memory has been replaced since the last call.
  bool take_moved() { return std::exchange(has_moved_, false); }

 private:
  const Gpu* gpu_;
  Executor& executor_;
  std::vector<Memory> retired_;
  bool has_moved_ = false;
};

// The work is started in the executor's batch.
class StateStore {
 public:
  StateStore(const manifest::TensorSpec& spec, Workspace::State& place, StateAllocator& allocator,
             Executor& executor);

  int axis() const { return axis_; }  // the one with a capacity, or -1
  // The capacity that it has for this shape, or 0 if it is laid out for another.
  int64_t capacity_for(const Extents& shape) const;
  int64_t bytes_of(const Extents& shape) const { return byte_count(dtype_, shape); }
  Workspace::State& place() { return place_; }

  // Each of these lays the memory out for `shape` and `capacity`, which a dense state ignores.
  void fill_with_zeros(const Extents& shape, int64_t capacity);
  void assign(const TensorView& tensor, int64_t capacity);
  // Keeps the contents, and makes sure of the zeros beyond them.
  void keep(const Extents& shape, int64_t capacity);
  // Gives a dense state room for this many bytes, in both its memories.
  void reserve_both(const Extents& shape, int64_t bytes);
  // A run is about to write entries below this.
  void touch(int64_t length) { zero_from_ = std::max(zero_from_, length); }

  // The used part as a dense tensor: in place if it is one, or else a copy.
  TensorView show(const Extents& shape);
  void forget_shown() { allocator_.retire(place_.shown); }

  // Keeps the first `length` entries along `axis`.
  void cut(const Extents& shape, int axis, int64_t length);
  // The bytes that it takes with `count` rows along `axis`.
  int64_t bytes_with_rows(const Extents& shape, int axis, int64_t count) const;
  // Row i along `axis` becomes what row rows[i] was. `room` has bytes_with_rows(); it becomes the
  // state's memory if the number of rows changes.
  void pick_rows(const Extents& shape, int axis, std::span<const int64_t> rows, const Memory& room);

 private:
  struct Row {
    Address address;  // of the whole tensor
    const Extents& stored;
    int64_t index;
  };

  Extents stored_as(Extents shape, int64_t capacity) const;
  // The entries from `first` up to `last` along `axis`, of a dense tensor of `shape` at `address`.
  Rows entries(Address address, const Extents& shape, int axis, int64_t first, int64_t last) const;
  Rows whole(Address address, const Extents& shape) const;
  void copy_row(const Extents& shape, int axis, const Row& from, const Row& to);

  DType dtype_;
  int axis_;
  Workspace::State& place_;
  StateAllocator& allocator_;
  Executor& executor_;
  Extents stored_;         // with a capacity: the shape of all its room
  int64_t zero_from_ = 0;  // the entries from here on hold zeros
};

}  // namespace graphc
