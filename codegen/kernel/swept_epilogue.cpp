// An epilogue whose results are made from ranges of the columns: see
// passes/fusion/split_epilogue.h. Each range has code of its own.
#include <algorithm>

#include "codegen/kernel/epilogue.h"
#include "core/support/error.h"
#include "ir/index_map.h"
#include "ir/kernel_description.h"

namespace graphc::kernel {
namespace {

struct ColumnRange {
  int64_t first;
  int64_t groups;
  int each;
  std::vector<std::pair<int, const Node*>> results;  // each with the view that sweeps it
};

std::vector<ColumnRange> ranges_of(const KernelDescription& description) {
  std::vector<ColumnRange> ranges;
  auto range = ranges.end();
  int result = 0;
  for (const auto& [role, view] : description.parts) {
    if (role == Role::kSweptResult) range->results.emplace_back(result++, view.node);
    if (role != Role::kSweptColumns) continue;
    const Size map = view.node->get<attr::IndexMap>().expression;
    const ColumnRange own{as_strided(map, view.shape())->offset.value(), view.size(1).value(),
                          static_cast<int>(view.size(2).value())};
    range = std::ranges::find_if(ranges, [&](const ColumnRange& other) {
      return other.first == own.first && other.groups == own.groups && other.each == own.each;
    });
    if (range == ranges.end()) range = ranges.insert(range, own);
  }
  return ranges;
}

Size swept_position(const Node& view, const std::vector<Size>& at) {
  const std::vector<Size> own = coordinates(view.type().shape);
  SizeSubstitution values;
  for (size_t axis = 0; axis < own.size(); ++axis) {
    if (own[axis] != 0) values[own[axis]] = at[axis];
  }
  return recombine(view.get<attr::IndexMap>().expression.substitute(values));
}

std::optional<EpilogueForm> lower_range(const Function& body, const ProductSizes& sizes,
                                        const ColumnRange& range, Vectors products) {
  const int lanes = products.lanes / range.each;
  if (lanes == 0 || range.first % products.lanes != 0 || range.groups % lanes != 0) {
    return std::nullopt;
  }
  const Node& product = description_of(body).anchor();
  const DType sums = arithmetic_type(product.type().dtype);
  Lowering lowering({lanes, products.aligned});
  const Size row = lowering.loop_index("m", sizes.rows);
  const Size group = lowering.vector_index("vector", range.groups);
  lowering.give_by_position(product, [&](Size position) -> std::optional<Variable> {
    const auto member =
        (recombine(position) - (row * sizes.columns + range.first + group * range.each)).constant();
    if (!member || *member < 0 || *member >= range.each) return std::nullopt;
    if (lanes == 1) return Variable{fmt::format("product[{}]", *member), sums, Level::kLoop};
    if (range.each == 1) return Variable{"product", sums, Level::kLoop, true};
    return Variable{fmt::format("product[{} * lane + {}]", range.each, *member), sums,
                    Level::kLane};
  });
  for (const auto& [result, view] : range.results) {
    for (int member = 0; member < range.each; ++member) {
      lowering.store(body, result, swept_position(*view, {row, group, member}));
    }
  }
  Block block = lowering.finish_block();
  if (!lowering.is_regular()) return std::nullopt;
  return EpilogueForm{.program = lowering.program(),
                      .block = std::move(block),
                      .products = products.lanes,
                      .step = products.lanes,
                      .sums = sums,
                      .first_column = range.first,
                      .end_column = range.first + range.groups * range.each};
}

}  // namespace

EpilogueForm lower_swept_epilogue(const Function& body, const ProductSizes& sizes, Vectors widest) {
  const std::vector<ColumnRange> ranges = ranges_of(description_of(body));
  // The host's templates hand over two vectors for results that are made in pairs.
  if (!widest.aligned && std::ranges::all_of(ranges, [](auto& range) { return range.each > 1; })) {
    widest.lanes *= 2;
  }
  for (; widest.lanes >= 1; widest.lanes /= 2) {
    if (!exact_quotient(sizes.columns, widest.lanes)) continue;
    EpilogueForm form{.products = widest.lanes};
    for (const ColumnRange& range : ranges) {
      std::optional<EpilogueForm> part = lower_range(body, sizes, range, widest);
      if (!part) break;
      form.sums = part->sums;
      form.ranges.push_back(std::move(*part));
    }
    if (form.ranges.size() == ranges.size()) return form;
  }
  throw InternalError("an epilogue reads sums outside their group");
}

}  // namespace graphc::kernel
