// Recognizes a matmul whose columns go separate ways: to several results, in other layouts, and
// with neighbouring sums combined. So one kernel projects queries, keys and values, rotates the
// first two, and appends the last two to their caches.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace graphc {

inline constexpr int kMostResults = 4;  // of any kernel

// How the epilogue makes one result from a range of the columns. Each of the range's `groups` holds
// `each` neighbouring sums, and gives as many elements.
struct ColumnSweep {
  const Node* result = nullptr;
  int64_t first = 0;
  Shape shape;    // [rows, groups, each]
  Size position;  // in the value that the result stores, over coordinates(shape)
};

struct SplitEpilogue {
  const Node* product = nullptr;
  std::vector<const Node*> interior;   // after the product, results included, in running order
  std::vector<ColumnSweep> sweeps;     // in the order of their results
  std::vector<const Node*> side_work;  // what the interior needs of the nodes after the product
  bool in_order = false;               // nothing else reads a result before the last is made
};

class EpilogueSplitter {
 public:
  explicit EpilogueSplitter(const Function& function);

  std::optional<SplitEpilogue> match(const Node& product) const;
  // The distance between the columns that meet, if it would match once those were neighbours.
  std::optional<int64_t> distance_to_close(const Node& product) const;

 private:
  class Matcher;

  const Function& function_;
  std::vector<int> uses_;
  std::vector<std::vector<const Node*>> readers_;
};

// Where a column goes when, in each block of twice the distance, the halves are interleaved.
Size interleaved(Size column, int64_t distance);

// Moves the nodes of each split epilogue together, so that it is in order. Null if all are.
FunctionRef gather_split_epilogues(const Function& function);

}  // namespace graphc
