#include "passes/fusion/split_epilogue.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_map>

#include "core/size/interner.h"
#include "ir/copier.h"
#include "ir/dependencies.h"
#include "ir/index_map.h"
#include "ir/kernel_description.h"
#include "ir/rewrite.h"
#include "passes/analysis/stores.h"

namespace graphc {
namespace {

constexpr size_t kLargestInterior = 64;
constexpr size_t kMostSideWork = 256;
constexpr int kMostTracedReads = 256;
constexpr int64_t kLongestPosition = 96;  // that a kernel keeps as one expression
constexpr int64_t kSampleSize = 3;        // stands in for a symbol while a guess is made

bool maps_elements(const Node& node) {
  return node.kind() == OpKind::kElementwise || node.op == Op::kView ||
         (node.op == Op::kConcat && node.get<attr::Concat>().axis == node.type().rank() - 1);
}

}  // namespace

// Guesses each sweep from a few sample positions, and then proves it for all.
class EpilogueSplitter::Matcher {
 public:
  Matcher(const EpilogueSplitter& graph, const Node& product) : graph_(graph), product_(product) {}

  bool find_nodes() {
    if (product_.op != Op::kMatMul || product_.type().rank() != 2 ||
        graph_.uses_[product_.id] == 0 || product_.value().size(1).constant().value_or(0) == 0) {
      return false;
    }
    columns_ = product_.value().size(1).value();
    if (!follow_readers() || !find_results() || !find_side_work()) return false;
    for (const int id : inside_) {
      for (const Size symbol : free_symbols(node_at(id))) {
        samples_[symbol] = std::clamp(kSampleSize, symbol.range().min, symbol.range().max);
      }
    }
    return true;
  }

  std::optional<int64_t> distance_between_partners() {
    for (const Node* result : results_) {
      const std::set<int64_t> reads = sample(stored_value(result->value()), 0);
      if (reads.size() == 2) return *reads.rbegin() - *reads.begin();
    }
    return std::nullopt;
  }

  // As if the product's columns were interleaved at this distance. 1 changes nothing.
  std::optional<SplitEpilogue> match(int64_t distance) {
    distance_ = distance;
    if (distance > 1 && columns_ % (2 * distance) != 0) return std::nullopt;
    SplitEpilogue split{&product_};
    bool gains = false;
    for (const Node* result : results_) {
      const std::optional<ColumnSweep> sweep = sweep_of(*result);
      if (!sweep) return std::nullopt;
      gains = gains || is_store(*result) || sweep->shape[2] != 1;
      split.sweeps.push_back(*sweep);
    }
    if (!gains) return std::nullopt;
    for (const int id : inside_) {
      if (id != product_.id) split.interior.push_back(&node_at(id));
    }
    for (const int id : side_work_) split.side_work.push_back(&node_at(id));
    split.in_order = std::ranges::all_of(results_, [&](const Node* result) {
      return std::ranges::all_of(graph_.readers_[result->id], [&](const Node* reader) {
        return inside_.contains(reader->id) || reader->id > results_.back()->id;
      });
    });
    return split;
  }

 private:
  const Node& node_at(int id) const { return *graph_.function_.nodes()[id]; }

  bool is_near(const Node& node) const {
    return node.device == product_.device && node.partition == product_.partition;
  }

  // Views that lead to no further work belong to the kernels that read them.
  bool follow_readers() {
    inside_ = {product_.id};
    bool rearranges = false;
    for (const int id : inside_) {
      const Node& node = node_at(id);
      if (is_store(node)) continue;
      for (const Node* reader : graph_.readers_[id]) {
        const bool stores = is_store(*reader) && stored_value(reader->value()).node == &node;
        if (is_near(*reader) && (stores || maps_elements(*reader))) inside_.insert(reader->id);
      }
      if (inside_.size() > kLargestInterior) return false;
    }
    for (const int id : std::vector(inside_.rbegin(), inside_.rend())) {
      if (node_at(id).op != Op::kView) continue;
      const int inner = uses_inside(id);
      if (inner == 0) {
        inside_.erase(id);
      } else if (inner < graph_.uses_[id]) {
        return false;
      } else {
        rearranges = rearranges || !is_reshape(node_at(id));
      }
    }
    return rearranges;
  }

  int uses_inside(int id) const {
    return static_cast<int>(std::ranges::count_if(
        graph_.readers_[id], [&](const Node* reader) { return inside_.contains(reader->id); }));
  }

  bool find_results() {
    for (const int id : inside_) {
      const Node& node = node_at(id);
      if (uses_inside(id) < graph_.uses_[id]) results_.push_back(&node);
      if (!is_store(node)) continue;
      const auto is_inside = [&](Value operand) { return inside_.contains(operand.node->id); };
      if (uses_inside(id) > 0 || std::ranges::count_if(node.operands, is_inside) != 1) return false;
    }
    return !results_.empty() && std::ssize(results_) <= kMostResults;
  }

  // It must be free to run before the first result, so it may depend on none.
  bool find_side_work() {
    std::vector<const Node*> pending;
    const auto visit_operands = [&](const Node& node) {
      for (const Value operand : node.operands) {
        const int id = operand.node->id;
        if (id < product_.id) continue;
        if (inside_.contains(id) && !inside_.contains(node.id)) return false;
        if (!inside_.contains(id) && side_work_.insert(id).second) pending.push_back(operand.node);
      }
      return side_work_.size() <= kMostSideWork;
    };
    for (const int id : inside_) {
      if (!visit_operands(node_at(id))) return false;
    }
    while (!pending.empty()) {
      const Node& node = *pending.back();
      pending.pop_back();
      const bool is_movable =
          node.kind() == OpKind::kLeaf || (node.kind() < OpKind::kHostStep && is_near(node));
      if ((node.id > results_[0]->id && !is_movable) || !visit_operands(node)) return false;
    }
    for (int id = results_[0]->id; id < results_.back()->id; ++id) {
      if (!symbols_bound_by(node_at(id)).empty() || node_at(id).op == Op::kRequire) return false;
    }
    return true;
  }

  // Adds the positions in the product that one element of the node is made from.
  bool trace(const Node& node, Size position, const SizeSubstitution& sizes,
             std::vector<Size>& reads) {
    if (!inside_.contains(node.id)) return true;
    if (++traced_ > kMostTracedReads || operation_count(position) > kLongestPosition) return false;
    if (&node == &product_) {
      reads.push_back(interleaved(position, distance_));
      return true;
    }
    Shape shape = node.type().shape;
    for (Size& size : shape) size = size.substitute(sizes);
    if (node.op == Op::kView) {
      const Size map = node.get<attr::IndexMap>().expression.substitute(sizes);
      return trace(*node.operands[0].node, apply_index_map(map, shape, position), sizes, reads);
    }
    if (node.op != Op::kConcat) {
      return std::ranges::all_of(node.operands, [&](Value operand) {
        return trace(*operand.node, position, sizes, reads);
      });
    }
    const Size lines = product(std::span(shape).first(shape.size() - 1));
    std::vector<Size> at = delinearize(position, {lines, shape.back()});
    for (const Value piece : node.operands) {
      const Size length = piece.size(-1).substitute(sizes);
      if (provably_less_equal(0, at[1]) && provably_less(at[1], length)) {
        return trace(*piece.node, linearize(at, {lines, length}), sizes, reads);
      }
      if (!provably_less_equal(length, at[1])) return false;
      at[1] = at[1] - length;
    }
    return false;
  }

  // Empty if the element cannot be traced.
  std::set<int64_t> sample(Value value, int64_t position) {
    std::vector<Size> reads;
    traced_ = 0;
    if (!trace(*value.node, position, samples_, reads)) return {};
    std::set<int64_t> positions;
    for (const Size read : reads) positions.insert(read.value());
    return positions;
  }

  // The value's axes that step through the product's rows, and those that step through its columns,
  // each with the longest steps first.
  struct AxisOrder {
    std::vector<int> rows;
    std::vector<int> columns;
  };

  std::optional<AxisOrder> order_axes(Value value, int64_t first) {
    std::vector<int64_t> steps(value.rank(), INT64_MAX);
    int64_t stride = 1;
    for (int axis = value.rank(); axis-- > 0;) {
      const int64_t extent = value.size(axis).substitute(samples_).value();
      if (extent > 1) {
        const std::set<int64_t> reads = sample(value, stride);
        if (reads.empty()) return std::nullopt;
        steps[axis] = *reads.begin() - first;
      }
      stride *= extent;
    }
    std::vector<int> axes(value.rank());
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::stable_sort(axes, [&](int a, int b) { return steps[a] > steps[b]; });
    AxisOrder order;
    for (const int axis : axes)
      (steps[axis] >= columns_ ? order.rows : order.columns).push_back(axis);
    return order;
  }

  static Shape sizes_of(Value value, const std::vector<int>& axes) {
    Shape sizes;
    for (const int axis : axes) sizes.push_back(value.size(axis));
    return sizes;
  }

  static Size position_in(Value value, const AxisOrder& order, Size row, Size column) {
    std::vector<Size> at(value.rank());
    for (const auto& [axes, position] : {std::pair(order.rows, row), {order.columns, column}}) {
      const std::vector<Size> own = delinearize(position, sizes_of(value, axes));
      for (size_t which = 0; which < axes.size(); ++which) at[axes[which]] = own[which];
    }
    return linearize(at, value.shape());
  }

  std::optional<ColumnSweep> sweep_of(const Node& result) {
    const Value value = stored_value(result.value());
    if (value.type().element_count().substitute(samples_).value() < 1) return std::nullopt;
    const std::set<int64_t> corner = sample(value, 0);
    if (corner.empty()) return std::nullopt;
    const int64_t first = *corner.begin();
    const std::optional<AxisOrder> order = order_axes(value, first);
    const Size rows = product_.value().size(0);
    if (!order || product(sizes_of(value, order->rows)) != rows) return std::nullopt;
    const int64_t count = product(sizes_of(value, order->columns)).constant().value_or(0);
    if (count == 0 || first + count > columns_) return std::nullopt;

    // The value's own columns meet at the distance `apart`, or with 0 each stands alone.
    for (int64_t apart = 0; 2 * apart <= count; ++apart) {
      const int64_t each = apart == 0 ? 1 : 2;
      if (apart > 0 && (count % (2 * apart) != 0 || first % 2 != 0 || columns_ % 2 != 0)) continue;
      ColumnSweep sweep{&result, first, {rows, count / each, each}};
      const std::vector<Size> at = coordinates(sweep.shape);
      const Size column =
          apart == 0 ? at[1] : (floor_div(at[1], apart) * 2 + at[2]) * apart + mod(at[1], apart);
      sweep.position = position_in(value, *order, at[0], column);
      if (holds(sweep, value)) return sweep;
    }
    return std::nullopt;
  }

  // Whether each element needs only its own group's sums, and neighbours are stored side by side.
  bool holds(const ColumnSweep& sweep, Value value) {
    const std::vector<Size> at = coordinates(sweep.shape);
    const int64_t each = sweep.shape[2].value();
    const auto position = [&](Size row, Size group, int64_t member) {
      SizeSubstitution values;
      for (const auto& [from, to] : {std::pair(at[0], row), {at[1], group}, {at[2], member}}) {
        if (from != 0) values[from] = to;
      }
      return recombine(sweep.position.substitute(values));
    };
    const auto sampled = [&](int64_t group, int64_t member) {
      return position(0, group, member).substitute(samples_).value();
    };
    const std::set<int64_t> last = sample(value, sampled(0, each - 1));
    if (last.empty() || *last.rbegin() != sweep.first + each - 1) return false;
    if (sampled(1, 0) - sampled(0, 0) > each) return false;
    for (int64_t member = 0; member < each; ++member) {
      std::vector<Size> reads;
      traced_ = 0;
      if (!trace(*value.node, position(at[0], at[1], member), {}, reads)) return false;
      for (const Size read : reads) {
        const Size offset = recombine(read) - (at[0] * columns_ + sweep.first + at[1] * each);
        if (offset != 0 && offset != each - 1) return false;
      }
    }
    return true;
  }

  const EpilogueSplitter& graph_;
  const Node& product_;
  int64_t columns_ = 0;
  int64_t distance_ = 1;
  std::set<int> inside_;  // the product and its interior
  std::set<int> side_work_;
  std::vector<const Node*> results_;
  SizeSubstitution samples_;
  int traced_ = 0;
};

EpilogueSplitter::EpilogueSplitter(const Function& function)
    : function_(function), uses_(count_live_uses(function)), readers_(uses_.size()) {
  for (const auto& node : function.nodes()) {
    if (uses_[node->id] == 0) continue;
    for (const Value operand : node->operands) readers_[operand.node->id].push_back(node.get());
  }
}

std::optional<SplitEpilogue> EpilogueSplitter::match(const Node& product) const {
  Matcher matcher(*this, product);
  return matcher.find_nodes() ? matcher.match(1) : std::nullopt;
}

std::optional<int64_t> EpilogueSplitter::distance_to_close(const Node& product) const {
  Matcher matcher(*this, product);
  if (!matcher.find_nodes()) return std::nullopt;
  const std::optional<int64_t> distance = matcher.distance_between_partners();
  return distance > 1 && matcher.match(*distance) ? distance : std::nullopt;
}

Size interleaved(Size column, int64_t distance) {
  if (distance == 1) return column;
  return floor_div(column, 2 * distance) * 2 * distance + mod(column, distance) * 2 +
         floor_div(mod(column, 2 * distance), distance);
}

FunctionRef gather_split_epilogues(const Function& function) {
  const auto is_matmul = [](const auto& node) { return node->op == Op::kMatMul; };
  if (std::ranges::none_of(function.nodes(), is_matmul)) return nullptr;
  const EpilogueSplitter splitter(function);
  std::unordered_map<const Node*, std::vector<const Node*>> followers;  // by the first result
  for (const auto& node : function.nodes()) {
    const std::optional<SplitEpilogue> split = splitter.match(*node);
    if (!split || split->in_order) continue;
    std::vector<const Node*>& moved = followers[split->sweeps[0].result] = split->interior;
    moved.insert(moved.end(), split->side_work.begin(), split->side_work.end());
    std::ranges::sort(moved, {}, &Node::id);
  }
  if (followers.empty()) return nullptr;
  FunctionCopier copier(function);
  for (const auto& node : function.nodes()) {
    if (!copier.has_copied(*node)) copier.copy(*node);
    const auto found = followers.find(node.get());
    if (found == followers.end()) continue;
    for (const Node* follower : found->second) {
      if (!copier.has_copied(*follower)) copier.copy(*follower);
    }
  }
  return copier.finish();
}

}  // namespace graphc
