#include "passes/fusion/merged_heads.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "ir/copier.h"
#include "ir/dependencies.h"
#include "ir/index_map.h"
#include "passes/fusion/attention_pattern.h"

namespace graphc {
namespace {

constexpr int kLargestRank = 5;

// Where each element of its operand goes, if the view only reorders the axes before the last.
std::optional<Size> inverse_of(const Node& view) {
  const Shape& shape = view.operands[0].shape();
  if (shape.size() > kLargestRank || product(shape) != view.type().element_count()) {
    return std::nullopt;
  }
  const std::vector<Size> at = coordinates(shape);
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  while (std::next_permutation(order.begin(), order.end() - 1)) {
    Size position;
    for (const int axis : order) position = position * shape[axis] + at[axis];
    const Size source =
        apply_index_map(view.get<attr::IndexMap>().expression, view.type().shape, position);
    if (source == linearize(at, shape)) return position;
  }
  return std::nullopt;
}

// What a view reorders, if nothing else reads that.
const Node* reordered_by(const Node& view, const std::vector<int>& uses) {
  if (view.op != Op::kView || is_reshape(view)) return nullptr;
  const Node* source = view.operands[0].node;
  if (source->op == Op::kCast && uses[source->id] == 1) source = source->operands[0].node;
  return uses[source->id] == 1 && source->partition == view.partition ? source : nullptr;
}

// A reader would fetch each of its short rows from a sector of its own.
bool has_narrow_batches(const Node& product) {
  constexpr int64_t kLongestShortRow = 8;
  return product.op == Op::kMatMul && product.device == Device::kCuda &&
         product.value().rank() == 3 &&
         provably_less_equal(product.value().size(-1), kLongestShortRow);
}

}  // namespace

FunctionRef place_merged_heads(const FunctionRef& function) {
  const std::vector<int> uses = count_uses(*function);
  std::unordered_map<const Node*, Size> positions;
  for (const auto& node : function->nodes()) {
    const Node* source = reordered_by(*node, uses);
    if (source == nullptr) continue;
    const bool is_result = std::ranges::count(function->results(), node->value()) > 0;
    if (!has_narrow_batches(*source) && !(is_result && match_attention(*source))) continue;
    if (const auto position = inverse_of(*node)) positions[node.get()] = *position;
  }
  if (positions.empty()) return function;
  FunctionCopier copier(*function);
  for (const auto& node : function->nodes()) {
    const auto found = positions.find(node.get());
    if (found == positions.end()) {
      copier.copy(*node);
      continue;
    }
    Node place = *node;
    place.op = Op::kPlace;
    place.attributes = attr::Place{found->second};
    place.operands = copier.copies_of(node->operands);
    place.operands.push_back(copier.target().append({Op::kEmpty, {}, node->types}).value());
    copier.redirect(*node, copier.target().append(std::move(place)).value());
  }
  return copier.finish();
}

}  // namespace graphc
