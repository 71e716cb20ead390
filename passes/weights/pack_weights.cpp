#include "passes/weights/pack_weights.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/casts.h"
#include "ir/index_map.h"
#include "ir/rewrite.h"
#include "passes/analysis/placed.h"
#include "passes/analysis/readers.h"
#include "passes/analysis/views.h"
#include "passes/weights/encoded_weight.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

Value depth_major(Builder& builder, Value weight) {
  return builder.move_axis(stored(builder, builder.move_axis(weight, -1, -2)), -2, -1);
}

class Packer {
 public:
  explicit Packer(const Function& function)
      : rewriter_(function), builder_(rewriter_.builder()), readers_(function, rewriter_) {
    for (const auto& node : function.nodes()) {
      if (node->op == Op::kMatMul && rewriter_.uses(*node) > 0) note_table_of(*node);
    }
  }

  FunctionRef run() {
    return rewriter_.run([&](const Node& node) -> std::optional<Value> {
      if (const auto table = tables_.find(&node); table != tables_.end()) {
        if (const auto packed = pack_table(node, table->second)) return packed;
      }
      return node.op == Op::kMatMul ? pack_operands(node) : std::nullopt;
    });
  }

 private:
  // An embedding that is also the output layer is stored once, and gathered from that.
  struct Table {
    const Node* matmul = nullptr;
    bool is_transposed = false;
  };

  struct Uses {
    bool are_gathers = false;
    bool are_others = false;  // than gathers and right operands of matmuls
  };

  void find_uses(const Node& node, Device device, Uses& uses, int depth = 0) const {
    constexpr int kLongestDecoding = 8;
    uses.are_others |= !readers_.are_all_uses(node) || depth == kLongestDecoding;
    for (const Node* reader : readers_.of(node)) {
      const Op op = reader->op;
      const bool decodes = op == Op::kView || op == Op::kCast || op == Op::kSub || op == Op::kMul ||
                           op == Op::kDequantize;
      if (uses.are_others || reader->device != device) {
        uses.are_others = true;
      } else if (decodes) {
        find_uses(*reader, device, uses, depth + 1);
      } else if (op == Op::kGather && reader->operands[0].node == &node) {
        uses.are_gathers = true;
      } else {
        uses.are_others = op != Op::kMatMul || reader->operands[0].node == &node;
      }
    }
  }

  void note_table_of(const Node& matmul) {
    if (!is_made_of_constants(matmul.operands[1])) return;
    const Placed levels = Placed(levels_in(matmul.operands[1])).uncast();
    const Value table = levels.source;
    Uses uses;
    find_uses(*table.node, matmul.device, uses);
    const bool is_whole = product(levels.shape) == table.type().element_count();
    const bool is_plain = table.is(Op::kConstant) && !is_byte(table.dtype());
    // Levels are worth a second copy, since they are slow to read in any other layout.
    if (is_plain && (uses.are_gathers || uses.are_others || !is_whole || is_tied(matmul))) {
      shared_.insert(&matmul);
    }
    if (!uses.are_gathers || uses.are_others) return;
    const std::vector<Size> at = coordinates(levels.shape);
    const bool is_matrix = is_whole && at.size() == 2;
    const bool is_transposed = is_matrix && levels.position == at[1] * levels.shape[0] + at[0];
    if (is_transposed || (is_matrix && levels.position == linearize(at, levels.shape))) {
      tables_.try_emplace(table.node, Table{&matmul, is_transposed});
      shared_.insert(&matmul);
    }
  }

  std::optional<Value> pack_table(const Node& node, const Table& table) {
    builder_.site().device = table.matmul->device;
    const std::optional<PackedWeight> packed = pack_encoded(builder_, *table.matmul, std::nullopt);
    if (!packed || !packed->is_in_layout) return std::nullopt;
    packed_[table.matmul->operands[1]] = packed->weight;
    const Node& unpack = *packed->levels.node;
    const Type type{node.type().dtype, unpack.type().shape};
    Value levels = builder_.append(Op::kUnpack, unpack.operands, {type}, unpack.attributes).value();
    if (packed->shift != 0) levels = builder_.sub(levels, packed->shift);
    return builder_.reshape(builder_.move_axis(levels, 0, table.is_transposed), node.type().shape);
  }

  // An operand of 8-bit floats that is only moved on its way is moved as codes.
  std::optional<Codes> tensor_core_codes(const Node& matmul, Value operand) {
    Value source = operand;
    while (source.is(Op::kView) || source.is(Op::kPad) || source.is(Op::kCast)) {
      source = source.node->operands[0];
    }
    if (matmul.device != Device::kCuda || !source.is(Op::kUnpack)) return std::nullopt;
    const auto codes = codes_of(builder_, operand, [&](Value leaf) { return rewriter_[leaf]; });
    return codes && is_tensor_core_float(codes->format) ? codes : std::nullopt;
  }

  Value unpacked(const Codes& codes, Value operand) {
    return builder_.append(Op::kUnpack, {codes.value}, {operand.type()}, attr::Unpack{codes.format})
        .value();
  }

  std::optional<Value> pack_operands(const Node& matmul) {
    const Value weight = matmul.operands[1];
    std::vector<Value> operands = rewriter_.operands(matmul);
    const std::optional<Codes> left = tensor_core_codes(matmul, matmul.operands[0]);
    if (left) operands[0] = unpacked(*left, operands[0]);
    std::optional<PackedWeight> packed;
    if (!shared_.contains(&matmul)) {
      packed = pack_encoded(builder_, matmul, left ? std::optional(left->format) : std::nullopt);
    }
    if (packed) {
      operands[1] = packed->weight;
    } else if (const auto table = packed_.find(weight); table != packed_.end()) {
      operands[1] = table->second;
    } else if (const auto right = left ? tensor_core_codes(matmul, weight) : std::nullopt) {
      operands[1] = unpacked(*right, operands[1]);
    } else if (is_packable(matmul)) {
      operands[1] = pack(matmul);
    }
    return rewriter_.remake(matmul, operands);
  }

  // A slice or a broadcast of a weight would be stored beside the weight, or many times over.
  static bool is_packable(const Node& matmul) {
    const Value weight = matmul.operands[1];
    return is_weight(weight) && weight.type().element_count() != 0 &&
           weight.type().element_count() == under_view(weight).type().element_count();
  }

  // Whether another layout would make a second copy.
  bool is_tied(const Node& matmul) const {
    const Node& weight = *matmul.operands[1].node;
    const auto multiplies = [&](const Node* reader) {
      return reader->op == Op::kMatMul && reader->device == matmul.device &&
             reader->operands[0].node != &weight;
    };
    return (weight.op == Op::kView && rewriter_.uses(*weight.operands[0].node) > 1) ||
           !is_read_only_by(weight, multiplies);
  }

  template <typename Test>
  bool is_read_only_by(const Node& node, const Test& test) const {
    return readers_.are_all_uses(node) && std::ranges::all_of(readers_.of(node), test);
  }

  // For a kernel that reads it as any other operand.
  Value pack(const Node& matmul) {
    const Value weight = rewriter_[matmul.operands[1]];
    if (is_tied(matmul)) return weight;
    if (matmul.device == Device::kHost) return stored(builder_, weight);
    const int lanes = 16 / byte_width(weight.dtype());
    const bool only_columns_are_whole =
        !exact_quotient(weight.size(-2), lanes) && exact_quotient(weight.size(-1), lanes);
    return only_columns_are_whole ? stored(builder_, weight) : depth_major(builder_, weight);
  }

  Rewriter rewriter_;
  Builder& builder_;
  Readers readers_;
  std::unordered_map<const Node*, Table> tables_;
  std::unordered_set<const Node*> shared_;   // matmuls whose weight packing would copy
  std::unordered_map<Value, Value> packed_;  // the weights that are tables
};

}  // namespace

FunctionRef pack_weights(const Function& function) {
  return Packer(function).run();
}

}  // namespace graphc
