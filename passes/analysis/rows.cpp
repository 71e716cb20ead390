#include "passes/analysis/rows.h"

#include "ir/index_map.h"

namespace graphc {

Size reduced_width(const Node& reduce) {
  return product(std::span(reduce.operands[0].shape()).last(reduce.get<attr::Combine>().axes));
}

std::optional<Size> row_broadcast_width(const Node& view) {
  if (view.op != Op::kView) return std::nullopt;
  const Size count = view.type().element_count();
  const auto width = exact_quotient(count, view.operands[0].type().element_count());
  if (!width) return std::nullopt;
  const Size element = Size::index("element", count);
  const Size source =
      apply_index_map(view.get<attr::IndexMap>().expression, view.type().shape, element);
  const bool one_row = *width == count && source == 0;
  return one_row || source == floor_div(element, *width) ? width : std::nullopt;
}

std::optional<int> half_of_pairs(const Node& view) {
  if (view.op != Op::kView || !view.operands[0].is(Op::kMatMul)) return std::nullopt;
  const Value product = view.operands[0];
  const Size count = view.type().element_count();
  if (!exact_quotient(product.size(-1), 2) || product.type().element_count() != 2 * count) {
    return std::nullopt;
  }
  const Size element = Size::index("element", count);
  const Size half =
      apply_index_map(view.get<attr::IndexMap>().expression, view.type().shape, element) -
      2 * element;
  return half == 0 || half == 1 ? std::optional<int>(half.value()) : std::nullopt;
}

}  // namespace graphc
