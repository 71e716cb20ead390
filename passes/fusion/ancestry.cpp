#include "passes/fusion/ancestry.h"

#include <algorithm>

#include "ir/casts.h"
#include "ir/encoding.h"
#include "ir/index_map.h"
#include "passes/analysis/rows.h"
#include "passes/analysis/views.h"

namespace graphc {
namespace {

constexpr int kLargestFreeFormula = 12;
constexpr int64_t kWideBroadcast = 8;
// A matmul would fetch this few channels one padded pixel at a time, so the padding is written out.
constexpr int64_t kFewChannels = 4;

bool is_wide_broadcast(const Node& node) {
  return node.op == Op::kView && typical_value(node.operands[0].type().element_count()) <=
                                     typical_value(node.type().element_count()) / kWideBroadcast;
}

bool is_later(const Node* node, const Node* other) {
  return node != nullptr && (other == nullptr || node->id > other->id);
}

int free_depth(const Node& node, const std::vector<Ancestry>& ancestry) {
  int depth = 0;
  for (const Node* below = node.operands[0].node;
       ancestry[below->id].free && !below->operands.empty(); below = below->operands[0].node) {
    ++depth;
  }
  return depth;
}

// Levels are a quarter of the floats that they stand for, so they are what goes to memory.
int steps_from_levels(const Node& node, const std::vector<Ancestry>& ancestry) {
  constexpr int kMostSteps = 3;
  if (node.op == Op::kCast) return is_byte(node.operands[0].dtype()) && is_float(node.type().dtype);
  if (unpacks_in_place(node)) return 1;
  if (node.op != Op::kSub && node.op != Op::kMul) return 0;
  const Ancestry& levels = ancestry[node.operands[0].node->id];
  const bool goes_on = levels.free && levels.steps_from_levels > 0 &&
                       levels.steps_from_levels < kMostSteps &&
                       ancestry[node.operands[1].node->id].formula_cost > 0;
  return goes_on ? levels.steps_from_levels + 1 : 0;
}

void study(const Node& node, std::vector<Ancestry>& ancestry) {
  Ancestry& own = ancestry[node.id];
  own.reshapes = is_reshape(node);
  const bool elementwise = node.kind() == OpKind::kElementwise;
  const bool decodes = node.kind() == OpKind::kDecoding;
  const bool cheap =
      (elementwise || decodes || node.kind() == OpKind::kMovement) && !info(node.op).expensive;
  bool formula = cheap || node.op == Op::kFill || node.op == Op::kIndex;
  own.formula_cost = 1;
  own.from_weights = formula || node.op == Op::kConstant;
  own.anchored = node.kind() == OpKind::kReduction || node.kind() == OpKind::kContraction;
  if (own.anchored) own.nearest_anchor = &node;
  if (node.op == Op::kReduce) {
    own.row_width = reduced_width(node);
    if (node.get<attr::Combine>().combiner == Op::kAdd) {
      ancestry[under_views(node.operands[0]).node->id].summed = true;
    }
  }
  for (const Value operand : node.operands) {
    const Ancestry& source = ancestry[operand.node->id];
    formula = formula && source.formula_cost > 0;
    own.formula_cost += source.formula_cost;
    own.from_weights = own.from_weights && source.from_weights;
    const bool in_order = elementwise || own.reshapes || is_gate(node);
    if (is_later(source.nearest_anchor, own.nearest_anchor) &&
        (in_order || (source.row_width && row_broadcast_width(node)))) {
      own.nearest_anchor = source.nearest_anchor;
    }
    if (!in_order) continue;
    own.anchored = own.anchored || source.anchored;
    if (source.row_width) own.row_width = source.row_width;
  }
  if (!formula || own.formula_cost > kLargestFreeFormula) own.formula_cost = 0;
  if (own.formula_cost == 0 && is_wide_broadcast(node)) own.formula_cost = 1;

  const bool widens = node.op == Op::kCast && !node.operands[0].is(Op::kCast) &&
                      (is_lossless_cast(node.operands[0].dtype(), node.type().dtype) ||
                       (is_integer(node.operands[0].dtype()) && node.type().dtype == DType::kU64));
  const bool widens_rounded =
      node.op == Op::kCast && is_half(node.operands[0].dtype()) && node.type().dtype == DType::kF32;
  // A warp that reads a few channels of neighbouring pixels fills its sectors wherever they lie.
  const bool pads_many_channels =
      node.op == Op::kPad && !provably_less_equal(node.value().size(-1), kFewChannels);
  own.turns = pads_many_channels && node.type().rank() >= 3 && lies_across_memory(node.operands[0]);
  // A pad that adds nothing is there to have a view written out.
  const bool pads = pads_many_channels && !own.turns && node.type() != node.operands[0].type() &&
                    free_depth(node, ancestry) < kLargestFreeFormula;
  own.steps_from_levels = steps_from_levels(node, ancestry);
  own.free = own.formula_cost > 0 || node.op == Op::kView || pads || widens || widens_rounded ||
             decodes || own.steps_from_levels > 1;
}

}  // namespace

bool lies_across_memory(Value value) {
  constexpr int64_t kLeastElements = 16384;
  if (!value.is(Op::kView) || value.node->device != Device::kCuda ||
      typical_value(value.type().element_count()) < kLeastElements) {
    return false;
  }
  const auto strided = as_strided(value.node->get<attr::IndexMap>().expression, value.shape());
  return strided && typical_value(strided->strides.back()) > 1 &&
         std::ranges::count(strided->strides, Size(1)) > 0;
}

std::vector<Ancestry> study_ancestry(const Function& function) {
  std::vector<Ancestry> ancestry(function.nodes().size());
  for (const auto& node : function.nodes()) study(*node, ancestry);
  return ancestry;
}

}  // namespace graphc
