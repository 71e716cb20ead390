#include "passes/fusion/row_order.h"

#include <algorithm>

#include "ir/copier.h"
#include "ir/index_map.h"
#include "passes/analysis/rows.h"

namespace graphc {
namespace {

// Leaves room for the statistics in the same kernel.
constexpr int kMostAppliedNodes = 48;

// A norm's nodes, in the order in which they depend on each other.
enum class Step : uint8_t {
  kNone,
  kTerms,      // row by row
  kStatistic,  // one for each row
  kApplied,    // in memory's order, from a broadcast of a statistic on
};

struct Norm {
  const Node* rows = nullptr;  // the view that puts the elements row by row
  int joined = 0;              // the norm that this is a part of, or its own number
  bool fits = true;
  std::optional<Size> width;
  const Node* end = nullptr;  // the one applied node that goes to memory
  int applied_nodes = 0;
};

Size map_of(const Node& view) {
  return view.get<attr::IndexMap>().expression;
}

// The value's elements in the order of `rows`.
Node in_order_of(const Node& rows, Value value) {
  Node view = rows;
  view.types[0].dtype = value.dtype();
  view.operands = {value};
  if (value.is(Op::kView)) {
    view.operands = value.node->operands;
    view.attributes =
        attr::IndexMap{apply_index_map(map_of(*value.node), value.shape(), map_of(rows))};
  }
  return view;
}

class NormFinder {
 public:
  NormFinder(const Function& function, const FusionPlan& plan)
      : plan_(plan), labels_(function.nodes().size()) {
    for (const auto& node : function.nodes()) {
      if (plan[*node].live) study(*node);
    }
    for (const Value result : function.results()) lose(result);
  }

  bool found_any() {
    return std::ranges::any_of(norms_,
                               [&](const Norm& part) { return is_whole(root(part.joined)); });
  }

  // The norm that the node applies, if that is to move.
  const Norm* applied_by(const Node& node) {
    const Label& label = labels_[node.id];
    return label.step == Step::kApplied && is_whole(root(label.norm)) ? &root(label.norm) : nullptr;
  }

 private:
  struct Label {
    Step step = Step::kNone;
    int norm = 0;
    bool ends_product = false;  // it is in a matmul's epilogue
  };

  static bool is_whole(const Norm& norm) {
    return norm.fits && norm.end != nullptr && norm.applied_nodes <= kMostAppliedNodes;
  }

  Norm& root(int norm) {
    while (norms_[norm].joined != norm) {
      norm = norms_[norm].joined = norms_[norms_[norm].joined].joined;
    }
    return norms_[norm];
  }

  bool goes_to_memory(const Node& node) const { return plan_[node].stop != FusionStop::kNone; }

  // What a reader takes from a norm's end is no longer the norm's.
  Step step_of(Value value) const {
    const Step step = labels_[value.node->id].step;
    return step == Step::kApplied && goes_to_memory(*value.node) ? Step::kNone : step;
  }
  Norm& norm_of(Value value) { return root(labels_[value.node->id].norm); }

  // Another kernel needs the value, and would take the statistics with it.
  void lose(Value value) {
    if (step_of(value) > Step::kTerms) norm_of(value).fits = false;
  }

  void join(Norm& norm, Norm& other) {
    if (&norm == &other) return;
    norm.fits = norm.fits && other.fits && other.end == nullptr &&
                norm.rows->type().shape == other.rows->type().shape &&
                map_of(*norm.rows) == map_of(*other.rows) &&
                (!norm.width || !other.width || norm.width == other.width);
    if (!norm.width) norm.width = other.width;
    norm.applied_nodes += other.applied_nodes;
    other.joined = norm.joined;
  }

  Step step_of_view(const Node& view) {
    const Value source = view.operands[0];
    if (step_of(source) == Step::kNone) return Step::kNone;
    if (is_reshape(view)) return step_of(source);
    const Norm& norm = norm_of(source);
    if (step_of(source) != Step::kStatistic ||
        view.type().element_count() != norm.rows->type().element_count()) {
      return Step::kNone;
    }
    if (row_broadcast_width(view) == norm.width) return Step::kTerms;
    const bool follows_rows =
        row_broadcast_width(in_order_of(*norm.rows, view.value())) == norm.width;
    return follows_rows ? Step::kApplied : Step::kNone;
  }

  Step step_of_reduction(const Node& reduce) {
    if (step_of(reduce.operands[0]) != Step::kTerms) return Step::kNone;
    Norm& norm = norm_of(reduce.operands[0]);
    const Size width = reduced_width(reduce);
    norm.fits = norm.fits && norm.width.value_or(width) == width && is_injective_view(*norm.rows);
    norm.width = width;
    return Step::kStatistic;
  }

  void study(const Node& node) {
    Label& label = labels_[node.id];
    const bool passes_on = node.kind() == OpKind::kElementwise || node.op == Op::kView;
    const bool follows_product = passes_on && std::ranges::any_of(node.operands, [&](Value each) {
                                   return labels_[each.node->id].ends_product;
                                 });
    label.ends_product =
        (node.kind() == OpKind::kContraction || follows_product) && !goes_to_memory(node);
    if (node.op == Op::kView) {
      label.step = step_of_view(node);
    } else if (node.op == Op::kReduce) {
      label.step = step_of_reduction(node);
    } else if (node.kind() == OpKind::kElementwise) {
      for (const Value operand : node.operands) label.step = std::max(label.step, step_of(operand));
    }
    if (label.step != Step::kNone) return add_to_norm(node, follows_product);
    for (const Value operand : node.operands) lose(operand);
    // The host's vectors would shrink to a group's channels, which costs more than a second call.
    if (node.op == Op::kView && node.device == Device::kCuda && !is_reshape(node) &&
        node.type().element_count() == node.operands[0].type().element_count()) {
      label.step = Step::kTerms;
      label.norm = static_cast<int>(norms_.size());
      norms_.push_back({&node, label.norm});
    }
  }

  void add_to_norm(const Node& node, bool follows_product) {
    Label& label = labels_[node.id];
    Norm* norm = nullptr;
    for (const Value operand : node.operands) {
      // An applied node may read any view. It is composed with the rows' own.
      if (step_of(operand) == Step::kNone ||
          (step_of(operand) == Step::kTerms && label.step == Step::kApplied)) {
        continue;
      }
      if (norm == nullptr) norm = &norm_of(operand);
      join(*norm, norm_of(operand));
    }
    label.norm = norm->joined;
    norm->fits = norm->fits && node.partition == norm->rows->partition && !follows_product;
    norm->applied_nodes += label.step == Step::kApplied;
    if (label.step == Step::kStatistic || !goes_to_memory(node)) return;
    norm->fits = norm->fits && label.step == Step::kApplied && norm->end == nullptr &&
                 !plan_[node].free && plan_[node].stored_by == nullptr;
    norm->end = &node;
  }

  const FusionPlan& plan_;
  std::vector<Label> labels_;  // by node id
  std::vector<Norm> norms_;
};

}  // namespace

FunctionRef compute_in_row_order(const Function& function, const FusionPlan& plan) {
  NormFinder finder(function, plan);
  if (!finder.found_any()) return nullptr;
  FunctionCopier copier(function);
  Function& target = copier.target();
  for (const auto& node : function.nodes()) {
    const Norm* norm = finder.applied_by(*node);
    if (norm == nullptr) {
      if (plan[*node].live) copier.copy(*node);
      continue;
    }
    const Node& rows = *norm->rows;
    const auto reordered = [&](Value value) {
      if (finder.applied_by(*value.node) == norm && value.node != norm->end) {
        return copier.copies_of({value})[0];
      }
      // The passes then share a load.
      if (value == rows.operands[0] && rows.id < node->id)
        return copier.copies_of({rows.value()})[0];
      Node view = in_order_of(rows, value);
      view.operands = copier.copies_of(view.operands);
      return target.append(std::move(view)).value();
    };
    Node moved = *node;
    if (is_reshape(*node)) {
      copier.redirect(*node, reordered(node->operands[0]));
      continue;
    }
    if (node->op == Op::kView) {
      moved = in_order_of(rows, node->value());
      moved.operands = copier.copies_of(moved.operands);
    } else {
      moved.types[0].shape = rows.type().shape;
      for (Value& operand : moved.operands) operand = reordered(operand);
    }
    Value value = target.append(std::move(moved)).value();
    if (node.get() == norm->end) {
      Node place = *node;
      place.op = Op::kPlace;
      place.attributes = attr::Place{map_of(rows)};
      place.operands = {value, target.append({Op::kEmpty, {}, node->types}).value()};
      value = target.append(std::move(place)).value();
    }
    copier.redirect(*node, value);
  }
  return copier.finish();
}

}  // namespace graphc
