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

bool is_gate(const Node& view) {
  if (view.op != Op::kView || !view.operands[0].is(Op::kMatMul)) return false;
  const Value product = view.operands[0];
  const Size count = view.type().element_count();
  for (const int gates : {2, 4}) {
    if (!exact_quotient(product.size(-1), gates)) break;
    if (product.type().element_count() != gates * count) continue;
    const Size element = Size::index("element", count);
    const Size first =
        apply_index_map(view.get<attr::IndexMap>().expression, view.type().shape, element) -
        gates * element;
    return first.is_constant() && first.value() >= 0 && first.value() < gates;
  }
  return false;
}

}  // namespace graphc
