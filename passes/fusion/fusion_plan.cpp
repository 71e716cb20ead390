#include "passes/fusion/fusion_plan.h"

#include <algorithm>

#include "core/support/hash.h"
#include "ir/casts.h"
#include "ir/dependencies.h"
#include "ir/encoding.h"
#include "ir/index_map.h"
#include "passes/analysis/rows.h"
#include "passes/analysis/views.h"

namespace graphc {
namespace {

// Bounds a kernel's registers, arguments and compile time.
constexpr int kLargestKernel = 96;
constexpr int kLargestFreeFormula = 12;
constexpr int64_t kWideBroadcast = 8;
constexpr size_t kMostRecomputations = 4;
// A matmul would fetch this few channels one padded pixel at a time, so the padding is written out.
constexpr int64_t kFewChannels = 4;

// Which elements of a value a kernel reads, from the most fusable way to the least.
enum class Pattern : uint8_t {
  kAligned,        // in the root's order; see Access::level
  kOnce,           // each at most once, in another order
  kRepeated,       // some more than once
  kMatMulOperand,  // once for each tile
};

struct Access {
  int group = 0;
  Pattern pattern = Pattern::kAligned;
  // 0: one element for each of the root's. -1: one for each row of the root, `width` wide.
  // 1: a row of elements for each of the root's.
  int level = 0;
  Size width;
  size_t path = 0;        // tells unaligned accesses apart
  bool in_pairs = false;  // two neighbouring products for each element

  bool operator==(const Access&) const = default;
};

struct Group {
  int partition = 0;
  int cost = 0;
  bool has_matmul = false;
  std::optional<int> row_level;  // the level of its reductions' results
  Size row_width;
};

// What the nodes before a node say about it.
struct Ancestry {
  // Of computing it from indices and much smaller tensors alone, as a mask is; 0 if it cannot be.
  int formula_cost = 0;
  bool from_weights = false;      // cheap work on constants alone, such as dequantization
  bool anchored = false;          // could finish the kernel of a reduction or a matmul
  std::optional<Size> row_width;  // of the reduction that it is a function of
};

bool is_wide_broadcast(const Node& node) {
  return node.op == Op::kView && typical_value(node.operands[0].type().element_count()) <=
                                     typical_value(node.type().element_count()) / kWideBroadcast;
}

bool is_kernel_work(const Node& node) {
  return node.kind() != OpKind::kHostStep && node.kind() != OpKind::kNested &&
         node.op != Op::kParameter && node.op != Op::kConstant;
}

class Planner {
 public:
  Planner(const Function& function, const FusionOptions& options)
      : function_(function),
        options_(options),
        ancestry_(function.nodes().size()),
        reshapes_(function.nodes().size()),
        accesses_(function.nodes().size()),
        in_memory_(function.nodes().size()),
        summed_(function.nodes().size()),
        decisions_(function.nodes().size()) {}

  FusionPlan run() {
    for (const auto& node : function_.nodes()) study(*node);
    if (options_.fuse && options_.attention) find_attention();
    for (const Value result : function_.results()) in_memory_[result.node->id] = true;
    for (size_t id = decisions_.size(); id-- > 0;) decide(*function_.nodes()[id]);
    return {std::move(decisions_), std::move(attentions_)};
  }

 private:
  void study(const Node& node) {
    Ancestry& own = ancestry_[node.id];
    reshapes_[node.id] = is_reshape(node);
    const bool elementwise = node.kind() == OpKind::kElementwise;
    const bool decodes = node.kind() == OpKind::kDecoding;
    const bool cheap =
        (elementwise || decodes || node.kind() == OpKind::kMovement) && !info(node.op).expensive;
    bool formula = cheap || node.op == Op::kFill || node.op == Op::kIndex;
    own.formula_cost = 1;
    own.from_weights = formula || node.op == Op::kConstant;
    own.anchored = node.kind() == OpKind::kReduction || node.kind() == OpKind::kContraction;
    if (node.op == Op::kReduce) {
      own.row_width = reduced_width(node);
      if (node.get<attr::Combine>().combiner == Op::kAdd) {
        summed_[under_views(node.operands[0]).node->id] = true;
      }
    }
    for (const Value operand : node.operands) {
      const Ancestry& source = ancestry_[operand.node->id];
      formula = formula && source.formula_cost > 0;
      own.formula_cost += source.formula_cost;
      own.from_weights = own.from_weights && source.from_weights;
      if (!elementwise && !reshapes_[node.id] && !half_of_pairs(node)) continue;
      own.anchored = own.anchored || source.anchored;
      if (source.row_width) own.row_width = source.row_width;
    }
    if (!formula || own.formula_cost > kLargestFreeFormula) own.formula_cost = 0;
    if (own.formula_cost == 0 && is_wide_broadcast(node)) own.formula_cost = 1;

    const bool widens =
        node.op == Op::kCast && !node.operands[0].is(Op::kCast) &&
        (is_lossless_cast(node.operands[0].dtype(), node.type().dtype) ||
         (is_integer(node.operands[0].dtype()) && node.type().dtype == DType::kU64));
    const bool widens_rounded = node.op == Op::kCast && is_half(node.operands[0].dtype()) &&
                                node.type().dtype == DType::kF32;
    const bool pads = node.op == Op::kPad && free_depth(node) < kLargestFreeFormula &&
                      !provably_less_equal(node.value().size(-1), kFewChannels);
    decisions_[node.id].free =
        own.formula_cost > 0 || node.op == Op::kView || pads || widens || widens_rounded || decodes;
  }

  // Attention is fused only if nothing else needs its scores or probabilities. In a chain, the
  // product that ends one attention cannot also begin the next.
  void find_attention() {
    const std::vector<int> uses = count_uses(function_);
    for (const auto& node : function_.nodes()) {
      const auto pattern = match_attention(*node);
      if (!pattern || attentions_.contains(pattern->scores)) continue;
      std::unordered_map<const Node*, int> inner_uses = {{node->operands[0].node, 1}};
      for (const Node* member : pattern->interior) {
        for (const Value operand : member->operands) ++inner_uses[operand.node];
      }
      const auto stays_inside = [&](const Node* member) {
        return inner_uses[member] == uses[member->id];
      };
      if (!std::all_of(pattern->interior.begin(), pattern->interior.end(), stays_inside)) {
        continue;
      }
      attentions_[node.get()] = *pattern;
      for (const Node* member : pattern->interior) {
        decisions_[member->id].free = decisions_[member->id].in_attention = true;
      }
    }
  }

  int free_depth(const Node& node) const {
    int depth = 0;
    for (const Node* below = node.operands[0].node;
         decisions_[below->id].free && !below->operands.empty(); below = below->operands[0].node) {
      ++depth;
    }
    return depth;
  }

  void decide(const Node& node) {
    FusionDecision& decision = decisions_[node.id];
    std::vector<Access> accesses = std::move(accesses_[node.id]);
    decision.live = !accesses.empty() || in_memory_[node.id] || !is_kernel_work(node);
    if (!decision.live) return;
    if (!is_kernel_work(node)) {
      decision.stop = FusionStop::kNeededInMemory;
      for (const Value operand : node.operands) in_memory_[operand.node->id] = true;
      return;
    }
    if (in_memory_[node.id]) {
      decision.stop = FusionStop::kNeededInMemory;
    } else if (is_read_in_pieces(node, accesses)) {
      decision.free = true;
    } else if (!decision.free) {
      decision.stop = refusal(node, accesses);
    }
    if (decision.stop != FusionStop::kNone) {
      if (!decision.free) accesses.clear();
      if (reshapes_[node.id]) {
        in_memory_[node.operands[0].node->id] = true;  // the same buffer serves
      } else {
        accesses.push_back({.group = static_cast<int>(groups_.size())});
        groups_.push_back({.partition = node.partition});
      }
    }
    const auto is_elsewhere = [&](const Access& one) { return one.group != accesses[0].group; };
    decision.rounded = may_stay_unrounded(node) && std::ranges::any_of(accesses, is_elsewhere);
    for (const Access& access : accesses) join(node, access);
  }

  // A kernel holds 16-bit floats as f32, and fuses the products that it sums.
  bool may_stay_unrounded(const Node& node) const {
    if (node.op != Op::kAdd && node.op != Op::kSub && node.op != Op::kMul) return false;
    const DType dtype = node.type().dtype;
    return is_half(dtype) || (is_float(dtype) && node.op == Op::kMul && summed_[node.id]);
  }

  // Pieces that end kernels of their own are in memory already, so joining them would be a copy.
  bool is_read_in_pieces(const Node& node, const std::vector<Access>& accesses) const {
    const auto multiplies = [](const Access& one) {
      return one.pattern == Pattern::kMatMulOperand;
    };
    const auto is_near = [&](const Access& one) {
      return groups_[one.group].partition == node.partition;
    };
    const auto is_anchored = [&](Value piece) { return ancestry_[piece.node->id].anchored; };
    return options_.fuse && joins_few_channels(node) && std::ranges::any_of(accesses, multiplies) &&
           std::ranges::all_of(accesses, is_near) &&
           std::ranges::all_of(node.operands, is_anchored);
  }

  FusionStop refusal(const Node& node, const std::vector<Access>& accesses) const {
    if (!options_.fuse) return FusionStop::kDisabled;
    if (node.kind() == OpKind::kStandalone) return FusionStop::kOwnKernel;
    const Access& first = accesses.front();
    const Group& group = groups_[first.group];
    Pattern worst = accesses.size() > 1 ? Pattern::kRepeated : Pattern::kAligned;
    for (const Access& access : accesses) {
      if (access.group != first.group) return FusionStop::kSeveralReaders;
      worst = std::max(worst, access.pattern);
    }
    if (group.partition != node.partition) return FusionStop::kOtherPartition;
    const Ancestry& ancestry = ancestry_[node.id];
    if (worst == Pattern::kMatMulOperand && !ancestry.from_weights &&
        !converts_stored_value(node)) {
      return FusionStop::kMatMulOperand;
    }
    if (node.kind() == OpKind::kReduction || node.kind() == OpKind::kContraction) {
      if (worst == Pattern::kOnce) return FusionStop::kReadOutOfOrder;
      if (worst != Pattern::kAligned) return FusionStop::kReadRepeatedly;
      return node.op == Op::kReduce ? reduction_refusal(node, first) : matmul_refusal(first);
    }
    if (group.cost + cost(node) * std::ssize(accesses) > kLargestKernel)
      return FusionStop::kTooLarge;
    const bool once_a_row = worst == Pattern::kAligned && first.level < 0;
    if (once_a_row && ancestry.row_width == first.width && !group.has_matmul) {
      return FusionStop::kNone;
    }
    if (worst == Pattern::kRepeated || once_a_row) {
      const bool wasteful =
          info(node.op).expensive || ancestry.anchored || accesses.size() > kMostRecomputations;
      if (wasteful) return FusionStop::kReadRepeatedly;
    }
    // A producer's own kernel writes the value in order and at no extra cost.
    if (worst == Pattern::kOnce && ancestry.anchored) return FusionStop::kReadOutOfOrder;
    return FusionStop::kNone;
  }

  // Such as an input, or a cache of keys that is also an output.
  bool converts_stored_value(const Node& node) const {
    return node.op == Op::kCast &&
           (node.operands[0].is(Op::kParameter) || in_memory_[node.operands[0].node->id]);
  }

  FusionStop matmul_refusal(const Access& access) const {
    const Group& group = groups_[access.group];
    if (group.has_matmul) return FusionStop::kSecondMatMul;
    if (group.row_level) return FusionStop::kMatMulAndReduction;
    return access.level == 0 ? FusionStop::kNone : FusionStop::kReadRepeatedly;
  }

  FusionStop reduction_refusal(const Node& node, const Access& access) const {
    const Group& group = groups_[access.group];
    const Size width = reduced_width(node);
    if (group.has_matmul) return FusionStop::kMatMulAndReduction;
    if (group.cost >= kLargestKernel) return FusionStop::kTooLarge;
    const bool fits_access = access.level == 0 || (access.level < 0 && access.width == width);
    const bool fits_group =
        !group.row_level || (group.row_level == access.level && group.row_width == width);
    return fits_access && fits_group ? FusionStop::kNone : FusionStop::kOtherRows;
  }

  static int cost(const Node& node) {
    if (node.op == Op::kConcat) return static_cast<int>(node.operands.size());
    return node.kind() == OpKind::kLeaf || node.op == Op::kView ? 0 : 1;
  }

  void join(const Node& node, const Access& access) {
    Group& group = groups_[access.group];
    group.cost += cost(node);
    if (node.kind() == OpKind::kContraction) group.has_matmul = true;
    if (node.op == Op::kReduce && !decisions_[node.id].in_attention) {
      group.row_level = access.level;
      group.row_width = reduced_width(node);
    }
    for (size_t which = 0; which < node.operands.size(); ++which) {
      const Node& source = *node.operands[which].node;
      if (reads_from_memory(node, which)) {
        in_memory_[source.id] = true;
      } else if (is_kernel_work(source)) {
        std::vector<Access>& known = accesses_[source.id];
        const Access next = through(node, which, access);
        // One kernel's accesses mostly arrive together, and a repeat only costs a little work.
        const auto recent = known.end() - std::min<ptrdiff_t>(std::ssize(known), 8);
        if (std::find(recent, known.end(), next) == known.end()) known.push_back(next);
      }
    }
  }

  // How a kernel reads an operand, given how it reads the node.
  Access through(const Node& node, size_t operand, const Access& access) const {
    const auto unaligned = [&](Pattern pattern) {
      if (access.level < 0) pattern = std::max(pattern, Pattern::kRepeated);
      return Access{access.group, std::max(pattern, access.pattern), 0, 0,
                    hash_combine(access.path, node.id, operand)};
    };
    // Between attention's two products, masks and biases are read a score at a time.
    const bool scores = decisions_[node.operands[operand].node->id].in_attention ||
                        (decisions_[node.id].in_attention && node.op != Op::kMatMul);
    if (scores) return {access.group, Pattern::kRepeated};
    if (node.kind() == OpKind::kElementwise || reshapes_[node.id]) return access;
    if (unpacks_in_place(node)) return access;
    if (node.kind() == OpKind::kDecoding) return unaligned(Pattern::kRepeated);
    if (node.op == Op::kReduce) return {access.group, Pattern::kAligned, access.level + 1};
    // A block of attention reads its queries once.
    if (decisions_[node.id].in_attention && operand == 0) return unaligned(Pattern::kOnce);
    if (node.kind() == OpKind::kContraction) return unaligned(Pattern::kMatMulOperand);
    if (node.op == Op::kGather) return operand == 0 ? unaligned(Pattern::kRepeated) : access;
    if (node.op != Op::kView) return unaligned(Pattern::kOnce);

    if (access.pattern == Pattern::kAligned && access.level == 0 && half_of_pairs(node)) {
      return {.group = access.group, .in_pairs = true};
    }
    if (access.pattern == Pattern::kAligned && access.level >= 0) {
      const auto width = row_broadcast_width(node);
      if (width && access.level == 0) return {access.group, Pattern::kAligned, -1, *width};
      if (width == groups_[access.group].row_width) return {access.group, Pattern::kAligned, 0};
    }
    return unaligned(is_injective_view(node) ? Pattern::kOnce : Pattern::kRepeated);
  }

  const Function& function_;
  FusionOptions options_;
  std::vector<Ancestry> ancestry_;
  std::vector<bool> reshapes_;
  std::vector<std::vector<Access>> accesses_;
  std::vector<bool> in_memory_;
  std::vector<bool> summed_;
  std::vector<FusionDecision> decisions_;
  std::unordered_map<const Node*, AttentionPattern> attentions_;
  std::vector<Group> groups_;
};

}  // namespace

std::string_view describe(FusionStop stop) {
  switch (stop) {
    case FusionStop::kNone: return "";
    case FusionStop::kNeededInMemory: return "it is an output, or a later step needs it in memory";
    case FusionStop::kSeveralReaders: return "several kernels read it";
    case FusionStop::kMatMulOperand: return "a matmul reads it once for each tile";
    case FusionStop::kReadRepeatedly: return "its reader would compute each element several times";
    case FusionStop::kReadOutOfOrder: return "its reader takes it in another order";
    case FusionStop::kSecondMatMul: return "its reader's kernel already has a matmul";
    case FusionStop::kMatMulAndReduction: return "a matmul and a reduction cannot share a kernel";
    case FusionStop::kOtherRows: return "its reader works on other rows";
    case FusionStop::kOwnKernel: return "a scatter, scan or sort ends its kernel";
    case FusionStop::kOtherPartition: return "its reader is in a later partition";
    case FusionStop::kTooLarge: return "its reader's kernel is full";
    case FusionStop::kDisabled: return "fusion is disabled";
  }
  return "";
}

bool joins_few_channels(const Node& node) {
  constexpr size_t kMostPieces = 4;
  constexpr int64_t kLanes = 8;
  const auto is_whole = [](Value piece) {
    return exact_quotient(piece.size(-1), kLanes).has_value();
  };
  return node.op == Op::kConcat && node.get<attr::Concat>().axis == node.type().rank() - 1 &&
         node.operands.size() <= kMostPieces && std::ranges::all_of(node.operands, is_whole);
}

bool reads_from_memory(const Node& node, size_t operand) {
  if (node.op == Op::kConv) return operand > 0;
  return operand == 0 && (node.op == Op::kScatter || node.op == Op::kSort);
}

FusionPlan plan_fusion(const Function& function, const FusionOptions& options) {
  return Planner(function, options).run();
}

}  // namespace graphc
