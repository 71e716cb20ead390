// The forms that a kernel without a product takes, lowered to the kernel IR with the widest vectors
// that fit. The comments name the index variables that the emitter must define.
#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "codegen/kernel/lowering.h"
#include "ir/kernel_description.h"

namespace graphc::kernel {

// How a result is cut into vectors: `group` counts runs of elements, and the form's own index
// counts the vectors in a run. If they overlap, it is the first element of one instead.
struct Sweep {
  Size groups = 1;
  Size run;
  int lanes = 1;

  bool overlaps() const { return !exact_quotient(run, lanes); }
  Size vectors() const { return floor_div(run, lanes); }
};

inline constexpr int kAllAxes = std::numeric_limits<int>::max();

// `item` is the sweep's index.
struct MapForm {
  Program program;
  Block block;
  Sweep sweep;
};
// The runs are the last `axes` axes of the first result.
MapForm lower_map(const Function& body, Vectors widest, int axes);
// The same with a form for each piece of the runs that a concatenation makes, so that none tests
// which piece it is in. Gives none unless the result is in the shape of one.
std::vector<MapForm> lower_map_by_pieces(const Function& body, Vectors widest);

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
  bool sums_products = false;  // that nothing else reads, so that they need no rounding
};

// `row` counts rows, and `column` the vectors in one.
struct RowForm {
  Program program;
  Size rows;
  Size width;
  Size columns;
  std::vector<RowPass> passes;
  // They store the results that have an element for each of the row's, and for each row.
  std::optional<Block> each_element;
  std::optional<Block> each_row;
  bool contiguous = false;  // along the row
  Size row;
  std::optional<Sweep> side_by_side;  // with it, `row` is its index and `column` counts elements
};

// One running float loses digits as it grows. With more terms than this, an emitter must help it.
inline constexpr int64_t kLongestFloatSum = 4096;
inline bool is_float_sum(const RowForm& form, const RowPass& pass) {
  return pass.combiner == Op::kAdd && form.program.variables[pass.total].dtype == DType::kF32;
}

// The sizes of a body's rows, and no code.
RowForm row_domain(const Function& body);
bool writes_whole_rows(const Function& body);
// The same, unless the rows are placed side by side.
bool writes_along_rows(const Function& body);
// As RowPass::sums_products, for one of the body's reductions.
bool sums_own_products(const Function& body, const Node& total);

// `keep` says, given the vectors in a row, whether values stay in registers between passes.
RowForm lower_rows(const Function& body, Vectors widest, const std::function<bool(Size)>& keep);
// For rows that lie side by side in memory, as in pooling. The runs are the last `axes` axes of the
// reduction's result. A kernel that writes along rows is lowered as above, with one lane.
RowForm lower_side_by_side_rows(const Function& body, Vectors widest, int axes);
RowForm lower_scan(const Function& body);

}  // namespace graphc::kernel
