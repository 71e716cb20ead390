// The forms that a kernel takes, lowered to the kernel IR with the widest vectors that fit.
// The comments name the index variables that the emitter must define.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "codegen/kernel/lowering.h"
#include "passes/attention_pattern.h"

namespace graphc::kernel {

// The node that decides a body's form: its last matmul or reduction, or its scatter, scan or sort.
const Node* anchor_of(const Function& body);

// `item` counts vectors of the result.
struct MapForm {
  Program program;
  Block block;
  Size items;
};
MapForm lower_map(const Function& body, int most_lanes);

// `item` counts updates.
struct ScatterForm {
  MapForm updates;
  Address address;
  std::optional<Op> combiner;
};
ScatterForm lower_scatter(const Node& scatter);

// One loop along the row: the operand of a reduction or a scan, and where its total goes.
struct RowPass {
  Block block;
  Op combiner = Op::kAdd;
  VariableId total = kNone;
};

// `row` counts rows, and `column` the vectors in one.
struct RowForm {
  Program program;
  Size rows;
  Size width;
  Size columns;
  std::vector<RowPass> passes;
  Block output;
  bool writes_whole_rows = true;  // otherwise one element for each row
  bool contiguous = false;        // along the row

  // Where the current vector of the output starts.
  Size vector_offset() const {
    if (!writes_whole_rows) return Size::index("row", rows) * program.lanes;
    return Size::index("row", rows) * width + Size::index("column", columns) * program.lanes;
  }
};
// `keep` says, given the vectors in a row, whether values stay in registers between passes.
RowForm lower_rows(const Function& body, int most_lanes, const std::function<bool(Size)>& keep);
// For rows that lie side by side in memory, as in pooling: `row` counts vectors of rows, and
// `column` elements. A kernel that writes whole rows gets one lane.
RowForm lower_side_by_side_rows(const Function& body, int most_lanes);
RowForm lower_scan(const Node& scan);

// Indexed by `batch` and by two of `m`, `n` and `k`. The one that vectors run along is counted in
// vectors, as `vector`.
struct OperandForm {
  Program program;
  Block block;
  bool along_depth = true;
  bool in_memory = false;  // the block's result is its only load
};

// The sizes of a product of [batch, rows, depth] and [batch, depth, columns].
struct ProductSizes {
  Size batch;
  Size rows;
  Size columns;
  Size depth;
};

// What follows a product. It reads `product`, at `batch`, `m` and `n`; `vector` counts along `n`.
struct EpilogueForm {
  Program program;
  Block block;
  Size output_offset;
};

struct MatmulForm {
  DType dtype = DType::kF32;
  ProductSizes sizes;
  OperandForm a;
  OperandForm b;
  EpilogueForm epilogue;
};
MatmulForm lower_matmul(const Function& body, const Node& matmul, int most_operand_lanes,
                        int most_output_lanes);

// Two products. Their operands' vectors run along the features, and between them `score` turns one
// `product` into a logit.
struct AttentionForm {
  DType dtype = DType::kF32;
  ProductSizes scores;
  ProductSizes output;
  OperandForm q;
  OperandForm k;
  OperandForm v;
  EpilogueForm score;
  EpilogueForm epilogue;
  bool nan_rows_are_zero = false;
  bool masked_rows_are_zero = false;
};
AttentionForm lower_attention(const Function& body, const AttentionPattern& pattern,
                              int most_operand_lanes, int most_output_lanes);

}  // namespace graphc::kernel
