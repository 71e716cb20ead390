#include "passes/fusion/fusion_plan.h"

#include <algorithm>
#include <unordered_set>

#include "core/support/hash.h"
#include "ir/dependencies.h"
#include "ir/encoding.h"
#include "ir/index_map.h"
#include "passes/analysis/rows.h"
#include "passes/analysis/stores.h"
#include "passes/fusion/ancestry.h"
#include "passes/fusion/chosen_product.h"
#include "passes/fusion/position_formulas.h"

namespace graphc {
namespace {

// Bounds a kernel's registers, arguments and compile time.
constexpr int kLargestKernel = 96;
constexpr size_t kMostRecomputations = 4;
// A kernel over fewer rows than this leaves most of a device idle, unless the rows are short.
constexpr int64_t kManyRows = 64;
constexpr int64_t kShortRow = 1024;
constexpr int kNever = INT32_MAX;

// Which elements of a value a kernel reads, from the most fusable way to the least.
enum class Pattern : uint8_t {
  kAligned,        // in the root's order; see Access::level
  kOnce,           // each at most once, in another order
  kRepeated,       // some more than once
  kMatMulOperand,  // once for each tile
  kOfManyTiles,    // the same, and so often that a launch to narrow them costs less
};

struct Access {
  int group = 0;
  Pattern pattern = Pattern::kAligned;
  // 0: one element for each of the root's. -1: one for each row of the root, `width` wide.
  // 1: a row of elements for each of the root's.
  int level = 0;
  Size width;
  size_t path = 0;        // tells unaligned accesses apart
  bool in_gates = false;  // several neighbouring products for each element

  bool operator==(const Access&) const = default;
};

struct Group {
  const Node* root = nullptr;  // the kernel runs in its place
  int results = 1;
  int cost = 0;
  bool has_matmul = false;
  std::optional<int> row_level;  // the level of its reductions' results
  Size row_width;
  Size rows;
};

bool is_kernel_work(const Node& node) {
  return node.kind() != OpKind::kHostStep && node.kind() != OpKind::kNested &&
         node.op != Op::kParameter && node.op != Op::kConstant && node.op != Op::kEmpty;
}

// Whether a GPU certainly reads the operand from its cache for eight tiles or more, and tens of
// megabytes in all. Only what is narrow in memory can be copied without passing through registers.
bool has_many_tiles(const Node& product, size_t operand) {
  constexpr int64_t kLeastReaders = 1024;
  constexpr int64_t kLeastProducts = int64_t{1} << 32;
  if (product.op != Op::kMatMul || product.device != Device::kCuda) return false;
  const int64_t readers = product.value().size(operand == 0 ? -1 : -2).range().min;
  return readers >= kLeastReaders &&
         product.operands[operand].type().element_count().range().min >= kLeastProducts / readers;
}

class Planner {
 public:
  Planner(const Function& function, const FusionOptions& options)
      : function_(function),
        options_(options),
        ancestry_(study_ancestry(function)),
        accesses_(function.nodes().size()),
        needed_at_(function.nodes().size(), kNever),
        decisions_(function.nodes().size()) {}

  FusionPlan run() {
    for (size_t id = 0; id < decisions_.size(); ++id) decisions_[id].free = ancestry_[id].free;
    if (options_.fuse && options_.attention) find_attention();
    if (options_.fuse) find_chosen_products();
    if (options_.fuse) find_split_epilogues();
    for (const Value result : function_.results()) need(result, kNever - 1);
    for (size_t id = decisions_.size(); id-- > 0;) decide(*function_.nodes()[id]);
    return {std::move(decisions_), std::move(attentions_), std::move(splits_)};
  }

 private:
  // Attention is fused only if nothing else needs its scores or probabilities. In a chain, the
  // product that ends one attention cannot also begin the next.
  void find_attention() {
    const std::vector<int> uses = count_uses(function_);
    std::vector<Value> terms;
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
        if (member->kind() != OpKind::kElementwise) continue;
        terms.insert(terms.end(), member->operands.begin(), member->operands.end());
      }
    }
    std::erase_if(terms, [&](Value term) { return decisions_[term.node->id].in_attention; });
    const std::vector<bool> is_position = find_position_formulas(function_, terms);
    for (size_t id = 0; id < decisions_.size(); ++id) decisions_[id].free |= is_position[id];
  }

  // The gather then stands for the product.
  void find_chosen_products() {
    const std::vector<int> uses = count_uses(function_);
    for (const auto& node : function_.nodes()) {
      const std::vector<const Node*> chain = match_chosen_product(*node);
      const auto is_own = [&](const Node* link) {
        return uses[link->id] == 1 && !attentions_.contains(link);
      };
      if (chain.empty() || !std::ranges::all_of(chain, is_own)) continue;
      chooses_.insert(node.get());
      for (const Node* link : chain) decisions_[link->id].free = true;
    }
  }

  // Views stay free, and so follow their readers.
  void find_split_epilogues() {
    const EpilogueSplitter splitter(function_);
    for (const auto& node : function_.nodes()) {
      std::optional<SplitEpilogue> split = splitter.match(*node);
      if (!split || !split->in_order || attentions_.contains(node.get())) continue;
      std::vector<const Node*> members = split->interior;
      members.push_back(node.get());
      const auto is_taken = [&](const Node* member) {
        return decisions_[member->id].in_attention || split_roots_.contains(member);
      };
      if (std::ranges::any_of(members, is_taken)) continue;
      const Node* root = split->sweeps.back().result;
      for (const Node* member : members) {
        if (member->op != Op::kView) split_roots_[member] = root;
      }
      splits_[root] = std::move(*split);
    }
  }

  // What it takes from outside is read once for each member of a group.
  void join_split_epilogue(const Node& node, const Node& root) {
    if (&node == &root) {
      split_groups_[&root] = static_cast<int>(groups_.size());
      groups_.push_back({.root = &root, .results = kMostResults, .has_matmul = true});
    }
    FusionDecision& decision = decisions_[node.id];
    decision.free = false;
    if (std::ranges::count(splits_.at(&root).sweeps, &node, &ColumnSweep::result) > 0) {
      decision.stop = FusionStop::kNeededInMemory;
      if (&node != &root) store_by(root, node);
    }
    join(node, {split_groups_.at(&root), Pattern::kRepeated});
  }

  // Its readers in the kernel must see what the later ones will.
  void store_by(const Node& root, const Node& node) {
    decisions_[node.id].stored_by = &root;
    decisions_[node.id].rounded =
        is_half(node.type().dtype) && node.op != Op::kCast && !is_store(node);
  }

  void need(Value value, int at) {
    int& first = needed_at_[value.node->id];
    first = std::min(first, at);
  }

  bool is_in_memory(const Node& node) const { return needed_at_[node.id] != kNever; }

  void decide(const Node& node) {
    FusionDecision& decision = decisions_[node.id];
    std::vector<Access> accesses = std::move(accesses_[node.id]);
    decision.live = !accesses.empty() || is_in_memory(node) || !is_kernel_work(node);
    if (!decision.live) return;
    if (!is_kernel_work(node)) {
      decision.stop = FusionStop::kNeededInMemory;
      for (const Value operand : node.operands) need(operand, node.id);
      return;
    }
    if (const auto root = split_roots_.find(&node); root != split_roots_.end()) {
      return join_split_epilogue(node, *root->second);
    }
    if (is_in_memory(node)) {
      decision.stop = FusionStop::kNeededInMemory;
    } else if (!decision.free) {
      decision.stop = refusal(node, accesses);
    }
    if (const std::optional<Access> first = access_that_stores(node, accesses)) {
      Group& group = groups_[first->group];
      ++group.results;
      store_by(*group.root, node);
      return join(node, *first);
    }
    if (decision.stop != FusionStop::kNone) {
      if (!decision.free) accesses.clear();
      if (ancestry_[node.id].reshapes) {
        need(node.operands[0], needed_at_[node.id]);  // the same buffer serves
      } else {
        accesses.push_back({.group = static_cast<int>(groups_.size())});
        groups_.push_back({&node});
      }
    }
    const auto is_elsewhere = [&](const Access& one) { return one.group != accesses[0].group; };
    decision.rounded = may_stay_unrounded(node) && std::ranges::any_of(accesses, is_elsewhere);
    for (const Access& access : accesses) join(node, access);
  }

  // A value that must go to memory needs no kernel of its own if its first reader can compute it in
  // order. Everything else then reads it later, so there can be no cycle.
  std::optional<Access> access_that_stores(const Node& node,
                                           const std::vector<Access>& accesses) const {
    const FusionDecision& decision = decisions_[node.id];
    if (decision.free || decision.stop == FusionStop::kNone || accesses.empty())
      return std::nullopt;
    const Access& first = *std::ranges::min_element(
        accesses, {}, [&](const Access& access) { return groups_[access.group].root->id; });
    const Group& group = groups_[first.group];
    const auto is_another = [&](const Access& one) {
      return one.group == first.group && one != first;
    };
    const bool stores = first.pattern == Pattern::kAligned && !first.in_gates &&
                        group.root->id < needed_at_[node.id] && group.results < kMostResults &&
                        std::ranges::none_of(accesses, is_another) &&
                        node.type().element_count() != 0 &&
                        group.root->type().element_count() != 0 &&
                        refusal(node, {first}) == FusionStop::kNone && loses_nothing(node, first);
    return stores ? std::optional(first) : std::nullopt;
  }

  // Whether the kernel can take what the node's own would hold, and would spread it as widely.
  bool loses_nothing(const Node& node, const Access& access) const {
    const Group& group = groups_[access.group];
    if (access.level < 0 && node.op != Op::kReduce &&
        (group.row_level != access.level || group.row_width != access.width)) {
      return false;
    }
    const Node* anchor = ancestry_[node.id].nearest_anchor;
    if (anchor == nullptr) {
      return access.level < 1 || typical_value(group.rows) >= kManyRows ||
             typical_value(group.row_width) <= kShortRow;
    }
    if (anchor->op != Op::kReduce) return matmul_refusal(access) == FusionStop::kNone;
    Access rows = access;
    if (anchor->type().element_count() != node.type().element_count()) {
      rows = {access.group, Pattern::kAligned, access.level - 1, reduced_width(*anchor)};
    }
    return reduction_refusal(*anchor, rows) == FusionStop::kNone;
  }

  // A kernel holds 16-bit floats as f32, and fuses the products that it sums.
  bool may_stay_unrounded(const Node& node) const {
    if (node.op != Op::kAdd && node.op != Op::kSub && node.op != Op::kMul) return false;
    const DType dtype = node.type().dtype;
    return is_half(dtype) || (is_float(dtype) && node.op == Op::kMul && ancestry_[node.id].summed);
  }

  FusionStop refusal(const Node& node, const std::vector<Access>& accesses) const {
    if (!options_.fuse) return FusionStop::kDisabled;
    if (node.kind() == OpKind::kStore) return FusionStop::kNeededInMemory;
    if (node.kind() == OpKind::kStandalone) return FusionStop::kOwnKernel;
    const Access& first = accesses.front();
    const Group& group = groups_[first.group];
    Pattern worst = accesses.size() > 1 ? Pattern::kRepeated : Pattern::kAligned;
    for (const Access& access : accesses) {
      if (access.group != first.group) return FusionStop::kSeveralReaders;
      worst = std::max(worst, access.pattern);
    }
    if (group.root->partition != node.partition) return FusionStop::kOtherPartition;
    const Ancestry& ancestry = ancestry_[node.id];
    if (worst >= Pattern::kMatMulOperand && !ancestry.from_weights &&
        (worst == Pattern::kOfManyTiles || !converts_stored_value(node))) {
      return FusionStop::kMatMulOperand;
    }
    if (node.kind() == OpKind::kReduction || node.kind() == OpKind::kContraction ||
        chooses_.contains(&node)) {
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
      const bool wasteful = info(node.op).expensive || ancestry.anchored || ancestry.turns ||
                            is_enlarged_resampling(node, group) ||
                            accesses.size() > kMostRecomputations;
      if (wasteful) return FusionStop::kReadRepeatedly;
    }
    // A producer's own kernel writes the value in order and at no extra cost.
    if (worst == Pattern::kOnce && ancestry.anchored) return FusionStop::kReadOutOfOrder;
    return FusionStop::kNone;
  }

  // The first step of a resize. Gathered elements cost the host more than a trip to its cache.
  static bool is_enlarged_resampling(const Node& node, const Group& group) {
    constexpr int64_t kLeastElements = 1 << 14;
    const auto weighs_gathered = [](Value term) {
      return term.is(Op::kMul) && term.node->operands[0].is(Op::kGather);
    };
    const int64_t elements = typical_value(node.type().element_count());
    return node.device == Device::kHost && std::ranges::any_of(node.operands, weighs_gathered) &&
           elements >= kLeastElements &&
           typical_value(group.root->type().element_count()) >= 2 * elements;
  }

  // Such as an input, or a cache of keys that is also an output.
  bool converts_stored_value(const Node& node) const {
    return node.op == Op::kCast &&
           (node.operands[0].is(Op::kParameter) || is_in_memory(*node.operands[0].node));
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
    return node.kind() == OpKind::kLeaf || node.op == Op::kView || node.op == Op::kPlace ? 0 : 1;
  }

  void join(const Node& node, const Access& access) {
    Group& group = groups_[access.group];
    group.cost += cost(node);
    if (node.kind() == OpKind::kContraction || chooses_.contains(&node)) group.has_matmul = true;
    if (node.op == Op::kReduce && !decisions_[node.id].in_attention) {
      group.row_level = access.level;
      group.row_width = reduced_width(node);
      group.rows = node.type().element_count();
    }
    for (size_t which = 0; which < node.operands.size(); ++which) {
      const Node& source = *node.operands[which].node;
      if (reads_from_memory(node, which)) {
        need(node.operands[which], group.root->id);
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
    if (node.kind() == OpKind::kElementwise || ancestry_[node.id].reshapes) return access;
    if (is_store(node)) return access;
    if (unpacks_in_place(node)) return access;
    if (node.kind() == OpKind::kDecoding) return unaligned(Pattern::kRepeated);
    if (node.op == Op::kReduce) return {access.group, Pattern::kAligned, access.level + 1};
    // A block of attention reads its queries once.
    if (decisions_[node.id].in_attention && operand == 0) return unaligned(Pattern::kOnce);
    if (node.kind() == OpKind::kContraction || (chooses_.contains(&node) && operand == 1)) {
      return unaligned(has_many_tiles(node, operand) ? Pattern::kOfManyTiles
                                                     : Pattern::kMatMulOperand);
    }
    if (node.op == Op::kGather) return operand == 0 ? unaligned(Pattern::kRepeated) : access;
    if (node.op != Op::kView) return unaligned(Pattern::kOnce);

    if (access.pattern == Pattern::kAligned && access.level == 0 && is_gate(node)) {
      return {.group = access.group, .in_gates = true};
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
  std::vector<std::vector<Access>> accesses_;
  std::vector<int> needed_at_;  // the id of the first node that must find it in memory
  std::vector<FusionDecision> decisions_;
  std::unordered_map<const Node*, AttentionPattern> attentions_;
  std::unordered_set<const Node*> chooses_;
  std::unordered_map<const Node*, SplitEpilogue> splits_;
  std::unordered_map<const Node*, const Node*> split_roots_;  // by member
  std::unordered_map<const Node*, int> split_groups_;         // by root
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
    case FusionStop::kOwnKernel:
      return "a scatter, a scan or a routine such as a sort ends its kernel";
    case FusionStop::kOtherPartition: return "its reader is in a later partition";
    case FusionStop::kTooLarge: return "its reader's kernel is full";
    case FusionStop::kDisabled: return "fusion is disabled";
  }
  return "";
}

bool reads_from_memory(const Node& node, size_t operand) {
  if (node.op == Op::kConv || node.op == Op::kPlace) return operand > 0;
  if (node.op == Op::kScan || (node.op == Op::kScatter && operand == 1 && !is_store(node))) {
    return lies_across_memory(node.operands[operand]);
  }
  return operand == 0 && (node.op == Op::kScatter || node.op == Op::kPoolRegions);
}

FusionPlan plan_fusion(const Function& function, const FusionOptions& options) {
  return Planner(function, options).run();
}

}  // namespace graphc
