#include "passes/generation/cache_writer.h"

#include <algorithm>
#include <numeric>

#include "core/support/error.h"
#include "ir/index_map.h"
#include "ir/rewrite.h"
#include "passes/generation/branches.h"

namespace graphc {
namespace {

CacheWindow whole_window(size_t rank) {
  CacheWindow window{std::vector<int>(rank), Shape(rank, 0)};
  std::iota(window.axes.begin(), window.axes.end(), 0);
  return window;
}

CoordinateMap into_cache(const CacheWindow& window) {
  return [&window](const std::vector<Size>& at) {
    std::vector<Size> target = window.offset;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      if (window.axes[axis] >= 0) target[window.axes[axis]] += at[axis];
    }
    return target;
  };
}

// The window of a view's operand, if the view only permutes axes and adds or drops those of 1.
std::optional<CacheWindow> window_under(const Node& view, const CacheWindow& window) {
  const Shape& shape = view.type().shape;
  const Shape& source = view.operands[0].shape();
  const auto strided = as_strided(view.get<attr::IndexMap>().expression, shape);
  if (!strided || strided->offset != 0 || product(shape) != product(source)) return std::nullopt;
  CacheWindow under{std::vector<int>(source.size(), -1), window.offset};
  Size stride = 1;
  for (size_t axis = source.size(); axis-- > 0; stride *= source[axis]) {
    if (source[axis] == 1) continue;
    const auto own = std::ranges::find(strided->strides, stride) - strided->strides.begin();
    if (own == std::ssize(shape) || shape[own] != source[axis]) return std::nullopt;
    under.axes[axis] = window.axes[own];
  }
  return under;
}

class Tracer {
 public:
  Tracer(const Cache& cache, Value past) : cache_(cache), past_(past) {}

  std::optional<CacheTrail> run(Value next) && {
    pending_.emplace_back(next, whole_window(cache_.shape.size()));
    while (!pending_.empty()) {
      const auto [value, window] = std::move(pending_.back());
      pending_.pop_back();
      if (is_the_past(value, window)) continue;
      if (!trail_.emplace(value, window).second || !follow(*value.node, window))
        return std::nullopt;
    }
    return std::move(trail_);
  }

 private:
  // Its length along the cache's axis.
  Size length_of(Value value, const CacheWindow& window) const {
    const auto axis = std::ranges::find(window.axes, cache_.axis) - window.axes.begin();
    return axis < value.rank() ? value.shape()[axis] : 1;
  }

  bool is_the_past(Value value, const CacheWindow& window) const {
    const bool is_view = value.is(Op::kView) && value.node->operands[0] == past_;
    if (value != past_ && !is_view) return false;
    const std::vector<Size> at = coordinates(value.shape());
    const Size position =
        is_view ? value.node->get<attr::IndexMap>().expression : linearize(at, value.shape());
    return position == linearize(into_cache(window)(at), cache_.shape) &&
           (cache_.axis < 0 || length_of(value, window) == cache_.shape[cache_.axis]);
  }

  bool follow(const Node& node, const CacheWindow& window) {
    if (node.op == Op::kConcat) return follow_concat(node, window);
    std::optional<CacheWindow> under;
    if (node.op == Op::kView) under = window_under(node, window);
    if (node.op == Op::kPad && adds_only_zeros(node, window)) under = window;
    if (node.op == Op::kScatter && is_whole(node, window)) under = window;
    if (under) pending_.emplace_back(node.operands[0], std::move(*under));
    return under.has_value();
  }

  bool follow_concat(const Node& node, CacheWindow window) {
    const int axis = node.get<attr::Concat>().axis;
    const int along = window.axes[axis];
    if (along < 0) return false;
    for (const Value piece : node.operands) {
      pending_.emplace_back(piece, window);
      if (along == cache_.axis) break;  // the others are what is appended
      window.offset[along] += piece.size(axis);
    }
    return true;
  }

  bool adds_only_zeros(const Node& node, const CacheWindow& window) const {
    const auto& pad = node.get<attr::Pad>();
    for (int axis = 0; axis < node.type().rank(); ++axis) {
      const bool is_longer = node.type().shape[axis] != node.operands[0].size(axis);
      if (pad.low[axis] != 0 || (is_longer && window.axes[axis] != cache_.axis)) return false;
    }
    return cache_.axis >= 0 && pad.value.bits() == 0;
  }

  bool is_whole(const Node& node, const CacheWindow& window) const {
    if (window.axes.size() != cache_.shape.size()) return false;
    for (int axis = 0; axis < node.type().rank(); ++axis) {
      const Size size = node.type().shape[axis];
      if (size != 1 && window.axes[axis] != axis) return false;
      if (axis != cache_.axis && size != cache_.shape[axis]) return false;
    }
    return true;
  }

  const Cache& cache_;
  Value past_;
  std::vector<std::pair<Value, CacheWindow>> pending_;
  CacheTrail trail_;
};

void add_symbols(std::vector<Size>& symbols, const Shape& shape) {
  for (const Size size : shape) {
    symbols.insert(symbols.end(), size.symbols().begin(), size.symbols().end());
  }
}

// `change` of a value, worked out before any broadcast.
Value under_view(Builder& b, Value value, const std::function<Value(Value)>& change) {
  if (!value.is(Op::kView)) return change(value);
  return b.flat_view(change(value.node->operands[0]), value.shape(), [&](const std::vector<Size>&) {
    return value.node->get<attr::IndexMap>().expression;
  });
}

// The n of a value that counts from 0 to n - 1.
std::optional<Size> count_of(Value value) {
  while (value.is(Op::kView) || value.is(Op::kCast)) value = value.node->operands[0];
  if (!value.is(Op::kIndex)) return std::nullopt;
  const Size counter = value.node->get<attr::IndexMap>().expression;
  return counter.is_symbol() ? counter.index_extent() : std::nullopt;
}

// Indices into `length` entries, as those into the `capacity` that they are the start of: negative
// ones count from `length`, and those outside it lie outside the buffer too. A run of `count` from
// a start stays such a run, which is how fusion tells that no two of them collide.
Value index_into_buffer(Builder& b, Value index, Size count, Size length, Size capacity) {
  const auto moved = [&](Value start, Size run) {
    start = b.cast(start, DType::kI64);
    start = b.select(b.less(start, 0), b.add(start, length), start);
    const Value is_inside =
        b.binary(Op::kAnd, b.less_equal(0, start), b.less_equal(start, length - run));
    return b.select(is_inside, start, capacity);
  };
  return under_view(b, index, [&](Value sum) {
    for (const int side : {0, 1}) {
      if (!sum.is(Op::kAdd) || count_of(sum.node->operands[side]) != count) continue;
      const Value start = under_view(b, sum.node->operands[1 - side],
                                     [&](Value first) { return moved(first, count); });
      const Value counter = under_view(b, sum.node->operands[side],
                                       [&](Value steps) { return b.cast(steps, DType::kI64); });
      return b.add(start, counter);
    }
    return moved(sum, 1);
  });
}

}  // namespace

std::optional<CacheTrail> trace_cache(const Cache& cache, Value past, Value next) {
  return Tracer(cache, past).run(next);
}

CacheWriter::CacheWriter(const Function& function)
    : function_(function), b_(function.name()), copies_(function.nodes().size()) {}

void CacheWriter::add_parameter(Value old) {
  copies_[old.node->id] = b_.parameter(old.node->get<attr::Parameter>().name, old.type());
}

size_t CacheWriter::add_cache(const Cache& cache, Value past, const CacheTrail& trail) {
  const size_t index = caches_.size();
  caches_.push_back({cache, {b_.parameter(cache.name, cache.buffer)}});
  if (past) residents_[past] = {index, whole_window(cache.shape.size())};
  for (const auto& [value, window] : trail) residents_[value] = {index, window};
  return index;
}

Value CacheWriter::read(Value old) {
  std::vector<const Node*> views;
  for (; !copies_[old.node->id] && !residents_.contains(old); old = old.node->operands[0]) {
    views.push_back(old.node);
  }
  Value value;
  if (const auto found = residents_.find(old); found != residents_.end()) {
    const Resident& resident = found->second;
    value =
        b_.view(caches_[resident.cache].versions[resident.version],
                resident.shape.empty() ? old.shape() : resident.shape, into_cache(resident.window));
    if (value.shape() != old.shape()) value = as_shape(b_, value, old.shape());
  } else {
    value = {copies_[old.node->id].node, copies_[old.node->id].result + old.result};
  }
  for (; !views.empty(); views.pop_back()) {
    value = b_.flat_view(value, views.back()->type().shape, [&](const std::vector<Size>&) {
      return views.back()->get<attr::IndexMap>().expression;
    });
  }
  return value;
}

void CacheWriter::copy_nodes(const std::function<const Node*(const Node&)>& rule) {
  const std::vector<int> uses = count_live_uses(function_);
  for (const auto& node : function_.nodes()) {
    if (uses[node->id] == 0 || node->op == Op::kParameter) continue;
    b_.site().origins = node->origins;
    b_.site().device = node->device;
    if (const auto found = residents_.find(node->value()); found != residents_.end()) {
      store(*node, found->second);
      continue;
    }
    // A view of a cache is made when it is read, so that it shows the latest buffer that it can.
    if (node->op == Op::kView &&
        (!copies_[node->operands[0].node->id] || residents_.contains(node->operands[0]))) {
      continue;
    }
    const Node* copy = rule(*node);
    if (copy == nullptr) {
      std::vector<Value> operands = node->operands;
      for (Value& operand : operands) operand = read(operand);
      copy = &b_.append(node->op, std::move(operands), node->types, node->attributes);
    }
    copies_[node->id] = copy->value();
  }
}

void CacheWriter::require_room(const Cache& cache, Size length) {
  const Size capacity = cache.buffer.shape[cache.axis];
  b_.require(is_less_equal(length, capacity),
             fmt::format("the cache is full: state '{}' has room for {} entries", cache.name,
                         capacity.to_string()));
}

void CacheWriter::store(const Node& node, Resident& resident) {
  Buffered& to = caches_[resident.cache];
  CacheWindow window = resident.window;
  const auto axis = std::ranges::find(window.axes, to.cache.axis) - window.axes.begin();
  const bool appends = node.op == Op::kConcat && node.get<attr::Concat>().axis == axis;
  if (appends || node.op == Op::kPad) require_room(to.cache, node.type().shape.at(axis));
  for (size_t piece = 1; appends && piece < node.operands.size(); ++piece) {
    window.offset[to.cache.axis] += node.operands[piece - 1].shape()[axis];
    append(to, read(node.operands[piece]), window);
  }
  if (node.op == Op::kScatter) scatter(to, node);
  resident.version = to.versions.size() - 1;
}

void CacheWriter::append(Buffered& to, Value piece, const CacheWindow& window) {
  add_symbols(to.step_symbols, piece.shape());
  to.versions.back() = b_.place(piece, to.versions.back(), into_cache(window));
}

void CacheWriter::scatter(Buffered& to, const Node& node) {
  std::vector<Value> operands = {to.versions.back(), read(node.operands[1])};
  add_symbols(to.step_symbols, operands[1].shape());
  const std::vector<int>& axes = node.get<attr::Indexing>().axes;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] != attr::Indexing::kIndexed) continue;
    const Value index = read(node.operands[operands.size()]);
    const Size length = node.type().shape[axis];
    const Size room = to.cache.buffer.shape[axis];
    // Where the buffer is fixed, a padded length has been required to be its own.
    const bool fills_buffer = room == to.cache.shape[axis];
    const Size count = index.rank() == node.type().rank() ? index.shape()[axis] : 0;
    operands.push_back(fills_buffer ? index : index_into_buffer(b_, index, count, length, room));
  }
  to.versions.push_back(
      b_.append(Op::kScatter, std::move(operands), {to.cache.buffer}, node.attributes).value());
}

void CacheWriter::overwrite(size_t cache, Value buffer, Value next, const Shape& shape) {
  caches_[cache].versions.push_back(buffer);
  residents_[next] = {cache, whole_window(shape.size()), caches_[cache].versions.size() - 1, shape};
}

void CacheWriter::restart(size_t cache, Value value) {
  Buffered& to = caches_[cache];
  if (to.cache.axis >= 0) require_room(to.cache, value.size(to.cache.axis));
  to.versions.push_back(to.versions.back());
  append(to, value, whole_window(value.shape().size()));
}

}  // namespace graphc
