#include "codegen/kernel/forms.h"

#include <algorithm>

#include "core/support/error.h"
#include "ir/dependencies.h"

namespace graphc::kernel {
namespace {

Sweep sweep_of(std::span<const Size> shape, int axes) {
  const size_t inner = std::min<size_t>(axes, shape.size());
  return {product(shape.first(shape.size() - inner)), product(shape.last(inner))};
}

RowForm row_domain(const Node& node) {
  const std::span<const Size> shape = node.operands[0].shape();
  const size_t kept = shape.size() - node.get<attr::Combine>().axes;
  const Size width = product(shape.subspan(kept));
  return {.rows = product(shape.first(kept)), .width = width, .columns = width};
}

std::string total_name(Op combiner, size_t pass) {
  std::string_view stem = combiner == Op::kAdd ? "sum" : "product";
  if (combiner == Op::kMin || combiner == Op::kMax) stem = info(combiner).name;
  return fmt::format("row_{}{}", stem, pass + 1);
}

bool sums_own_products(const Function& body, const Node& total) {
  if (total.get<attr::Combine>().combiner != Op::kAdd || !is_float(total.type().dtype))
    return false;
  const std::vector<int> uses = count_uses(body);
  const Node* term = total.operands[0].node;
  while (term->op == Op::kView && uses[term->id] == 1) term = term->operands[0].node;
  return term->op == Op::kMul && uses[term->id] == 1;
}

void add_pass(RowForm& form, Lowering& lowering, const Node& node, Size position, bool keep,
              bool per_lane = false) {
  const Op combiner = node.get<attr::Combine>().combiner;
  Block block = lowering.finish_block(lowering.element(node.operands[0], position), keep);
  const Variable total{total_name(combiner, form.passes.size()), arithmetic_type(node.type().dtype),
                       Level::kOuter, per_lane};
  form.passes.push_back({std::move(block), combiner, lowering.give(node, total)});
}

}  // namespace

const Node* anchor_of(const Function& body) {
  for (auto node = body.nodes().rbegin(); node != body.nodes().rend(); ++node) {
    const OpKind kind = (*node)->kind();
    if (kind == OpKind::kContraction || kind == OpKind::kReduction || kind == OpKind::kStandalone) {
      return node->get();
    }
  }
  return nullptr;
}

MapForm lower_map(const Function& body, Vectors widest, int axes) {
  const Value root = body.results()[0];
  Sweep sweep = sweep_of(root.shape(), axes);
  return with_widest_vectors(
      widest, sweep.run, true, [&](Vectors vectors) -> std::optional<MapForm> {
        Lowering lowering(vectors);
        sweep.lanes = vectors.lanes;
        const Size position = lowering.loop_index("group", sweep.groups) * sweep.run +
                              lowering.vector_index("item", sweep.run);
        Block block = lowering.finish_block(lowering.element(root, position));
        if (!lowering.is_regular()) return std::nullopt;
        return MapForm{lowering.program(), std::move(block), sweep,
                       lowering.at_first_lane(position)};
      });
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

RowForm lower_rows(const Function& body, Vectors widest, const std::function<bool(Size)>& keep) {
  const Value root = body.results()[0];
  const RowForm domain = row_domain(*anchor_of(body));
  return with_widest_vectors(
      widest, domain.width, false, [&](Vectors vectors) -> std::optional<RowForm> {
        const int lanes = vectors.lanes;
        RowForm form = domain;
        form.columns = floor_div(form.width, lanes);
        form.writes_whole_rows = root.type().element_count() != form.rows;
        Lowering lowering(vectors, Level::kOuter);
        if (form.width.range().min < 1) lowering.keep_loads_in_loop();
        const Size row = lowering.outer_index("row", form.rows);
        const Size column = lowering.vector_index("column", form.width);
        const Size position = row * form.width + column;
        for (const auto& node : body.nodes()) {
          if (node->op != Op::kReduce) continue;
          add_pass(form, lowering, *node, position, keep(form.columns));
          form.passes.back().sums_products = sums_own_products(body, *node);
        }
        form.contiguous =
            lanes > 1 ? lowering.has_vector_load() : lowering.reads_contiguously_along(column);
        if (!form.writes_whole_rows) lowering.leave_loops();
        form.output =
            lowering.finish_block(lowering.element(root, form.writes_whole_rows ? position : row));
        if (lanes > 1 && (!lowering.is_regular() || !form.contiguous)) return std::nullopt;
        form.program = lowering.program();
        form.output_offset = form.writes_whole_rows ? lowering.at_first_lane(position) : row;
        return form;
      });
}

RowForm lower_side_by_side_rows(const Function& body, Vectors widest, int axes) {
  const Value root = body.results()[0];
  const Node& anchor = *anchor_of(body);
  const RowForm domain = row_domain(anchor);
  if (root.type().element_count() != domain.rows) {
    return lower_rows(body, {}, [](Size) { return false; });
  }
  Sweep sweep = sweep_of(anchor.type().shape, axes);
  return with_widest_vectors(
      widest, sweep.run, true, [&](Vectors vectors) -> std::optional<RowForm> {
        RowForm form = domain;
        form.writes_whole_rows = false;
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
        lowering.leave_loops();
        form.output = lowering.finish_block(lowering.element(root, row));
        form.program = lowering.program();
        form.output_offset = lowering.at_first_lane(row);
        return lowering.is_regular() ? std::optional(form) : std::nullopt;
      });
}

RowForm lower_scan(const Node& scan) {
  RowForm form = row_domain(scan);
  Lowering lowering({});
  const Size row = lowering.outer_index("row", form.rows);
  form.output_offset = row * form.width + lowering.vector_index("column", form.width);
  add_pass(form, lowering, scan, form.output_offset, false);
  form.program = lowering.program();
  return form;
}

}  // namespace graphc::kernel
