#include "codegen/kernel/forms.h"

#include <algorithm>

#include "core/error.h"

namespace graphc::kernel {
namespace {

// Tries ever narrower vectors until `attempt` gives a result, as it must for one lane.
template <typename Attempt>
auto with_widest_vectors(int most_lanes, Size extent, const Attempt& attempt) {
  for (int lanes = most_lanes; lanes > 1; lanes /= 2) {
    if (!exact_quotient(extent, lanes)) continue;
    if (auto form = attempt(lanes)) return std::move(*form);
  }
  return std::move(*attempt(1));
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

void add_pass(RowForm& form, Lowering& lowering, const Node& node, Size position, bool keep,
              bool per_lane = false) {
  const Op combiner = node.get<attr::Combine>().combiner;
  Block block = lowering.finish_block(lowering.element(node.operands[0], position), keep);
  const Variable total{total_name(combiner, form.passes.size()), arithmetic_type(node.type().dtype),
                       Level::kOuter, per_lane};
  form.passes.push_back({std::move(block), combiner, lowering.give(node, total)});
}

// The operand is [batch, outer, inner], with `depth_is_inner` for A and not for B.
struct OperandAxes {
  Value value;
  std::string_view free_name;  // "m" or "n"
  Size batch;
  Size free_extent;
  Size depth;
  bool depth_is_inner;
};

struct OperandAttempt {
  OperandForm form;
  bool regular;
  bool contiguous;
};

OperandAttempt try_operand(const OperandAxes& axes, bool along_depth, int lanes) {
  Lowering lowering(lanes);
  const Size batch = lowering.loop_index("batch", axes.batch);
  const std::string_view along_name = along_depth ? "k" : axes.free_name;
  const Size along = lowering.vector_index(lanes > 1 ? "vector" : along_name,
                                           along_depth ? axes.depth : axes.free_extent);
  const Size k = along_depth ? along : lowering.loop_index("k", axes.depth);
  const Size free = along_depth ? lowering.loop_index(axes.free_name, axes.free_extent) : along;
  const Size position = axes.depth_is_inner ? (batch * axes.free_extent + free) * axes.depth + k
                                            : (batch * axes.depth + k) * axes.free_extent + free;
  Block block = lowering.finish_block(lowering.element(axes.value, position));

  const std::vector<Variable>& variables = lowering.program().variables;
  const auto is_load = [](const Variable& v) { return std::holds_alternative<Load>(v.definition); };
  const auto is_checked = [](const Variable& v) {
    return std::holds_alternative<CheckedIndex>(v.definition);
  };
  const Variable& result = variables[block.result];
  const bool in_memory = is_load(result) && result.dtype == axes.value.dtype() &&
                         (result.is_vector || lanes == 1) &&
                         std::count_if(variables.begin(), variables.end(), is_load) == 1 &&
                         std::none_of(variables.begin(), variables.end(), is_checked);
  return {{lowering.program(), std::move(block), along_depth, in_memory},
          lowering.is_regular(),
          lanes > 1 ? lowering.has_vector_load() : lowering.reads_contiguously_along(along)};
}

// `directions` are the values of along_depth to try, the preferred one first.
OperandForm lower_operand(const OperandAxes& axes, int most_lanes,
                          std::initializer_list<bool> directions) {
  for (int lanes = most_lanes; lanes >= 1; lanes /= 2) {
    for (const bool along_depth : directions) {
      if (!exact_quotient(along_depth ? axes.depth : axes.free_extent, lanes)) continue;
      OperandAttempt attempt = try_operand(axes, along_depth, lanes);
      if (attempt.regular && attempt.contiguous) return std::move(attempt.form);
    }
  }
  return try_operand(axes, *directions.begin(), 1).form;
}

ProductSizes sizes_of(const Node& matmul) {
  const Value a = matmul.operands[0];
  return {product(std::span(a.shape()).first(a.rank() - 2)), a.size(-2),
          matmul.operands[1].size(-1), a.size(-1)};
}

OperandAxes left_axes(const Node& matmul) {
  const ProductSizes sizes = sizes_of(matmul);
  return {matmul.operands[0], "m", sizes.batch, sizes.rows, sizes.depth, true};
}

OperandAxes right_axes(const Node& matmul) {
  const ProductSizes sizes = sizes_of(matmul);
  return {matmul.operands[1], "n", sizes.batch, sizes.columns, sizes.depth, false};
}

EpilogueForm lower_epilogue(const Node& matmul, Value result, int most_lanes) {
  const ProductSizes sizes = sizes_of(matmul);
  return with_widest_vectors(
      most_lanes, sizes.columns, [&](int lanes) -> std::optional<EpilogueForm> {
        Lowering lowering(lanes);
        const Size row = lowering.loop_index("batch", sizes.batch) * sizes.rows +
                         lowering.loop_index("m", sizes.rows);
        const Size n = lowering.vector_index(lanes > 1 ? "vector" : "n", sizes.columns);
        // A template hands over a vector, even of one element, unless it never has more.
        const bool indexed = lanes == 1 && most_lanes > 1;
        lowering.give(matmul,
                      {indexed ? "product[0]" : "product", DType::kF32, Level::kLoop, lanes > 1});
        const Size position = row * sizes.columns + n;
        Block block = lowering.finish_block(lowering.element(result, position));
        if (!lowering.is_regular()) return std::nullopt;
        return EpilogueForm{lowering.program(), std::move(block),
                            floor_div(position, lanes) * lanes};
      });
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

MapForm lower_map(const Function& body, int most_lanes) {
  const Value root = body.results()[0];
  const Size count = root.type().element_count();
  return with_widest_vectors(most_lanes, count, [&](int lanes) -> std::optional<MapForm> {
    Lowering lowering(lanes);
    Block block =
        lowering.finish_block(lowering.element(root, lowering.vector_index("item", count)));
    if (!lowering.is_regular()) return std::nullopt;
    return MapForm{lowering.program(), std::move(block), floor_div(count, lanes)};
  });
}

ScatterForm lower_scatter(const Node& scatter) {
  const Value updates = scatter.operands[1];
  const Size count = updates.type().element_count();
  Lowering lowering(1);
  const Size item = lowering.vector_index("item", count);
  const Address address = lowering.indexed_address(scatter, item);
  Block block = lowering.finish_block(lowering.element(updates, item));
  return {{lowering.program(), std::move(block), count},
          address,
          scatter.get<attr::Indexing>().combiner};
}

RowForm lower_rows(const Function& body, int most_lanes, const std::function<bool(Size)>& keep) {
  const Value root = body.results()[0];
  const RowForm domain = row_domain(*anchor_of(body));
  return with_widest_vectors(most_lanes, domain.width, [&](int lanes) -> std::optional<RowForm> {
    RowForm form = domain;
    form.columns = floor_div(form.width, lanes);
    form.writes_whole_rows = root.type().element_count() != form.rows;
    Lowering lowering(lanes, Level::kOuter);
    if (form.width.range().min < 1) lowering.keep_loads_in_loop();
    const Size row = lowering.outer_index("row", form.rows);
    const Size column = lowering.vector_index("column", form.width);
    const Size position = row * form.width + column;
    for (const auto& node : body.nodes()) {
      if (node->op == Op::kReduce) add_pass(form, lowering, *node, position, keep(form.columns));
    }
    form.contiguous =
        lanes > 1 ? lowering.has_vector_load() : lowering.reads_contiguously_along(column);
    if (!form.writes_whole_rows) lowering.leave_loops();
    form.output =
        lowering.finish_block(lowering.element(root, form.writes_whole_rows ? position : row));
    if (lanes > 1 && (!lowering.is_regular() || !form.contiguous)) return std::nullopt;
    form.program = lowering.program();
    return form;
  });
}

RowForm lower_side_by_side_rows(const Function& body, int most_lanes) {
  const auto never = [](Size) { return false; };
  const Value root = body.results()[0];
  const RowForm domain = row_domain(*anchor_of(body));
  if (root.type().element_count() != domain.rows) return lower_rows(body, 1, never);
  return with_widest_vectors(most_lanes, domain.rows, [&](int lanes) -> std::optional<RowForm> {
    if (lanes == 1) return lower_rows(body, 1, never);
    RowForm form = domain;
    form.rows = floor_div(domain.rows, lanes);
    form.writes_whole_rows = false;
    Lowering lowering(lanes, Level::kOuter);
    if (form.width.range().min < 1) lowering.keep_loads_in_loop();
    const Size row = lowering.vector_index("row", domain.rows, Level::kOuter);
    const Size position = row * form.width + lowering.loop_index("column", form.width);
    for (const auto& node : body.nodes()) {
      if (node->op == Op::kReduce) add_pass(form, lowering, *node, position, false, true);
    }
    lowering.leave_loops();
    form.output = lowering.finish_block(lowering.element(root, row));
    form.program = lowering.program();
    return lowering.is_regular() ? std::optional(form) : std::nullopt;
  });
}

RowForm lower_scan(const Node& scan) {
  RowForm form = row_domain(scan);
  Lowering lowering(1);
  const Size row = lowering.outer_index("row", form.rows);
  add_pass(form, lowering, scan, row * form.width + lowering.vector_index("column", form.width),
           false);
  form.program = lowering.program();
  return form;
}

MatmulForm lower_matmul(const Function& body, const Node& matmul, int most_operand_lanes,
                        int most_output_lanes) {
  return {matmul.operands[0].dtype(), sizes_of(matmul),
          lower_operand(left_axes(matmul), most_operand_lanes, {true, false}),
          lower_operand(right_axes(matmul), most_operand_lanes, {false, true}),
          lower_epilogue(matmul, body.results()[0], most_output_lanes)};
}

AttentionForm lower_attention(const Function& body, const AttentionPattern& pattern,
                              int most_operand_lanes, int most_output_lanes) {
  const Node& scores = *pattern.scores;
  const Node& output = *pattern.output;
  return {scores.operands[0].dtype(),
          sizes_of(scores),
          sizes_of(output),
          lower_operand(left_axes(scores), most_operand_lanes, {true}),
          lower_operand(right_axes(scores), most_operand_lanes, {true}),
          lower_operand(right_axes(output), most_operand_lanes, {false}),
          lower_epilogue(scores, pattern.logits, 1),
          lower_epilogue(output, body.results()[0], most_output_lanes),
          pattern.nan_rows_are_zero,
          pattern.masked_rows_are_zero};
}

}  // namespace graphc::kernel
