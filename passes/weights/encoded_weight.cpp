#include "passes/weights/encoded_weight.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "core/tensor/half.h"
#include "ir/casts.h"
#include "ir/eval/codes.h"
#include "passes/analysis/views.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

// The kernels take integers in one form for each width. This is by how much that moves a level.
std::pair<Format, int> canonical(Format format) {
  switch (format) {
    case Format::kI2: return {Format::kU2, 2};
    case Format::kI4: return {Format::kU4, 8};
    case Format::kU8: return {Format::kI8, -128};
    default: return {format, 0};
  }
}

Value under_casts(Value value) {
  while (value.is(Op::kCast) && is_float(value.dtype())) value = value.node->operands[0];
  return value;
}

// Whether storing it would store no element of a constant twice, and nothing that is computed.
bool only_moves_constants(Value value) {
  if (value.is(Op::kConstant)) return true;
  const Node& node = *value.node;
  const bool moves = node.op == Op::kView ? node.type().element_count().value() <=
                                                node.operands[0].type().element_count().value()
                                          : node.op == Op::kConcat || node.op == Op::kPad ||
                                                node.op == Op::kCast || node.op == Op::kUnpack;
  return moves && std::ranges::all_of(node.operands, only_moves_constants);
}

// Scales that were made from a 16-bit checkpoint often have no more bits than that.
DType narrowest_type(Value scales) {
  if (scales.dtype() != DType::kF32) return scales.dtype();
  bool fits_bfloat = true;
  bool fits_half = true;
  constant_of(scales).tensor.stream([&](std::span<const std::byte> bytes) {
    for (size_t at = 0; at < bytes.size() && (fits_bfloat || fits_half); at += sizeof(float)) {
      float scale = 0;
      std::memcpy(&scale, &bytes[at], sizeof(scale));
      fits_bfloat = fits_bfloat && bfloat_to_float(float_to_bfloat(scale)) == scale;
      fits_half = fits_half && half_to_float(float_to_half(scale)) == scale;
    }
  });
  if (fits_bfloat) return DType::kBF16;
  return fits_half ? DType::kF16 : DType::kF32;
}

Tensor with_appendix(const Tensor& packed, const Appendix& appendix,
                     const std::vector<int64_t>& shape, int64_t matrices) {
  const int64_t bytes = packed.byte_size() + matrices * appendix.bytes_per_matrix;
  Tensor result = Tensor::zeros(packed.dtype(), {bytes / byte_width(packed.dtype())});
  std::ranges::copy(packed.bytes(), result.mutable_data());
  const int64_t each = packed.byte_size() / matrices;
  for (int64_t matrix = 0; matrix < matrices; ++matrix) {
    std::byte* own =
        result.mutable_data() + packed.byte_size() + matrix * appendix.bytes_per_matrix;
    appendix.write(packed.bytes().subspan(matrix * each, each), shape[shape.size() - 2],
                   shape.back(), {own, static_cast<size_t>(appendix.bytes_per_matrix)});
  }
  return result;
}

// The same codes with their top bit flipped, which turns signed levels into unsigned ones.
Tensor flipped(const Tensor& codes, Format format) {
  Tensor result = Tensor::zeros(info(format).codes, codes.shape());
  const auto top = static_cast<std::byte>(1 << (bits_of(format) - 1));
  std::ranges::transform(codes.bytes(), result.mutable_data(),
                         [top](std::byte code) { return code ^ top; });
  return result;
}

// An `unpack` of the codes, stored in the layout. They are made when the artifact is written.
Value store(Builder& builder, const Codes& codes, Format format, const Layout& layout, DType dtype,
            const std::optional<Appendix>& appendix = std::nullopt) {
  const std::vector<int64_t> shape = *constant_sizes(codes.value.shape());
  const int64_t depth = shape[shape.size() - 2];
  const int64_t matrices = codes.value.type().element_count().value() / (depth * shape.back());
  // Most files hold the transpose, which then goes to the layout in one step.
  const bool is_transposed = !layout.empty() && matrices == 1 && is_depth_major(codes.value) &&
                             under_view(codes.value).type().element_count() == depth * shape.back();
  attr::Constant source = constant_of(is_transposed ? under_view(codes.value) : codes.value);
  Layout order = layout;
  if (is_transposed) {
    source.tensor = source.tensor.reshaped({shape.back(), depth});
    for (Digit& digit : order)
      digit.axis = digit.axis == Digit::kDepth ? Digit::kColumns : Digit::kDepth;
  }
  const DType element = info(format).codes;
  const int64_t added = appendix ? matrices * appendix->bytes_per_matrix / byte_width(element) : 0;
  const bool flips = format != codes.format;
  const auto make = [=](std::span<const Tensor> from) {
    const Tensor packed =
        eval::store_codes(flips ? flipped(from[0], format) : from[0], format, order);
    return appendix ? with_appendix(packed, *appendix, shape, matrices) : packed;
  };
  const Tensor data =
      Tensor::deferred(element, {eval::stored_count(format, layout, shape) + added},
                       {fmt::format("{} as {} in {} and {}", to_string(codes.format),
                                    to_string(format), to_string(order), added),
                        {source.tensor},
                        make});
  const Type type{element, {data.element_count()}};
  const Node& constant =
      builder.append(Op::kConstant, {}, {type}, attr::Constant{data, source.name});
  return builder
      .append(Op::kUnpack, {constant.value()}, {{dtype, codes.value.shape()}},
              attr::Unpack{format, layout})
      .value();
}

class WeightPacker {
 public:
  WeightPacker(Builder& builder, const Node& matmul)
      : builder_(builder), matmul_(matmul), weight_(matmul.operands[1]) {
    const Value inner = under_casts(weight_);
    if (inner.is(Op::kDequantize)) dequantize_ = inner.node;
  }

  std::optional<PackedWeight> run(std::optional<Format> activation_format) {
    const Value levels = dequantize_ != nullptr ? dequantize_->operands[0] : weight_;
    if (!is_made_of_constants(weight_) || weight_.type().element_count() == 0 ||
        !only_moves_constants(levels) || weight_.dtype() == DType::kF64) {
      return std::nullopt;
    }
    const auto codes = codes_of(builder_, levels, [&](Value leaf) { return copy(leaf); });
    if (!codes) return std::nullopt;
    const auto [format, shift] = canonical(codes->format);
    if (dequantize_ == nullptr && (shift != 0 || bits_of(format) < 4)) return std::nullopt;
    if (dequantize_ != nullptr || !is_tensor_core_float(format)) activation_format.reset();
    WeightFacts facts{format,
                      matmul_.operands[0].dtype(),
                      activation_format,
                      matmul_.operands[0].size(-2),
                      weight_.size(-2).value(),
                      weight_.size(-1).value()};
    if (dequantize_ != nullptr && !study_parameters(facts, shift)) return std::nullopt;
    packing_ = matmul_.device == Device::kHost ? host_packing(facts) : cuda_packing(facts);
    if (!packing_ && dequantize_ == nullptr && (is_weight(weight_) || bits_of(format) > 8)) {
      return std::nullopt;
    }
    const DType dtype = dequantize_ != nullptr ? info(format).levels : weight_.dtype();
    const Value packed =
        packing_ ? store(builder_, *codes, format, packing_->levels, dtype, packing_->appendix)
                 : store_plainly(*codes, format, dtype);
    return PackedWeight{dequantize_ != nullptr ? dequantized(packed, facts) : packed, packed, shift,
                        packing_.has_value()};
  }

 private:
  Value copy(Value value) { return copy_weight(builder_, value); }

  bool study_parameters(WeightFacts& facts, int shift) {
    attributes_ = dequantize_->get<attr::Dequantize>();
    facts.block = std::min(attributes_.block, facts.depth);
    facts.allows_int8 = attributes_.allows_int8;
    scales_ = copy(dequantize_->operands[1]);
    if (!is_float(scales_.dtype()) || !format_of(scales_.dtype())) return false;
    facts.scales = narrowest_type(scales_);
    if (dequantize_->operands.size() == 2) {
      attributes_.zero += shift;
      return true;
    }
    zeros_ = copy(dequantize_->operands[2]);
    if (!format_of(zeros_.dtype())) return false;
    if (is_float(zeros_.dtype()) || info(facts.format).small_float || !are_levels(facts, shift)) {
      // Floats of 16 bits might not hold the sum.
      if (shift != 0 || !is_float(zeros_.dtype())) {
        zeros_ = builder_.add(builder_.cast(zeros_, DType::kF32), shift);
      }
    } else {
      zeros_ = builder_.cast(zeros_, info(facts.format).levels);
      if (shift != 0) zeros_ = builder_.add(zeros_, shift);
    }
    facts.zeros = zeros_.dtype();
    return true;
  }

  // Whether the shifted zero points, which are bytes, all lie among the format's levels.
  bool are_levels(const WeightFacts& facts, int shift) const {
    const int lowest = facts.format == Format::kI8 ? -128 : 0;
    const bool is_signed = zeros_.dtype() == DType::kI8;
    bool fits = true;
    constant_of(zeros_).tensor.stream([&](std::span<const std::byte> bytes) {
      fits = std::ranges::all_of(bytes, [&](std::byte byte) {
        const int zero =
            is_signed ? (std::to_integer<int>(byte) ^ 128) - 128 : std::to_integer<int>(byte);
        return zero + shift >= lowest && zero + shift < lowest + (1 << bits_of(facts.format));
      });
    });
    return fits;
  }

  // For a kernel that computes it an element at a time: a GPU's reads along the depth.
  Value store_plainly(Codes codes, Format format, DType dtype) {
    if (matmul_.device == Device::kHost) return store(builder_, codes, format, {}, dtype);
    codes.value = builder_.move_axis(codes.value, -1, -2);
    return builder_.move_axis(store(builder_, codes, format, {}, dtype), -1, -2);
  }

  Value store_parameter(Value parameter, DType dtype) {
    const Codes codes{builder_.cast(parameter, dtype), *format_of(dtype)};
    return packing_ ? store(builder_, codes, codes.format, packing_->parameters, dtype)
                    : store_plainly(codes, codes.format, dtype);
  }

  Value dequantized(Value levels, const WeightFacts& facts) {
    const Packing asked = packing_.value_or(Packing{});
    std::vector<Value> parts = {levels,
                                store_parameter(scales_, asked.scales.value_or(*facts.scales))};
    if (zeros_) parts.push_back(store_parameter(zeros_, asked.zeros.value_or(*facts.zeros)));
    attributes_.block = facts.block;
    return builder_.append(Op::kDequantize, std::move(parts), {weight_.type()}, attributes_)
        .value();
  }

  Builder& builder_;
  const Node& matmul_;
  Value weight_;
  const Node* dequantize_ = nullptr;
  attr::Dequantize attributes_;
  Value scales_;
  Value zeros_;
  std::optional<Packing> packing_;
};

std::optional<Codes> unpacked_codes(Builder& builder, const Node& unpack, Value stored) {
  const auto& attributes = unpack.get<attr::Unpack>();
  const int bits = bits_of(attributes.format);
  if (!attributes.layout.empty() || attributes.format == Format::kE8M0) return std::nullopt;
  if (unpacks_in_place(unpack)) return Codes{stored, attributes.format};
  if (bits >= 8) return std::nullopt;
  const attr::Unpack fields{bits == 2 ? Format::kU2 : Format::kU4};
  const Type type{DType::kU8, unpack.type().shape};
  return Codes{builder.append(Op::kUnpack, {stored}, {type}, fields).value(), attributes.format};
}

}  // namespace

std::optional<Codes> codes_of(Builder& builder, Value value,
                              const std::function<Value(Value)>& leaf) {
  const Node& node = *value.node;
  if (node.op == Op::kUnpack) return unpacked_codes(builder, node, leaf(node.operands[0]));
  if (node.op == Op::kCast) {
    const auto codes = codes_of(builder, node.operands[0], leaf);
    // Every float type holds every number of 8 bits.
    const bool keeps =
        codes && is_float(value.dtype()) &&
        (bits_of(codes->format) <= 8 || is_lossless_cast(node.operands[0].dtype(), value.dtype()));
    return keeps ? codes : std::nullopt;
  }
  const auto* pad = std::get_if<attr::Pad>(&node.attributes);
  if (node.op != Op::kView && node.op != Op::kConcat &&
      (pad == nullptr || pad->value.bits() != 0)) {
    const std::optional<Format> format = format_of(value.dtype());
    return format ? std::optional(Codes{leaf(value), *format}) : std::nullopt;
  }
  std::vector<Value> pieces;
  std::optional<Format> format;
  for (const Value operand : node.operands) {
    const auto piece = codes_of(builder, operand, leaf);
    if (!piece || piece->format != format.value_or(piece->format)) return std::nullopt;
    format = piece->format;
    pieces.push_back(piece->value);
  }
  const Type type{pieces[0].dtype(), value.shape()};
  const Attributes attributes =
      pad != nullptr ? attr::Pad{pad->low, Scalar::from_int(type.dtype, 0)} : node.attributes;
  return Codes{builder.append(node.op, std::move(pieces), {type}, attributes).value(), *format};
}

std::optional<PackedWeight> pack_encoded(Builder& builder, const Node& matmul,
                                         std::optional<Format> activation_format) {
  return WeightPacker(builder, matmul).run(activation_format);
}

Value levels_in(Value weight) {
  const Value inner = under_casts(weight);
  return inner.is(Op::kDequantize) ? inner.node->operands[0] : inner;
}

}  // namespace graphc
