// Decides which nodes share a kernel.
//
// Each kernel writes one value, its root. Walking from results to inputs, a node joins its readers'
// kernel if they all share one and it would not be computed wastefully there; otherwise it becomes
// a root. Such groups cannot form a cycle. Views and other free nodes join every kernel that reads
// them.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "passes/fusion/attention_pattern.h"

namespace graphc {

// Why a value goes to memory.
enum class FusionStop : uint8_t {
  kNone,
  kNeededInMemory,
  kSeveralReaders,
  kMatMulOperand,
  kReadRepeatedly,
  kReadOutOfOrder,
  kSecondMatMul,
  kMatMulAndReduction,
  kOtherRows,
  kOwnKernel,
  kOtherPartition,
  kTooLarge,
  kDisabled,
};

std::string_view describe(FusionStop stop);

struct FusionDecision {
  bool live = false;
  bool free = false;          // recomputed by every kernel that reads it
  bool in_attention = false;  // free, and held only in an attention kernel's registers
  // Several kernels compute it, and one that left it unrounded would disagree with the others.
  bool rounded = false;
  FusionStop stop = FusionStop::kNone;  // anything else makes it a root
};

struct FusionOptions {
  bool fuse = true;  // otherwise only free nodes are fused
  bool attention = true;
};

struct FusionPlan {
  std::vector<FusionDecision> decisions;                         // by node id
  std::unordered_map<const Node*, AttentionPattern> attentions;  // by their last products

  const FusionDecision& operator[](const Node& node) const { return decisions[node.id]; }
};

FusionPlan plan_fusion(const Function& function, const FusionOptions& options);

// Whether the node is a concatenation that a matmul can read in pieces: a few runs of whole vectors
// along the last axis.
bool joins_few_channels(const Node& node);

// Whether the node's kernel takes this operand as a buffer, and never computes it.
bool reads_from_memory(const Node& node, size_t operand);

}  // namespace graphc
