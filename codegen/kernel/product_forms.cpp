#include "codegen/kernel/product_forms.h"

#include <algorithm>

#include "codegen/kernel/causal_mask.h"
#include "core/support/error.h"
#include "ir/index_map.h"

namespace graphc::kernel {
namespace {

constexpr int64_t kMostGroupedQueries = 64;

// The operand is [batch, outer, inner], with `depth_is_inner` for A and not for B.
struct OperandAxes {
  Value value;
  std::string_view free_name;  // "m" or "n"
  Size batch;
  Size free_extent;
  Size depth;
  bool depth_is_inner;
  int64_t batch_step = 1;  // it is the same in this many batches in a row, which count as one

  Size extent(bool along_depth) const { return along_depth ? depth : free_extent; }
};

struct OperandAttempt {
  OperandForm form;
  bool regular;
  bool contiguous;
  bool whole_lines;  // of one lane: each line lies in one piece
};

bool is_in_memory(const Program& program, VariableId result, DType dtype) {
  const std::vector<VariableId> loads = program.loads_behind(result);
  for (VariableId id = 0; id < std::ssize(program.variables); ++id) {
    const Variable& variable = program.variables[id];
    if (std::holds_alternative<CheckedIndex>(variable.definition)) return false;
    const auto* load = std::get_if<Load>(&variable.definition);
    if (load == nullptr) continue;
    if (std::ranges::find(loads, id) == loads.end() || variable.dtype != dtype ||
        load->lanes_sharing > 1 || (!variable.is_vector && program.lanes > 1)) {
      return false;
    }
  }
  return !loads.empty();
}

bool lies_in_whole_lines(const Program& program, Size along) {
  return std::ranges::all_of(program.variables, [&](const Variable& variable) {
    if (const auto* load = std::get_if<Load>(&variable.definition)) {
      return !(load->offset - along).mentions(along);
    }
    const auto* coordinate = std::get_if<Coordinate>(&variable.definition);
    return coordinate == nullptr || !coordinate->expression.mentions(along);
  });
}

OperandAttempt try_operand(const OperandAxes& axes, bool along_depth, Vectors vectors) {
  Lowering lowering(vectors);
  const Size batch = lowering.loop_index("batch", axes.batch) * axes.batch_step;
  const std::string_view along_name = along_depth ? "k" : axes.free_name;
  const Size along =
      lowering.vector_index(vectors.lanes > 1 ? "vector" : along_name, axes.extent(along_depth));
  const Size k = along_depth ? along : lowering.loop_index("k", axes.depth);
  const Size free = along_depth ? lowering.loop_index(axes.free_name, axes.free_extent) : along;
  const Size position = axes.depth_is_inner ? (batch * axes.free_extent + free) * axes.depth + k
                                            : (batch * axes.depth + k) * axes.free_extent + free;
  Block block = lowering.finish_block(lowering.element(axes.value, position));
  const Program& program = lowering.program();
  const bool in_memory = is_in_memory(program, block.result, axes.value.dtype());
  return {{program, std::move(block), along_depth, in_memory},
          lowering.is_regular(),
          vectors.lanes > 1 ? lowering.has_vector_load() : lowering.reads_contiguously_along(along),
          along.is_symbol() && lies_in_whole_lines(program, along)};
}

int longest_run(const OperandAxes& axes, bool along_depth) {
  constexpr int64_t kLongestRun = 512;  // that the templates take
  const Size extent = axes.extent(along_depth);
  for (int64_t run = std::min(extent.range().max, kLongestRun); run > 1; --run) {
    if (!exact_quotient(extent, run)) continue;
    const OperandAttempt attempt = try_operand(axes, along_depth, {static_cast<int>(run), false});
    if (attempt.regular && attempt.form.in_memory) return static_cast<int>(run);
  }
  return 1;
}

// `directions` are the values of along_depth to try, the preferred one first.
OperandForm lower_operand(const OperandAxes& axes, Vectors widest,
                          std::initializer_list<bool> directions) {
  const auto in_vectors = [&] {
    for (int lanes = widest.lanes; lanes >= 1; lanes /= 2) {
      for (const bool along_depth : directions) {
        if (!exact_quotient(axes.extent(along_depth), lanes)) continue;
        OperandAttempt attempt = try_operand(axes, along_depth, {lanes, widest.aligned});
        if (attempt.regular && attempt.contiguous) return std::move(attempt.form);
      }
    }
    return try_operand(axes, *directions.begin(), {}).form;
  };
  OperandForm form = in_vectors();
  if (widest.aligned || !form.in_memory) return form;
  OperandAttempt scalar = try_operand(axes, form.along_depth, {});
  scalar.form.run = scalar.whole_lines ? 0 : longest_run(axes, form.along_depth);
  return std::move(scalar.form);
}

// With a `group`, that many batches in a row count as one with more rows.
ProductSizes sizes_of(const Node& matmul, int64_t group = 1) {
  const Value a = matmul.operands[0];
  return {floor_div(product(std::span(a.shape()).first(a.rank() - 2)), group), a.size(-2) * group,
          matmul.operands[1].size(-1), a.size(-1)};
}

OperandAxes left_axes(const Node& matmul, int64_t group = 1) {
  const ProductSizes sizes = sizes_of(matmul, group);
  return {matmul.operands[0], "m", sizes.batch, sizes.rows, sizes.depth, true};
}

OperandAxes right_axes(const Node& matmul, int64_t group = 1) {
  const ProductSizes sizes = sizes_of(matmul, group);
  return {matmul.operands[1], "n", sizes.batch, sizes.columns, sizes.depth, false, group};
}

// Whether each `group` batches in a row have the same right operand.
bool shares_right_operand(const Node& matmul, int64_t group) {
  const Value operand = matmul.operands[1];
  const auto groups = exact_quotient(sizes_of(matmul).batch, group);
  if (!operand.is(Op::kView) || !groups) return false;
  const Size member = Size::index("member", group);
  const Size count = operand.size(-2) * operand.size(-1);
  const Size position =
      (Size::index("batch", *groups) * group + member) * count + Size::index("element", count);
  return !apply_index_map(operand.node->get<attr::IndexMap>().expression, operand.shape(), position)
              .mentions(member);
}

int64_t heads_sharing_keys(const Node& scores, const Node& output) {
  const auto queries = sizes_of(scores).rows.constant();
  for (int64_t group = queries > 0 ? kMostGroupedQueries / *queries : 1; group > 1; --group) {
    if (shares_right_operand(scores, group) && shares_right_operand(output, group)) return group;
  }
  return 1;
}

EpilogueForm lower_score(const KernelDescription& description, const ProductSizes& sizes) {
  Lowering lowering({});
  const Size row =
      lowering.loop_index("batch", sizes.batch) * sizes.rows + lowering.loop_index("m", sizes.rows);
  const Size position = row * sizes.columns + lowering.vector_index("n", sizes.columns);
  lowering.give(*description.part(Role::kScores).node, {"product", DType::kF32, Level::kLoop});
  Block block = lowering.finish_block(lowering.element(description.part(Role::kLogits), position));
  return {lowering.program(), std::move(block)};
}

std::optional<Format> byte_float_format(Value operand) {
  if (!operand.is(Op::kUnpack)) return std::nullopt;
  const Format format = operand.node->get<attr::Unpack>().format;
  return info(format).small_float && bits_of(format) == 8 ? std::optional(format) : std::nullopt;
}

}  // namespace

int buffer_of(Value data) {
  if (data.is(Op::kView)) data = data.node->operands[0];
  return data.node->get<attr::Parameter>().position;
}

MatmulForm lower_matmul(const Function& body, ProductVectors widest) {
  const KernelDescription& description = description_of(body);
  const Node& matmul = description.anchor();
  MatmulForm form{matmul.operands[0].dtype(), sizes_of(matmul)};
  form.a = widest.operands.aligned
               ? lower_operand(left_axes(matmul), widest.operands, {true, false})
               : lower_operand(left_axes(matmul), widest.operands, {true});
  if (const Value panels = description.part(Role::kPanels)) {
    form.b_panels = buffer_of(panels);
  } else {
    form.b = lower_operand(right_axes(matmul), widest.operands, {false, true});
  }
  form.epilogue = lower_epilogue(body, form.sizes, widest.results);
  form.b_encoding = encoding_of(matmul.operands[1]);
  if (byte_float_format(matmul.operands[1])) form.a_format = byte_float_format(matmul.operands[0]);
  return form;
}

AttentionForm lower_attention(const Function& body, ProductVectors widest) {
  const KernelDescription& description = description_of(body);
  const Node& scores = *description.part(Role::kScores).node;
  const Node& output = description.anchor();
  const int64_t group = heads_sharing_keys(scores, output);
  AttentionForm form{scores.operands[0].dtype(), sizes_of(scores, group), sizes_of(output, group)};
  form.q = lower_operand(left_axes(scores, group), widest.operands, {true});
  form.k = lower_operand(right_axes(scores, group), widest.operands, {true});
  form.v = lower_operand(right_axes(output, group), widest.operands, {false});
  form.score = lower_score(description, form.scores);
  form.epilogue = lower_epilogue(body, form.output, widest.results);
  form.visible_keys =
      first_masked_key(form.score.program, form.score.block.result,
                       Size::index("m", form.scores.rows), Size::index("n", form.scores.columns))
          .value_or(form.scores.columns);
  form.nan_rows_are_zero = static_cast<bool>(description.part(Role::kNanRowGuard));
  form.masked_rows_are_zero = static_cast<bool>(description.part(Role::kMaskedRowGuard));
  return form;
}

ConvolutionForm lower_convolution(const Function& body, ProductVectors widest) {
  const Node& conv = description_of(body).anchor();
  const auto pixels = [](Value image) { return product(std::span(image.shape()).first(3)); };
  const Value x = conv.operands[0];
  const ProductSizes sizes{1, pixels(conv.value()), conv.value().size(-1), x.size(-1)};
  GRAPHC_CHECK(conv.operands.size() == 3, "a convolution has no transformed weights");
  return {sizes.columns,
          lower_operand({x, "m", 1, pixels(x), x.size(-1), true}, widest.operands, {true}),
          buffer_of(conv.operands[1]), buffer_of(conv.operands[2]),
          lower_epilogue(body, sizes, widest.results)};
}

}  // namespace graphc::kernel
