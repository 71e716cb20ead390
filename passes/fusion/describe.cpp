#include "passes/fusion/describe.h"

#include "core/support/error.h"
#include "passes/analysis/rows.h"
#include "passes/analysis/stores.h"
#include "passes/fusion/chosen_product.h"

namespace graphc {
namespace {

KernelKind kind_for(const Node& anchor) {
  switch (anchor.op) {
    case Op::kReduce: return KernelKind::kRows;
    case Op::kMatMul: return KernelKind::kMatMul;
    case Op::kConv: return KernelKind::kConvolution;
    case Op::kScatter: return KernelKind::kScatter;
    case Op::kScan: return KernelKind::kScan;
    case Op::kSort:
    case Op::kFind:
    case Op::kSuppress:
    case Op::kFourier:
    case Op::kPoolRegions: return KernelKind::kRoutine;
    default: throw InternalError("no kind of kernel is built around {}", info(anchor.op).name);
  }
}

void describe_attention(const AttentionPattern& attention, KernelDescription& description) {
  description.kind = KernelKind::kAttention;
  for (const KernelDescription::Part part :
       {KernelDescription::Part{Role::kScores, attention.scores->value()},
        {Role::kLogits, attention.logits},
        {Role::kNanRowGuard, attention.nan_row_guard},
        {Role::kMaskedRowGuard, attention.masked_row_guard},
        {Role::kSink, attention.sink}}) {
    if (part.value) description.parts.push_back(part);
  }
}

}  // namespace

const Node* anchor_among(std::span<const Node* const> members) {
  for (auto node = members.rbegin(); node != members.rend(); ++node) {
    const OpKind kind = (*node)->kind();
    if (kind == OpKind::kContraction || kind == OpKind::kReduction ||
        (kind == OpKind::kStandalone && !is_store(**node))) {
      return *node;
    }
  }
  return nullptr;
}

KernelDescription describe_kernel(std::span<const Node* const> members,
                                  const AttentionPattern* attention) {
  const Node* anchor = anchor_among(members);
  if (anchor == nullptr) return {};
  KernelDescription description{kind_for(*anchor), {{Role::kAnchor, anchor->value()}}};
  if (attention != nullptr) describe_attention(*attention, description);
  for (const Node* member : members) {
    if (is_gate(*member) && member->operands[0].node == anchor) {
      description.parts.push_back({Role::kGate, member->value()});
    }
    const std::vector<const Node*> chain = match_chosen_product(*member);
    if (!chain.empty() && chain.back() == anchor) {
      description.parts.push_back({Role::kChosenRows, member->value()});
    }
  }
  return description;
}

}  // namespace graphc
