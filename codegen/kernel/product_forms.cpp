#include "codegen/kernel/product_forms.h"

#include <algorithm>

#include "codegen/kernel/cuda_weights.h"
#include "core/support/error.h"
#include "ir/casts.h"
#include "ir/index_map.h"
#include "passes/weights/cuda_packing.h"
#include "passes/weights/packing.h"

namespace graphc::kernel {
namespace {

// A left operand is [batch, m, k], and a right one [batch, k, n].
struct OperandAxes {
  Value value;
  SharedSizes sizes;
  bool is_left;
  bool by_columns = false;  // a right operand's value is [batch, columns, depth]

  std::string_view free_name() const { return is_left ? "m" : "n"; }
  Size extent(bool along_depth) const {
    return along_depth ? sizes.depth : is_left ? sizes.rows : sizes.columns;
  }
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
  const SharedSizes& sizes = axes.sizes;
  const Size batch = lowering.loop_index("batch", sizes.batch);
  const std::string_view along_name = along_depth ? "k" : axes.free_name();
  const Size along =
      lowering.vector_index(vectors.lanes > 1 ? "vector" : along_name, axes.extent(along_depth));
  const Size k = along_depth ? along : lowering.loop_index("k", sizes.depth);
  const Size free = along_depth ? lowering.loop_index(axes.free_name(), axes.extent(false)) : along;
  const Size position = axes.is_left ? sizes.row(batch, free) * sizes.depth + k
                        : axes.by_columns
                            ? (batch * sizes.columns + free) * sizes.depth + k
                            : (batch * sizes.heads * sizes.depth + k) * sizes.columns + free;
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

ChoiceForm lower_choice(Value chosen) {
  Lowering lowering({});
  const Size position = lowering.loop_index("m", chosen.size(0)) * chosen.size(1);
  Block block = lowering.finish_block(lowering.element(chosen, position));
  return {lowering.program(), std::move(block)};
}

void lower_results(const Function& body, Vectors widest, MatmulForm& form) {
  ProductSizes stored = form.sizes;
  if (const Value kept = description_of(body).part(Role::kChosenRows)) {
    form.choice = lower_choice(kept.node->operands[1]);
    stored.batch = 1;
  }
  form.epilogue = lower_epilogue(body, stored, widest);
}

// Makes an operand stand for its codes, and gives their format.
std::optional<Format> use_byte_float_codes(OperandAxes& axes) {
  if (!axes.value.is(Op::kUnpack)) return std::nullopt;
  const Node& node = *axes.value.node;
  const attr::Unpack& unpack = node.get<attr::Unpack>();
  axes.by_columns = !axes.is_left && unpack.layout == column_layout();
  if (!is_tensor_core_float(unpack.format) || (!axes.by_columns && !unpacks_in_place(node))) {
    return std::nullopt;
  }
  axes.value = node.operands[0];
  return unpack.format;
}

}  // namespace

int buffer_of(Value data) {
  if (data.is(Op::kView)) data = data.node->operands[0];
  return data.node->get<attr::Parameter>().position;
}

ProductSizes sizes_of(const Node& matmul) {
  const Value a = matmul.operands[0];
  return {product(std::span(a.shape()).first(a.rank() - 2)), a.size(-2),
          matmul.operands[1].size(-1), a.size(-1)};
}

OperandForm lower_left_operand(Value value, const SharedSizes& sizes, Vectors widest,
                               std::initializer_list<bool> directions) {
  return lower_operand({value, sizes, true}, widest, directions);
}

OperandForm lower_right_operand(Value value, const SharedSizes& sizes, Vectors widest,
                                std::initializer_list<bool> directions) {
  return lower_operand({value, sizes, false}, widest, directions);
}

MatmulForm lower_matmul(const Function& body, ProductVectors widest) {
  const KernelDescription& description = description_of(body);
  const Node& matmul = description.anchor();
  MatmulForm form{matmul.operands[0].dtype(), sizes_of(matmul)};
  form.a = widest.operands.aligned
               ? lower_left_operand(matmul.operands[0], form.sizes, widest.operands, {true, false})
               : lower_left_operand(matmul.operands[0], form.sizes, widest.operands, {true});
  form.b_encoding = encoding_of(matmul.operands[1]);
  if (!widest.operands.aligned || !cuda_encoding(form)) {
    form.b = lower_right_operand(matmul.operands[1], form.sizes, widest.operands, {false, true});
  }
  if (is_integer(form.dtype)) {
    form.factors = {*format_of(form.dtype), *format_of(matmul.operands[1].dtype())};
  }
  lower_results(body, widest.results, form);
  return form;
}

std::optional<MatmulForm> lower_byte_floats(const Function& body, ProductVectors widest) {
  const Node& matmul = description_of(body).anchor();
  MatmulForm form{DType::kU8, sizes_of(matmul)};
  OperandAxes left{matmul.operands[0], form.sizes, true};
  OperandAxes right{matmul.operands[1], form.sizes, false};
  const std::optional<Format> a = use_byte_float_codes(left);
  const std::optional<Format> b = use_byte_float_codes(right);
  if (!a || !b) return std::nullopt;
  form.a = lower_operand(left, widest.operands, {true, false});
  form.b = lower_operand(right, widest.operands, {true, false});
  form.factors = {*a, *b};
  lower_results(body, widest.results, form);
  return form;
}

ConvolutionForm lower_convolution(const Function& body, ProductVectors widest) {
  const Node& conv = description_of(body).anchor();
  const auto pixels = [](Value image) {
    return product(std::span(image.shape()).first(image.rank() - 1));
  };
  const bool is_depthwise = conv.get<attr::Conv>().groups > 1;
  Value x = conv.operands[0];
  // That template widens bytes itself.
  if (is_depthwise && x.is(Op::kCast) && is_byte(x.node->operands[0].dtype())) {
    x = x.node->operands[0];
  }
  const ProductSizes sizes{1, pixels(conv.value()), conv.value().size(-1), x.size(-1)};
  GRAPHC_CHECK(conv.operands.size() == 3, "a convolution has no transformed weights");
  return {sizes.columns,
          lower_left_operand(x, ProductSizes{1, pixels(x), 1, x.size(-1)}, widest.operands, {true}),
          is_depthwise ? std::nullopt : std::optional(buffer_of(conv.operands[1])),
          buffer_of(conv.operands[2]),
          lower_epilogue(body, sizes, widest.results),
          x.dtype()};
}

}  // namespace graphc::kernel
