#include "codegen/kernel/cuda_weights.h"

#include <fmt/ranges.h>

#include "passes/weights/cuda_packing.h"

namespace graphc::kernel {
namespace {

constexpr int kUnitDepth = 64;

std::string_view code_name(Format format) {
  return format == Format::kE4M3FN ? "e4m3" : to_string(format);
}

bool lies_in(const StoredMatrix& matrix, const std::optional<Layout>& layout) {
  return matrix.data.is(Op::kParameter) && matrix.layout == layout;
}

bool has_level(Format format, int number) {
  if (info(format).small_float) return number == 0;
  const int lowest = format == Format::kI8 ? -128 : 0;
  return number >= lowest && number < lowest + (1 << bits_of(format));
}

}  // namespace

std::optional<OperandEncoding> cuda_encoding(const MatmulForm& form) {
  std::optional<OperandEncoding> encoding = form.b_encoding;
  const std::optional<int64_t> depth = form.sizes.depth.constant();
  if (!encoding || !depth || !is_float(form.dtype)) return std::nullopt;
  const Format format = encoding->levels.format;
  if (!lies_in(encoding->levels, fragment_layout(format))) return std::nullopt;
  if (!encoding->scales) return encoding;

  if (encoding->block >= *depth)
    encoding->block = ceil_div(*depth, kUnitDepth).value() * kUnitDepth;
  const auto is_parameter = [](const StoredMatrix& matrix) {
    return lies_in(matrix, fragment_parameter_layout()) &&
           matrix.format == format_of(matrix.data.dtype());
  };
  const std::optional<StoredMatrix>& zeros = encoding->zeros;
  const bool zeros_fit = zeros ? is_parameter(*zeros) && !info(format).small_float &&
                                     zeros->data.dtype() == info(format).levels
                               : has_level(format, encoding->zero);
  const bool fits = encoding->block % kFragmentDepth == 0 && is_parameter(*encoding->scales) &&
                    is_float(encoding->scales->data.dtype()) && zeros_fit;
  return fits ? encoding : std::nullopt;
}

void print_cuda_weights(const MatmulForm& form, Signature& signature, SourceWriter& constants,
                        SourceWriter& functions) {
  const OperandEncoding encoding = *cuda_encoding(form);
  const ProductSizes& sizes = form.sizes;
  const auto address = [&](const StoredMatrix& matrix, Size depth) {
    const Size codes = product(padded_shape({depth, sizes.columns}, matrix.layout));
    const Size elements = floor_div(codes, std::max(8 / bits_of(matrix.format), 1));
    signature.must_hold(sizes.batch * elements);
    const std::string& buffer = signature.input(buffer_of(matrix.data));
    if (sizes.batch == 1) return buffer;
    const Size offset = Size::index("batch", sizes.batch) * elements;
    return fmt::format("{} + {}", buffer, signature.index_operand(offset));
  };

  std::string arguments(code_name(encoding.levels.format));
  std::vector<std::string> addresses = {address(encoding.levels, sizes.depth)};
  if (encoding.scales) {
    arguments +=
        fmt::format(", {}, {}, {}", encoding.block, type_name(encoding.scales->data.dtype()),
                    encoding.zeros ? "0, true" : std::to_string(encoding.zero));
    const Size blocks = ceil_div(sizes.depth, encoding.block);
    addresses.push_back(address(*encoding.scales, blocks));
    if (encoding.zeros) addresses.push_back(address(*encoding.zeros, blocks));
  }
  constants.line("using Weights = Panels<{}>;", arguments);
  functions.blank();
  functions.line("__device__ Weights::Matrix b_matrix(Index batch) const {{ return {{{}}}; }}",
                 fmt::join(addresses, ", "));
}

void print_factors(const MatmulForm& form, SourceWriter& constants) {
  constants.line("using Factors = Product<{}, {}>;", code_name(form.factors->a),
                 code_name(form.factors->b));
}

}  // namespace graphc::kernel
