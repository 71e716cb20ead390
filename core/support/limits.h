// How much an input may ask for, so that a small file cannot take all time, memory or stack. Each
// limit is far above real models. docs/limits.md states them. No header includes this one, so that
// changing a limit rebuilds little.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "core/support/error.h"

namespace graphc::limits {

struct Limit {
  int64_t most;
  std::string_view what;
  std::string_view way_out;

  bool allows(auto count) const { return std::cmp_less_equal(count, most); }
  std::string refusal() const {
    return fmt::format("over the limit of {} {}; {}", most, what, way_out);
  }
  void check(auto count) const {
    if (!allows(count)) throw InputError("over the limit of {} {}; {}", most, what, way_out);
  }
};

inline constexpr std::string_view kDamaged = "no exporter writes that, so export the model again";

// Graphs.
inline constexpr Limit kNodes = {
    1'000'000, "nodes, with calls inlined and short loops unrolled",
    "split the model, or write what repeats as a loop with a variable count"};
inline constexpr Limit kPrimitives = {10'000'000, "primitive operators", "split the model"};
inline constexpr Limit kNameBytes = {int64_t{1} << 28, "bytes of node names, with calls inlined",
                                     "shorten the names"};
inline constexpr Limit kRank = {64, "axes in a tensor", "merge some of them"};
inline constexpr Limit kNesting = {100, "levels of nested subgraphs, calls, lists or brackets",
                                   "flatten them, and remove any recursive call"};
inline constexpr Limit kListItems = {100'000, "items in a list of tensors or sizes",
                                     "keep them in one tensor"};
inline constexpr Limit kOperatorRepeats = {10'000, "repeats that one operator unrolls",
                                           "write them as a loop"};

// Size expressions.
inline constexpr std::string_view kFixSizes = "fix the sizes with --shape or --dim";
inline constexpr Limit kSizeNesting = {256, "levels of nesting in a size", kFixSizes};
inline constexpr Limit kSizeTerms = {2048, "terms in a size", kFixSizes};
inline constexpr Limit kSizeFactors = {256, "factors in a term of a size", kFixSizes};
inline constexpr Limit kSizeLength = {100'000, "operations in a size or an index",
                                      "fix the sizes with --shape or --dim, or reshape less often"};

// Parsers.
inline constexpr Limit kOperatorChain = {1000, "operators in a row", kDamaged};
inline constexpr Limit kExpressionParts = {200'000, "parts in an expression", kDamaged};
inline constexpr Limit kBoundItems = {5'000'000, "items in all lists of a graph", kDamaged};
inline constexpr Limit kJsonNesting = {2000, "levels of nesting in JSON", kDamaged};
inline constexpr Limit kJsonValues = {100'000'000, "values in JSON", "split the model"};
inline constexpr Limit kPickleSteps = {10'000'000, "instructions in a pickle",
                                       "save only model.state_dict(), or use safetensors"};

// Manifests. Calls, branches and loops nest together.
inline constexpr Limit kStepNesting = {500, "levels of nested steps", "compile the model again"};
inline constexpr Limit kSteps = {50'000'000, "steps and buffers, with calls inlined",
                                 "split the model"};

// What compressed, sparse or repeated data of `stored_bytes` may expand to.
constexpr Limit expansion_of(uint64_t stored_bytes, std::string_view way_out) {
  constexpr int64_t kAlways = int64_t{1} << 30;
  constexpr int64_t kRatio = 100;
  return {kAlways + kRatio * static_cast<int64_t>(stored_bytes), "bytes once expanded", way_out};
}

// Past these two, a value is computed when the model runs, and nothing is refused.
// How far a folded constant may outgrow the weights.
inline constexpr int64_t kFoldedGrowthBytes = int64_t{64} << 20;
// The multiplications of one folded matmul or convolution.
inline constexpr int64_t kFoldedMultiplications = int64_t{1} << 34;

}  // namespace graphc::limits
