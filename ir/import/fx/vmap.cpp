#include "ir/import/fx/vmap.h"

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/random.h"

namespace graphc::fx {
namespace {

// Applies a function of tensors to the first argument. A complex one's pairs stay last.
template <typename Function>
Object on_tensor(Call& c, const Function& function) {
  if (const auto* z = c["self"].get<Complex>()) return Complex{function(z->pairs, 1)};
  return function(c.self_id(), 0);
}

// The two directions between a stack, whose batch lies along `axis`, and its element.
struct Crossing {
  Memory::Recoding to_element;
  Memory::Recoding to_stack;
};

Crossing crossing(Call& c, int axis) {
  Builder* b = &c.b;
  const std::shared_ptr<ops::Batch> batch = c.vmap->batch(c.integer("level"));
  return {[=](Value x) { return batch->element_of(b->move_axis(x, axis, 0)); },
          [=](Value x) { return b->move_axis(batch->stacked(x), 0, axis); }};
}

Object enter_batch(Call& c) {
  return on_tensor(c, [&](TensorId x, int kept_axes) {
    const int axis = normalize_axis(c.integer("batch_dim"), c.memory.type(x).rank() - kept_axes);
    const Crossing way = crossing(c, axis);
    Strides strides = c.memory.strides(x);
    strides.erase(strides.begin() + axis);
    return c.memory.recode(x, way.to_element, way.to_stack, strides, c.memory.offset(x));
  });
}

// A result that is a view of an argument stays one.
Object leave_batch(Call& c) {
  return on_tensor(c, [&](TensorId x, int kept_axes) {
    Shape shape = c.memory.type(x).shape;
    const int axis = c.axis("out_dim", static_cast<int>(shape.size()) + 1 - kept_axes);
    const Crossing way = crossing(c, axis);
    if (!c.memory.is_recoded(x)) return c.memory.create(way.to_stack(c.memory.read(x)));
    shape.insert(shape.begin() + axis, c.size("batch_size"));
    return c.memory.recode(x, way.to_stack, way.to_element, row_major_strides(shape), 0);
  });
}

}  // namespace

void Vmap::open(Size count, bool draws_differ) {
  limits::kRank.check(levels_.size() + 1);
  b_.require(is_less_equal(0, count), "a batch's size must not be negative");
  levels_.push_back({std::make_shared<ops::Batch>(b_, count), count, draws_differ});
}

void Vmap::close() {
  if (levels_.empty()) throw InputError("no vmap is open");
  levels_.pop_back();
}

std::shared_ptr<ops::Batch> Vmap::batch(int64_t level) const {
  if (level < 1 || level != std::ssize(levels_)) {
    throw InputError(
        "level {} is not the innermost of {} open vmaps; export with run_decompositions()", level,
        levels_.size());
  }
  return levels_.back().batch;
}

// Copies of the batches do the work, since this may be inside a branch whose values end with it.
Value Vmap::for_all_elements(Value value) const {
  for (auto level = levels_.rbegin(); level != levels_.rend(); ++level) {
    value = ops::Batch(*level->batch).stacked(value);
  }
  return value;
}

Value Vmap::own_random_state(Value state) const {
  for (const Level& level : levels_) {
    if (!level.draws_differ) continue;
    const Value position = level.batch->element_of(b_.iota({level.count}, 0, DType::kU64));
    state = ops::mix_bits(b_, b_.add(ops::mix_bits(b_, state), position));
  }
  return state;
}

void add_vmap(OperatorTable& t) {
  t.add("functorch::lazy_load_decompositions", "", kPlain, [](Call&) { return Object(); });
  t.add("functorch::_vmap_increment_nesting", "batch_size, randomness", kPlain, [](Call& c) {
    c.vmap->open(c.size("batch_size"), c.text("randomness") == "different");
    return Object();
  });
  t.add("functorch::_vmap_decrement_nesting", "", kPlain, [](Call& c) {
    c.vmap->close();
    return Object();
  });
  t.add("functorch::_add_batch_dim", "self, batch_dim, level", kView | kComplex, enter_batch);
  t.add("functorch::_remove_batch_dim", "self, level, batch_size, out_dim", kView | kComplex,
        leave_batch);
}

}  // namespace graphc::fx
