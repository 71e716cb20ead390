#include "runtime/session/state_store.h"

#include <functional>
#include <numeric>

namespace graphc {
namespace {

int64_t product_of(const Extents& shape, size_t first, size_t last) {
  return std::accumulate(shape.data() + first, shape.data() + last, int64_t{1}, std::multiplies());
}

}  // namespace

Memory StateAllocator::allocate(Device device, int64_t bytes) {
  executor_.stats().allocations += bytes > 0 ? 1 : 0;
  return {gpu_, device, bytes};
}

void StateAllocator::replace(Memory& memory, Memory fresh) {
  retire(memory);
  memory = std::move(fresh);
  has_moved_ = true;
}

void StateAllocator::reserve(Memory& memory, Device device, int64_t bytes) {
  if (memory.bytes() < bytes) replace(memory, allocate(device, bytes));
}

void StateAllocator::retire(Memory& memory) {
  if (memory.bytes() == 0) return;
  retired_.push_back(std::exchange(memory, {}));
  free_retired();
}

void StateAllocator::free_retired() {
  if (executor_.is_idle()) retired_.clear();
}

StateStore::StateStore(const manifest::TensorSpec& spec, Workspace::State& place,
                       StateAllocator& allocator, Executor& executor)
    : dtype_(spec.dtype),
      axis_(spec.capacity != 0 ? spec.growing_axes[0] : -1),
      place_(place),
      allocator_(allocator),
      executor_(executor) {}

Extents StateStore::stored_as(Extents shape, int64_t capacity) const {
  if (axis_ >= 0) shape[axis_] = capacity;
  return shape;
}

int64_t StateStore::capacity_for(const Extents& shape) const {
  if (stored_.empty()) return 0;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis != axis_ && shape[axis] != stored_[axis]) return 0;
  }
  return stored_[axis_];
}

Rows StateStore::entries(Address address, const Extents& shape, int axis, int64_t first,
                         int64_t last) const {
  const int64_t entry = byte_width(dtype_) * product_of(shape, axis + 1, shape.size());
  return {address + first * entry, place_.device, product_of(shape, 0, axis),
          (last - first) * entry, shape[axis] * entry};
}

Rows StateStore::whole(Address address, const Extents& shape) const {
  return {address, place_.device, 1, bytes_of(shape), bytes_of(shape)};
}

void StateStore::fill_with_zeros(const Extents& shape, int64_t capacity) {
  if (axis_ >= 0 && capacity_for(shape) == capacity) return keep(stored_as(shape, 0), capacity);
  const Extents stored = stored_as(shape, capacity);
  allocator_.reserve(place_.memory, place_.device, bytes_of(stored));
  executor_.start_clearing(whole(place_.memory.address(), stored));
  if (axis_ >= 0) stored_ = stored;
  zero_from_ = 0;
}

void StateStore::assign(const TensorView& tensor, int64_t capacity) {
  const Extents stored = stored_as(tensor.shape, capacity);
  // The tensor may be a part of this very state.
  const Memory source = place_.memory;
  const bool is_own = tensor.device == place_.device && source.contains(tensor.address);
  if (is_own) {
    allocator_.replace(place_.memory, allocator_.allocate(place_.device, bytes_of(stored)));
    stored_.clear();
  }
  Rows from = whole(tensor.address, tensor.shape);
  Rows to = from;
  if (axis_ >= 0) {
    fill_with_zeros(tensor.shape, capacity);
    zero_from_ = tensor.shape[axis_];
    from = entries(tensor.address, tensor.shape, axis_, 0, zero_from_);
    to = entries(place_.memory.address(), stored, axis_, 0, zero_from_);
  } else {
    allocator_.reserve(place_.memory, place_.device, bytes_of(stored));
    to.address = place_.memory.address();
  }
  from.device = tensor.device;
  executor_.start_copy(from, to);
  if (is_own) executor_.wait();
}

void StateStore::keep(const Extents& shape, int64_t capacity) {
  if (axis_ < 0) return;
  const int64_t length = shape[axis_];
  if (capacity != stored_[axis_]) {
    const Extents stored = stored_as(shape, capacity);
    Memory larger = allocator_.allocate(place_.device, bytes_of(stored));
    executor_.start_copy(entries(place_.memory.address(), stored_, axis_, 0, length),
                         entries(larger.address(), stored, axis_, 0, length));
    allocator_.replace(place_.memory, std::move(larger));
    stored_ = stored;
    zero_from_ = capacity;
  }
  if (zero_from_ <= length) return;
  executor_.start_clearing(entries(place_.memory.address(), stored_, axis_, length, zero_from_));
  zero_from_ = length;
}

void StateStore::reserve_both(const Extents& shape, int64_t bytes) {
  allocator_.reserve(place_.next, place_.device, bytes);
  if (place_.memory.bytes() >= bytes) return;
  Memory larger = allocator_.allocate(place_.device, bytes);
  executor_.start_copy(whole(place_.memory.address(), shape), whole(larger.address(), shape));
  allocator_.replace(place_.memory, std::move(larger));
}

TensorView StateStore::show(const Extents& shape) {
  TensorView view{dtype_, shape, place_.memory.address(), place_.device};
  if (axis_ < 0 || bytes_of(shape) == 0) return view;
  const Rows used = entries(view.address, stored_, axis_, 0, shape[axis_]);
  if (used.is_dense()) return view;
  if (place_.shown.bytes() < bytes_of(shape)) {
    forget_shown();
    place_.shown = allocator_.allocate(place_.device, bytes_of(shape));
  }
  view.address = place_.shown.address();
  executor_.start_copy(used, entries(view.address, shape, axis_, 0, shape[axis_]));
  return view;
}

void StateStore::cut(const Extents& shape, int axis, int64_t length) {
  if (axis_ >= 0) return;  // the next run clears what is cut off
  Extents shorter = shape;
  shorter[axis] = length;
  const Rows kept = entries(place_.memory.address(), shape, axis, 0, length);
  if (kept.is_empty() || kept.is_dense()) return;
  allocator_.reserve(place_.next, place_.device, bytes_of(shorter));
  executor_.start_copy(kept, entries(place_.next.address(), shorter, axis, 0, length));
  executor_.start_copy(whole(place_.next.address(), shorter),
                       whole(place_.memory.address(), shorter));
}

int64_t StateStore::bytes_with_rows(const Extents& shape, int axis, int64_t count) const {
  Extents stored = axis_ >= 0 ? stored_ : shape;
  stored[axis] = count;
  return bytes_of(stored);
}

void StateStore::copy_row(const Extents& shape, int axis, const Row& from, const Row& to) {
  const auto rows_of = [&](const Row& row) {
    return entries(row.address, row.stored, axis, row.index, row.index + 1);
  };
  const Rows source = rows_of(from);
  const Rows target = rows_of(to);
  if (axis_ < axis) return executor_.start_copy(source, target);
  // Only the used part of each line is copied.
  const Extents inside(from.stored.begin() + axis + 1, from.stored.end());
  const auto used = [&](Address row) {
    return entries(row, inside, axis_ - axis - 1, 0, shape[axis_]);
  };
  for (int64_t outer = 0; outer < source.count; ++outer) {
    executor_.start_copy(used(source.row(outer)), used(target.row(outer)));
  }
}

void StateStore::pick_rows(const Extents& shape, int axis, std::span<const int64_t> rows,
                           const Memory& room) {
  const Extents before = axis_ >= 0 ? stored_ : shape;
  Extents after = before;
  after[axis] = std::ssize(rows);
  const Address own = place_.memory.address();
  const auto for_each_moved = [&](const auto& visit) {
    for (int64_t row = 0; row < after[axis]; ++row) {
      if (after != before || rows[row] != row) visit(row);
    }
  };
  for_each_moved([&](int64_t row) {
    copy_row(shape, axis, {own, before, rows[row]}, {room.address(), after, row});
  });
  if (after == before) {  // so it stays where the graphs expect it
    return for_each_moved([&](int64_t row) {
      copy_row(shape, axis, {room.address(), after, row}, {own, before, row});
    });
  }
  allocator_.replace(place_.memory, room);
  if (axis_ < 0) return;
  stored_ = after;
  zero_from_ = after[axis_];
}

}  // namespace graphc
