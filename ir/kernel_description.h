// What fusion decided about a kernel. It belongs to the kernel's body, and the emitters read it and
// match no pattern themselves. Where each result is stored is in the body too: as a `place` says,
// or else in a buffer of its own.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace graphc {

enum class KernelKind : uint8_t {
  kMap,
  kRows,
  kMatMul,
  kAttention,
  kConvolution,
  kScatter,
  kScan,
  kRoutine,  // a sort, or another of the routines in ir/op.h
  kChain,    // host kernels that take turns, a band of lines at a time
};

// What a value of the body is to the kernel's template.
enum class Role : uint8_t {
  kAnchor,  // the last product or reduction, or the scatter, scan or routine; a map has none
  kIdleIf,  // a scalar index; where it is not 0, the kernel is not launched
  // A product's.
  kGate,  // a view through which the epilogue reads one of each two or four neighbouring sums
  // Two views, both [rows, groups, members], for each result that is made from a range of columns:
  // of the product, and of what the result stores. A group's elements need only that group's sums.
  kSweptColumns,
  kSweptResult,
  kPrologue,    // a fusion that is idle for few rows, and that this kernel then does itself
  kStaged,      // the parameter that otherwise holds the prologue's result
  kChosenRows,  // a gather that keeps one batch's product for each row; no other is computed
  // Attention's.
  kScores,          // the first product
  kLogits,          // what the softmax takes
  kNanRowGuard,     // makes zeros of a row whose probabilities are NaN
  kMaskedRowGuard,  // makes zeros of a row whose logits are all -inf
  kSink,            // for each row, the logit of one more key whose value is zero
  // A chain's, for each stage but the first: an index with an element for each of its lines, which
  // gives the first or the last line that it needs of the stage before.
  kFirstLine,
  kLastLine,
};

std::string_view to_string(KernelKind kind);
std::string_view to_string(Role role);
std::optional<KernelKind> parse_kernel_kind(std::string_view name);
std::optional<Role> parse_role(std::string_view name);

struct KernelDescription {
  struct Part {
    Role role;
    Value value;
  };

  KernelKind kind = KernelKind::kMap;
  std::vector<Part> parts;

  // The first value with the role, or none.
  Value part(Role role) const;
  bool has(Role role, Value value) const;
  const Node& anchor() const { return *part(Role::kAnchor).node; }
  bool is_product() const { return kind == KernelKind::kMatMul || kind == KernelKind::kAttention; }

  // The same, for a copy of the body.
  KernelDescription moved(const std::function<Value(Value)>& copy_of) const;
};

// Of a fusion's body.
const KernelDescription& description_of(const Function& body);

// 0 for a kernel that always runs.
Size idle_condition(const Function& body);
// Of a prologue: a block takes them in turn, and keeps them in its shared memory.
int64_t most_staged_rows(int64_t row_bytes);

// What a result of a kernel's body computes: the elements that a `place` or a scatter stores, or
// else the result itself.
Value stored_value(Value result);

// The tensor of which a scatter or a `place` changes some elements, or none.
Value updated_value(Value result);

}  // namespace graphc
