#include "passes/generation/last_position.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/support/error.h"
#include "ir/index_map.h"
#include "ir/rewrite.h"
#include "passes/generation/branches.h"
#include "passes/generation/carried_pairs.h"

namespace graphc {
namespace {

Type with_one_position(Type type) {
  type.shape[type.rank() - 2] = 1;
  return type;
}

// Every value on the way is seen as [outer, positions, width], whatever its shape, and what is
// picked from it is [outer, width].
class RowPicker {
 public:
  RowPicker(const Function& function, size_t result, const std::string& name)
      : function_(function), result_(result), name_(name), b_(function.name()) {
    const std::span<const Size> shape = output().shape();
    outer_ = product(shape.first(shape.size() - 2));
    positions_ = shape[shape.size() - 2];
  }

  // The results get these types.
  FunctionRef run(const std::vector<Type>& types) {
    find_row_wise_nodes();
    for (const auto& node : function_.nodes()) copy(*node);
    b_.site().origins = output().node->origins;
    b_.site().device = output().node->device;
    if (choice_ == nullptr) {
      b_.require(is_less(0, positions_), fmt::format("output '{}' has no last position", name_));
    }
    std::vector<Value> results;
    for (const Value result : function_.results()) {
      const Value value =
          results.size() == result_ && choice_ == nullptr ? pick(result) : whole(result);
      results.push_back(as_shape(b_, value, types[results.size()].shape));
    }
    return b_.finish(std::move(results));
  }

 private:
  void copy(const Node& node) {
    b_.site().origins = node.origins;
    b_.site().device = node.device;
    Node edited = node;
    for (Value& operand : edited.operands) operand = whole(operand);
    if (&node == choice_) {
      edited.types[output().result] = with_one_position(output().type());
      const Branches branches = specialized_branches(node);
      const auto picked = [&](const FunctionRef& branch) {
        std::vector<Type> types = edited.types;
        for (size_t result = 0; result < types.size(); ++result) {
          types[result].shape = shape_in_branch(edited, *branch, result);
        }
        return RowPicker(*branch, output().result, name_).run(types);
      };
      const auto& choice = node.get<attr::If>();
      edited.attributes =
          attr::If{choice.condition, picked(branches[0]), picked(branches[1]), choice.binds};
    }
    copies_.push_back(&b_.append(node.op, edited.operands, edited.types, edited.attributes));
    if (is_row_wise_.contains(&node)) picked_[node.value()] = remake(node);
  }

  Value output() const { return function_.results()[result_]; }

  Value whole(Value old) const { return copies_[old.node->id]->value(old.result); }

  std::optional<Size> width_of(Value value) const {
    if (outer_ * positions_ == 0) return 0;
    return exact_quotient(value.type().element_count(), outer_ * positions_);
  }

  // Where a view finds the elements of a row within the same row of its operand, if it does.
  std::optional<Size> column_in_operand(const Node& view) const {
    const std::optional<Size> width = width_of(view.operands[0]);
    if (!width) return std::nullopt;
    const Shape rows = {outer_, positions_, *width_of(view.value())};
    const std::vector<Size> at = coordinates(rows);
    const Size position = apply_index_map(view.get<attr::IndexMap>().expression, view.type().shape,
                                          linearize(at, rows));
    const Size column = recombine(position) - (at[0] * positions_ + at[1]) * *width;
    const bool is_inside = !column.mentions(at[0]) && !column.mentions(at[1]) &&
                           provably_less_equal(0, column) && provably_less(column, *width);
    if (!is_inside) return std::nullopt;
    return at[2] == 0 ? column : column.substitute({{at[2], coordinates({outer_, rows[2]})[1]}});
  }

  // Whether each row of the result comes from the same row of the operands, weights aside.
  bool works_by_rows(const Node& node) const {
    if (node.types.size() != 1 || !width_of(node.value())) return false;
    if (node.op == Op::kView) return column_in_operand(node).has_value();
    if (node.op == Op::kMatMul) {
      return node.type().rank() == 2 && node.type().shape[0] == outer_ * positions_;
    }
    return node.op == Op::kReduce || node.kind() == OpKind::kElementwise;
  }

  bool is_only_returned(Value value) const {
    const auto reads_it = [&](const auto& node) {
      return std::ranges::count(node->operands, value) > 0;
    };
    return std::ranges::count(function_.results(), value) == 1 &&
           std::ranges::none_of(function_.nodes(), reads_it);
  }

  // Those whose other rows nothing else needs. Stopping at a product leaves the layers alike.
  void find_row_wise_nodes() {
    if (output().is(Op::kIf) && !has_bound_size(output()) && is_only_returned(output())) {
      choice_ = output().node;
    }
    std::vector<int> uses = count_live_uses(function_);
    std::vector<bool> is_reached(uses.size());
    const auto reach = [&](Value value) {
      --uses[value.node->id];
      is_reached[value.node->id] = true;
    };
    if (outer_ * positions_ != 0) reach(output());
    for (size_t id = uses.size(); id-- > 0;) {
      const Node& node = *function_.nodes()[id];
      if (!is_reached[id] || uses[id] > 0 || !works_by_rows(node)) continue;
      is_row_wise_.insert(&node);
      if (node.op != Op::kMatMul) std::ranges::for_each(node.operands, reach);
    }
  }

  Value pick(Value old) {
    if (const auto found = picked_.find(old); found != picked_.end()) return found->second;
    const Size width = *width_of(old);
    return b_.flat_view(whole(old), {outer_, width}, [&](const std::vector<Size>& at) {
      return (at[0] * positions_ + positions_ - 1) * width + at[1];
    });
  }

  Value remake(const Node& node) {
    const Shape shape = {outer_, *width_of(node.value())};
    const Value first = pick(node.operands[0]);
    if (node.op == Op::kView) {
      return b_.flat_view(first, shape, [&](const std::vector<Size>& at) {
        return at[0] * first.size(1) + *column_in_operand(node);
      });
    }
    if (node.op == Op::kMatMul) {
      return b_.matmul(first, whole(node.operands[1]), node.type().dtype);
    }
    if (node.op == Op::kReduce) {
      const std::span<const Size> all = node.operands[0].shape();
      const Size length = product(all.subspan(node.type().shape.size()));
      const Value rows = b_.reshape(first, {shape[0], shape[1], length});
      return b_
          .append(Op::kReduce, {rows}, {{node.type().dtype, shape}},
                  attr::Combine{node.get<attr::Combine>().combiner})
          .value();
    }
    std::vector<Value> operands = node.operands;
    for (Value& operand : operands) operand = pick(operand);
    return b_.append(node.op, operands, {{node.type().dtype, shape}}, node.attributes).value();
  }

  const Function& function_;
  size_t result_;
  const std::string& name_;
  const Node* choice_ = nullptr;  // an `if` that gives the output, whose branches then pick the row
  Builder b_;
  std::vector<const Node*> copies_;
  Size outer_;
  Size positions_;
  std::unordered_set<const Node*> is_row_wise_;
  std::unordered_map<Value, Value> picked_;
};

}  // namespace

void keep_last_position(Module& module, const std::string& output) {
  const std::optional<size_t> position = find_output(module, output);
  if (!position) {
    throw InputError("--last: there is no output '{}'; the first is '{}'", output,
                     module.outputs.empty() ? "" : module.outputs[0]);
  }
  const Value value = module.main->results()[*position];
  if (value.rank() < 2) {
    throw InputError("--last: the output '{}' is {}, not [..., positions, features]", output,
                     value.type().to_string());
  }
  if (value.size(-2) == 1) return;
  std::vector<Type> types;
  for (const Value result : module.main->results()) types.push_back(result.type());
  types[*position] = with_one_position(value.type());
  module.main = RowPicker(*module.main, *position, output).run(types);
}

}  // namespace graphc
