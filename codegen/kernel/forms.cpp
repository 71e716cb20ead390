#include "codegen/kernel/forms.h"

#include <algorithm>

#include "core/support/error.h"
#include "ir/dependencies.h"
#include "ir/index_map.h"

namespace graphc::kernel {
namespace {

Sweep sweep_of(std::span<const Size> shape, int axes) {
  const size_t inner = std::min<size_t>(axes, shape.size());
  return {product(shape.first(shape.size() - inner)), product(shape.last(inner))};
}

// Of the results that are stored once for each row, or of the others.
std::vector<int> results_of_rows(const Function& body, bool once_a_row) {
  const Size rows = row_domain(body).rows;
  std::vector<int> results;
  for (int result = 0; result < std::ssize(body.results()); ++result) {
    const Size count = stored_value(body.results()[result]).type().element_count();
    if ((count == rows) == once_a_row) results.push_back(result);
  }
  return results;
}

std::optional<Block> store_in_rows(Lowering& lowering, const Function& body, bool once_a_row,
                                   Size position) {
  const std::vector<int> results = results_of_rows(body, once_a_row);
  if (results.empty()) return std::nullopt;
  if (once_a_row) lowering.leave_loops();
  for (const int result : results) lowering.store(body, result, position);
  return lowering.finish_block();
}

std::string total_name(Op combiner, size_t pass) {
  std::string_view stem = combiner == Op::kAdd ? "sum" : "product";
  if (combiner == Op::kMin || combiner == Op::kMax) stem = info(combiner).name;
  return fmt::format("row_{}{}", stem, pass + 1);
}

void add_pass(RowForm& form, Lowering& lowering, const Node& node, Size position, bool keep,
              bool per_lane = false) {
  const Op combiner = node.get<attr::Combine>().combiner;
  Block block = lowering.finish_block(lowering.element(node.operands[0], position), keep);
  const Variable total{total_name(combiner, form.passes.size()), arithmetic_type(node.type().dtype),
                       Level::kOuter, per_lane};
  form.passes.push_back({std::move(block), combiner, lowering.give(node, total)});
}

// The sweep's runs are `stride` apart, from `start` on.
MapForm lower_runs(const Function& body, Vectors widest, Sweep sweep, Size start, Size stride) {
  return with_widest_vectors(
      widest, sweep.run, true, [&](Vectors vectors) -> std::optional<MapForm> {
        Lowering lowering(vectors);
        sweep.lanes = vectors.lanes;
        const Size position = lowering.loop_index("group", sweep.groups) * stride + start +
                              lowering.vector_index("item", sweep.run);
        for (int result = 0; result < std::ssize(body.results()); ++result) {
          lowering.store(body, result, position);
        }
        Block block = lowering.finish_block();
        if (!lowering.is_regular()) return std::nullopt;
        return MapForm{lowering.program(), std::move(block), sweep};
      });
}

}  // namespace

MapForm lower_map(const Function& body, Vectors widest, int axes) {
  const Sweep sweep = sweep_of(stored_value(body.results()[0]).shape(), axes);
  return lower_runs(body, widest, sweep, 0, sweep.run);
}

std::vector<MapForm> lower_map_by_pieces(const Function& body, Vectors widest) {
  const Shape& shape = stored_value(body.results()[0]).shape();
  const auto concat = std::ranges::find_if(body.nodes(), [&](const auto& node) {
    return node->op == Op::kConcat && node->type().shape == shape;
  });
  if (concat == body.nodes().end()) return {};
  const int axes = static_cast<int>(shape.size()) - (*concat)->get<attr::Concat>().axis;
  const Size stride = sweep_of(shape, axes).run;
  std::vector<MapForm> forms;
  Size start;
  for (const Value piece : (*concat)->operands) {
    const Sweep sweep = sweep_of(piece.shape(), axes);
    if (sweep.run != 0) forms.push_back(lower_runs(body, widest, sweep, start, stride));
    start += sweep.run;
  }
  return forms;
}

ScatterForm lower_scatter(const Node& scatter) {
  const Value updates = scatter.operands[1];
  const Size count = updates.type().element_count();
  Lowering lowering({});
  const Size item = lowering.vector_index("item", count);
  const Address address = lowering.indexed_address(scatter, item);
  Block block = lowering.finish_block(lowering.element(updates, item));
  return {{lowering.program(), std::move(block), {1, count}},
          address,
          scatter.get<attr::Indexing>().combiner};
}

RowForm row_domain(const Function& body) {
  const Node& anchor = description_of(body).anchor();
  const std::span<const Size> shape = anchor.operands[0].shape();
  const size_t kept = shape.size() - anchor.get<attr::Combine>().axes;
  const Size width = product(shape.subspan(kept));
  return {.rows = product(shape.first(kept)), .width = width, .columns = width};
}

bool writes_whole_rows(const Function& body) {
  return !results_of_rows(body, false).empty();
}

bool writes_along_rows(const Function& body) {
  const Node& anchor = description_of(body).anchor();
  const Shape& shape = anchor.operands[0].shape();
  return std::ranges::any_of(results_of_rows(body, false), [&](int result) {
    const Value root = body.results()[result];
    if (!root.is(Op::kPlace) || stored_value(root).shape() != shape) return true;
    const auto strided = as_strided(root.node->get<attr::Place>().position, shape);
    return !strided || std::count(strided->strides.begin(),
                                  strided->strides.begin() + anchor.type().rank(), Size(1)) == 0;
  });
}

bool sums_own_products(const Function& body, const Node& total) {
  if (total.get<attr::Combine>().combiner != Op::kAdd || !is_float(total.type().dtype))
    return false;
  const std::vector<int> uses = count_uses(body);
  const Node* term = total.operands[0].node;
  while (term->op == Op::kView && uses[term->id] == 1) term = term->operands[0].node;
  return term->op == Op::kMul && uses[term->id] == 1;
}

RowForm lower_rows(const Function& body, Vectors widest, const std::function<bool(Size)>& keep) {
  const RowForm domain = row_domain(body);
  return with_widest_vectors(
      widest, domain.width, false, [&](Vectors vectors) -> std::optional<RowForm> {
        const int lanes = vectors.lanes;
        RowForm form = domain;
        form.columns = floor_div(form.width, lanes);
        Lowering lowering(vectors, Level::kOuter);
        if (form.width.range().min < 1) lowering.keep_loads_in_loop();
        form.row = lowering.outer_index("row", form.rows);
        const Size column = lowering.vector_index("column", form.width);
        const Size position = form.row * form.width + column;
        for (const auto& node : body.nodes()) {
          if (node->op != Op::kReduce) continue;
          add_pass(form, lowering, *node, position, keep(form.columns));
          form.passes.back().sums_products = sums_own_products(body, *node);
        }
        form.contiguous =
            lanes > 1 ? lowering.has_vector_load() : lowering.reads_contiguously_along(column);
        form.each_element = store_in_rows(lowering, body, false, position);
        form.each_row = store_in_rows(lowering, body, true, form.row);
        if (lanes > 1 && (!lowering.is_regular() || !form.contiguous)) return std::nullopt;
        form.program = lowering.program();
        return form;
      });
}

RowForm lower_side_by_side_rows(const Function& body, Vectors widest, int axes) {
  if (writes_along_rows(body)) return lower_rows(body, {}, [](Size) { return false; });
  const RowForm domain = row_domain(body);
  Sweep sweep = sweep_of(description_of(body).anchor().type().shape, axes);
  return with_widest_vectors(
      widest, sweep.run, true, [&](Vectors vectors) -> std::optional<RowForm> {
        RowForm form = domain;
        sweep.lanes = vectors.lanes;
        form.side_by_side = sweep;
        Lowering lowering(vectors, Level::kOuter);
        if (form.width.range().min < 1) lowering.keep_loads_in_loop();
        const Size row = lowering.outer_index("group", sweep.groups) * sweep.run +
                         lowering.vector_index("row", sweep.run, Level::kOuter);
        const Size position = row * form.width + lowering.loop_index("column", form.width);
        for (const auto& node : body.nodes()) {
          if (node->op != Op::kReduce) continue;
          add_pass(form, lowering, *node, position, false, vectors.lanes > 1);
          form.passes.back().sums_products = sums_own_products(body, *node);
        }
        form.each_element = store_in_rows(lowering, body, false, position);
        form.each_row = store_in_rows(lowering, body, true, row);
        form.program = lowering.program();
        return lowering.is_regular() ? std::optional(form) : std::nullopt;
      });
}

RowForm lower_scan(const Function& body) {
  RowForm form = row_domain(body);
  Lowering lowering({});
  form.row = lowering.outer_index("row", form.rows);
  const Size position = form.row * form.width + lowering.vector_index("column", form.width);
  add_pass(form, lowering, description_of(body).anchor(), position, false);
  lowering.store(body, 0, position);
  form.each_element = lowering.finish_block();
  form.program = lowering.program();
  return form;
}

}  // namespace graphc::kernel
