#include "codegen/kernel/epilogue.h"

#include <fmt/core.h>

#include "ir/index_map.h"
#include "ir/kernel_description.h"

namespace graphc::kernel {

EpilogueForm lower_epilogue(const Function& body, const SharedSizes& sizes, Vectors widest) {
  const KernelDescription& description = description_of(body);
  if (description.part(Role::kSweptColumns)) return lower_swept_epilogue(body, sizes, widest);
  const Value gate = description.part(Role::kGate);
  const DType sums = arithmetic_type(description.anchor().type().dtype);
  const Size products = description.anchor().type().element_count();
  const int each = !gate ? 1 : products == 2 * gate.type().element_count() ? 2 : 4;
  const Size columns = floor_div(sizes.columns, each);
  // A GPU's template hands over one vector of sums at most, and the host's two.
  widest.lanes /= widest.aligned ? each : std::max(each / 2, 1);
  const auto attempt = [&](Vectors vectors) -> std::optional<EpilogueForm> {
    const int lanes = vectors.lanes;
    const int step = exact_quotient(columns, lanes) ? lanes * each : 1;
    Lowering lowering(vectors);
    const Size row =
        sizes.row(lowering.loop_index("batch", sizes.batch), lowering.loop_index("m", sizes.rows));
    const Size position = row * columns + lowering.vector_index(step > 1 ? "vector" : "n", columns);
    // A template hands over a vector, even of one element.
    lowering.give(description.anchor(),
                  {lanes == 1 ? "product[0]" : "product", sums, Level::kLoop, lanes > 1});
    for (const auto& [role, view] : description.parts) {
      if (role != Role::kGate) continue;
      const Size first =
          apply_index_map(view.node->get<attr::IndexMap>().expression, view.shape(), 0);
      const std::string element = fmt::format(
          "product[{}{}]", lanes > 1 ? fmt::format("{} * lane + ", each) : "", first.value());
      lowering.give(*view.node, {element, sums, lanes > 1 ? Level::kLane : Level::kLoop});
    }
    for (int result = 0; result < std::ssize(body.results()); ++result) {
      lowering.store(body, result, position);
    }
    Block block = lowering.finish_block();
    if (!lowering.is_regular()) return std::nullopt;
    return EpilogueForm{lowering.program(), std::move(block), lanes * each, step, sums};
  };
  return with_widest_vectors(widest, columns, !gate, attempt);
}

}  // namespace graphc::kernel
