#include "codegen/kernel/host_weights.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "passes/weights/step_planner.h"

namespace graphc::kernel {
namespace {

constexpr int64_t kRoundedBlock = 32;

// The depth is padded to a multiple of this.
int64_t padding_of(const StoredMatrix& matrix) {
  return matrix.layout[1].unit;
}

std::string_view element_of(const std::optional<StoredMatrix>& matrix) {
  return matrix ? type_name(matrix->data.dtype()) : "void";
}

std::string template_arguments(const OperandEncoding& encoding, Size depth) {
  std::string levels =
      fmt::format("{}, {}", to_string(encoding.levels.format), padding_of(encoding.levels));
  if (!encoding.scales) return levels;
  return fmt::format("{}, {}, {}, {}, {}", levels, element_of(encoding.scales),
                     encoding.block < depth.value() ? encoding.block : 0,
                     element_of(encoding.zeros), encoding.zeros ? 0 : encoding.zero);
}

class WeightPrinter {
 public:
  WeightPrinter(const ProductSizes& sizes, std::string_view batch, Signature& signature)
      : sizes_(sizes), signature_(signature), batch_(Size::index(batch, sizes.batch)) {}

  std::vector<std::string> encoded(const OperandEncoding& encoding, bool has_plans) {
    const Size levels = stored_count(encoding.levels, sizes_.depth);
    std::vector<std::string> fields = {field("levels", encoding.levels, batch_ * levels)};
    const auto add_parameter = [&](std::string_view name, const StoredMatrix& matrix) {
      const Size each = stored_count(matrix, ceil_div(sizes_.depth, encoding.block));
      fields.push_back(field(name, matrix, batch_ * each));
    };
    if (encoding.scales) add_parameter("scales", *encoding.scales);
    if (encoding.zeros) add_parameter("zeros", *encoding.zeros);
    if (has_plans) {
      const int64_t each = step_plan_bytes(sizes_.depth.value(), sizes_.columns.value());
      fields.push_back(field("plans", encoding.levels, sizes_.batch * levels + batch_ * each));
    }
    return fields;
  }

 private:
  // Of the buffer's elements, for each matrix.
  Size stored_count(const StoredMatrix& matrix, Size depth) const {
    const Size codes = product(padded_shape({depth, sizes_.columns}, matrix.layout));
    return floor_div(codes, std::max(8 / bits_of(matrix.format), 1));
  }

  std::string at(int buffer, Size offset) {
    const std::string& name = signature_.input(buffer);
    return offset == 0 ? name : fmt::format("{} + {}", name, signature_.index_operand(offset));
  }

  std::string field(std::string_view name, const StoredMatrix& matrix, Size offset) {
    const int buffer = matrix.data.node->get<attr::Parameter>().position;
    return fmt::format(".{} = {}", name, at(buffer, offset));
  }

  const ProductSizes& sizes_;
  Signature& signature_;
  Size batch_;
};

}  // namespace

bool has_host_weights(const MatmulForm& form) {
  return form.b_encoding.has_value();
}

bool rounds_activations(const MatmulForm& form) {
  const std::optional<OperandEncoding>& encoding = form.b_encoding;
  return encoding && encoding->allows_int8 && padding_of(encoding->levels) == kRoundedBlock;
}

void print_host_weights(const MatmulForm& form, Signature& signature, SourceWriter& constants,
                        SourceWriter& functions) {
  WeightPrinter printer(form.sizes, form.choice ? "matrix" : "batch", signature);
  const std::vector<std::string> fields = printer.encoded(*form.b_encoding, !is_float(form.dtype));
  constants.line("using Encoding = host::Encoding<host::Format::{}>;",
                 template_arguments(*form.b_encoding, form.sizes.depth));
  if (is_float(form.dtype)) {
    // These decide which of the encoding's kernels are compiled.
    const auto bounded = [](int64_t rows) { return std::min<int64_t>(rows, 1 << 30); };
    constants.line("static constexpr int kLeastRows = {};",
                   form.choice ? 1 : bounded(form.sizes.rows.range().min));
    constants.line("static constexpr int kMostRows = {};", bounded(form.sizes.rows.range().max));
    constants.line("static constexpr i64 kDepth = {}, kColumns = {};", form.sizes.depth.value(),
                   form.sizes.columns.value());
  }
  functions.line("host::Weights b_weights(Index batch) const {{ return {{{}}}; }}",
                 fmt::join(fields, ", "));
}

}  // namespace graphc::kernel
