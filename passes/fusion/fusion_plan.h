// Decides which nodes share a kernel.
//
// Walking from results to inputs, a node joins its readers' kernel if they all share one and it
// would not be computed wastefully there. Otherwise it goes to memory: as one more result of its
// first reader's kernel, or as the root of its own. Such groups cannot form a cycle. Views and
// other free nodes join every kernel that reads them.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "passes/fusion/attention_pattern.h"
#include "passes/fusion/split_epilogue.h"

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
  FusionStop stop = FusionStop::kNone;  // anything else sends it to memory
  const Node* stored_by = nullptr;      // the root of the kernel that does so, if that is another
};

struct FusionOptions {
  bool fuse = true;  // otherwise only free nodes are fused
  bool attention = true;
  bool prologues = true;
  bool chains = true;
};

struct FusionPlan {
  std::vector<FusionDecision> decisions;                         // by node id
  std::unordered_map<const Node*, AttentionPattern> attentions;  // by their last products
  std::unordered_map<const Node*, SplitEpilogue> splits;         // by their roots

  const FusionDecision& operator[](const Node& node) const { return decisions[node.id]; }
};

FusionPlan plan_fusion(const Function& function, const FusionOptions& options);

// Whether the node's kernel takes this operand as a buffer, and never computes it.
bool reads_from_memory(const Node& node, size_t operand);

}  // namespace graphc
