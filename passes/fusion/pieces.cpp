#include "passes/fusion/pieces.h"

#include <algorithm>
#include <unordered_set>

#include "ir/copier.h"
#include "ir/dependencies.h"
#include "ir/index_map.h"

namespace graphc {
namespace {

// Shorter runs would use only part of each sector or cache line that they touch.
constexpr int64_t kShortestRunBytes = 32;

// Neighbouring pieces that one kernel stores.
struct Part {
  std::vector<Value> pieces;
  Size start;  // along the axis
  Size length;
  const Node* producer = nullptr;  // null if the part needs a kernel that only copies it
};

class PiecePlacer {
 public:
  PiecePlacer(const Function& function, const FusionPlan& plan)
      : function_(function),
        plan_(plan),
        uses_(count_uses(function)),
        binders_(function),
        copier_(function) {}

  FunctionRef run() {
    // Backwards, so that a concatenation takes in those that it is made of.
    for (auto node = function_.nodes().rbegin(); node != function_.nodes().rend(); ++node) {
      if ((*node)->op == Op::kConcat && is_root(**node)) study(**node);
    }
    if (chains_.empty()) return nullptr;
    for (const auto& node : function_.nodes()) {
      if (dissolved_.contains(node.get())) continue;
      if (const auto chain = chains_.find(node.get()); chain != chains_.end()) {
        finish(*node, chain->second);
        continue;
      }
      copier_.copy(*node);
      if (const auto owner = concats_.find(node.get()); owner != concats_.end()) {
        Chain& chain = chains_.at(owner->second);
        const Part& part = *std::ranges::find(chain.parts, node.get(), &Part::producer);
        add_link(*owner->second, chain, part, copier_.copies_of({node->value()})[0]);
      }
    }
    return copier_.finish();
  }

 private:
  struct Chain {
    std::vector<Part> parts;
    Value last;  // in the new function
  };

  bool is_root(const Node& node) const {
    const FusionDecision& decision = plan_[node];
    return decision.stop != FusionStop::kNone && !decision.free && decision.stored_by == nullptr &&
           !dissolved_.contains(&node);
  }

  static Size elements_after(const Node& concat) {
    return product(std::span(concat.type().shape).subspan(concat.get<attr::Concat>().axis + 1));
  }

  void flatten(const Node& concat, std::vector<Value>& pieces,
               std::vector<const Node*>& inner) const {
    for (const Value piece : concat.operands) {
      if (piece.is(Op::kConcat) && uses_[piece.node->id] == 1 &&
          piece.node->attributes == concat.attributes &&
          piece.node->partition == concat.partition) {
        inner.push_back(piece.node);
        flatten(*piece.node, pieces, inner);
      } else {
        pieces.push_back(piece);
      }
    }
  }

  // The node that ends a kernel with the piece, if that kernel can store it in the concatenation.
  const Node* producer_of(Value piece, const Node& concat, int last_binder) const {
    const int axis = concat.get<attr::Concat>().axis;
    const Size run = piece.size(axis) * elements_after(concat);
    const bool is_one_run = run == piece.type().element_count();
    if (!is_one_run && typical_value(run) * byte_width(piece.dtype()) < kShortestRunBytes) {
      return nullptr;
    }
    while (is_reshape(*piece.node)) piece = piece.node->operands[0];
    const Node& node = *piece.node;
    const bool computes = node.kind() != OpKind::kLeaf && node.kind() < OpKind::kStore;
    const bool fits = computes && node.op != Op::kConcat && is_root(node) &&
                      node.partition == concat.partition && node.id > last_binder &&
                      node.type().element_count() != 0 && !concats_.contains(&node);
    return fits ? &node : nullptr;
  }

  void study(const Node& concat) {
    std::vector<Value> pieces;
    std::vector<const Node*> inner;
    flatten(concat, pieces, inner);
    int last_binder = -1;
    for (const Node* binder : binders_.of(concat)) last_binder = std::max(last_binder, binder->id);
    std::vector<Part> parts;
    std::unordered_set<const Node*> producers;
    Size start;
    for (const Value piece : pieces) {
      const Node* producer = producer_of(piece, concat, last_binder);
      if (producer != nullptr && !producers.insert(producer).second) producer = nullptr;
      if (producer != nullptr || parts.empty() || parts.back().producer != nullptr) {
        parts.push_back({{}, start, 0, producer});
      }
      const Size length = piece.size(concat.get<attr::Concat>().axis);
      parts.back().pieces.push_back(piece);
      parts.back().length += length;
      start += length;
    }
    // One copying kernel takes the concatenation's launch. A second would add one.
    const size_t copies = parts.size() - producers.size();
    const auto is_large = [&](const Part& part) {
      return part.pieces.size() > std::max(concat.operands.size(), size_t{2});
    };
    if (producers.empty() || copies > 1 || std::ranges::any_of(parts, is_large)) return;
    for (const Node* producer : producers) concats_[producer] = &concat;
    dissolved_.insert(inner.begin(), inner.end());
    chains_[&concat] = {std::move(parts)};
  }

  // `x` holds the part's elements in order, in any shape.
  void add_link(const Node& concat, Chain& chain, const Part& part, Value x) {
    Function& target = copier_.target();
    if (!chain.last) chain.last = target.append({Op::kEmpty, {}, concat.types}).value();
    const int axis = concat.get<attr::Concat>().axis;
    const Size inner = elements_after(concat);
    const Size outer = product(std::span(concat.type().shape).first(axis));
    const std::vector<Size> at =
        delinearize(linearize(coordinates(x.shape()), x.shape()), {outer, part.length * inner});
    const Size position = (at[0] * concat.type().shape[axis] + part.start) * inner + at[1];
    chain.last = target
                     .append({Op::kPlace,
                              {x, chain.last},
                              concat.types,
                              attr::Place{recombine(position)},
                              concat.origins,
                              concat.device,
                              concat.partition})
                     .value();
  }

  void finish(const Node& concat, Chain& chain) {
    for (const Part& part : chain.parts) {
      if (part.producer != nullptr) continue;
      Node rest = concat;
      rest.operands = copier_.copies_of(part.pieces);
      rest.types[0].shape[concat.get<attr::Concat>().axis] = part.length;
      add_link(concat, chain, part,
               part.pieces.size() == 1 ? rest.operands[0] : copier_.target().append(rest).value());
    }
    copier_.redirect(concat, chain.last);
  }

  const Function& function_;
  const FusionPlan& plan_;
  std::vector<int> uses_;
  SymbolBinders binders_;
  FunctionCopier copier_;
  std::unordered_map<const Node*, Chain> chains_;         // by concatenation
  std::unordered_map<const Node*, const Node*> concats_;  // by producer
  std::unordered_set<const Node*> dissolved_;             // parts of a larger concatenation
};

}  // namespace

FunctionRef place_pieces(const Function& function, const FusionPlan& plan) {
  const auto is_concat = [](const auto& node) { return node->op == Op::kConcat; };
  if (std::ranges::none_of(function.nodes(), is_concat)) return nullptr;
  return PiecePlacer(function, plan).run();
}

}  // namespace graphc
