#include "passes/analysis/reach.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/size/terms.h"
#include "ir/encoding.h"
#include "ir/index_map.h"
#include "passes/analysis/rows.h"

namespace graphc {
namespace {

// Whether the size is (a * line + b) // c, for constants of which a and c are positive.
bool rises_steadily(Size size) {
  int divisions = 0;
  for (const SizeTerm& term : terms_of(size)) {
    if (term.coefficient < 0 || term.factors.size() != 1) return false;
    const SizeAtom& atom = *term.factors[0];
    if (atom.self == reach_line()) continue;
    if (atom.kind != AtomKind::kFloorDiv || term.coefficient != 1 || ++divisions > 1 ||
        atom.b.constant().value_or(0) <= 0 || !rises_steadily(atom.a)) {
      return false;
    }
  }
  return !size.is_constant();
}

bool keep_pace(Size a, Size b) {
  constexpr int64_t kFarLine = int64_t{720720} << 10;  // a multiple of any likely divisor
  return (a - b).evaluate({{reach_line(), 0}}) == (a - b).evaluate({{reach_line(), kFarLine}});
}

// Follows one element of a line back to the operand, as lowering would.
class Tracer {
 public:
  Tracer(const Function& body, int parameter, const Lines& operand)
      : operand_(operand), own_(lines_of(body)), depends_(body.nodes().size()) {
    depends_[body.parameters()[parameter].node->id] = true;
    for (const auto& node : body.nodes()) {
      for (const Value source : node->operands) {
        if (depends_[source.node->id]) depends_[node->id] = true;
      }
    }
  }

  bool trace_result(Value result) {
    const std::optional<Size> each = exact_quotient(result.type().element_count(), own_.total());
    return each && trace(result, (image_ * own_.count + line_) * *each + anywhere_in(*each));
  }

  const std::optional<Reach>& reach() const { return reach_; }

 private:
  Size anywhere_in(Size extent) { return Size::index(fmt::format("any{}", ++named_), extent); }

  // A coordinate that is used only where it is within the extent.
  Size within(Size coordinate, Size extent) {
    if (!coordinate.substitute(definitions_).mentions(line_) && !coordinate.mentions(image_)) {
      return anywhere_in(extent);
    }
    const Size name = anywhere_in(extent);
    if (name.is_symbol()) definitions_[name] = coordinate.substitute(definitions_);
    return name;
  }

  bool trace(Value value, Size position) {
    constexpr int kMostSteps = 512;
    const Node& node = *value.node;
    if (!depends_[node.id]) return true;
    if (++steps_ > kMostSteps) return false;
    if (node.kind() == OpKind::kElementwise || unpacks_in_place(node)) {
      return std::ranges::all_of(node.operands, [&](Value each) { return trace(each, position); });
    }
    switch (node.op) {
      case Op::kParameter: return note_read(position);
      case Op::kView:
        return trace(node.operands[0], apply_index_map(node.get<attr::IndexMap>().expression,
                                                       value.shape(), position));
      case Op::kPad:
        return trace_piece(node, node.operands[0], node.get<attr::Pad>().low, position);
      case Op::kConcat: return trace_concat(node, position);
      case Op::kReduce:
        return trace(node.operands[0],
                     position * reduced_width(node) + anywhere_in(reduced_width(node)));
      case Op::kMatMul: return trace_matmul(node, position);
      case Op::kConv: return trace_convolution(node, position);
      default: return false;
    }
  }

  bool trace_piece(const Node& whole, Value piece, const Shape& start, Size position) {
    std::vector<Size> at = delinearize(position, whole.type().shape);
    for (int axis = 0; axis < piece.rank(); ++axis) {
      if (piece.size(axis) == whole.type().shape[axis] && start[axis] == 0) continue;
      at[axis] = within(at[axis] - start[axis], piece.size(axis));
    }
    return trace(piece, linearize(at, piece.shape()));
  }

  bool trace_concat(const Node& concat, Size position) {
    const int axis = concat.get<attr::Concat>().axis;
    Shape start(concat.type().rank());
    for (const Value piece : concat.operands) {
      if (!trace_piece(concat, piece, start, position)) return false;
      start[axis] += piece.size(axis);
    }
    return true;
  }

  bool trace_matmul(const Node& matmul, Size position) {
    const Size depth = matmul.operands[0].size(-1);
    const Size row = floor_div(position, matmul.value().size(-1));
    return !depends_[matmul.operands[1].node->id] &&
           trace(matmul.operands[0], row * depth + anywhere_in(depth));
  }

  bool trace_convolution(const Node& conv, Size position) {
    const auto& attributes = conv.get<attr::Conv>();
    const Value x = conv.operands[0];
    std::vector<Size> at = delinearize(position, conv.type().shape);
    for (int axis = 1; axis + 1 < x.rank(); ++axis) {
      const Size tap = anywhere_in(conv.operands[1].size(axis));
      at[axis] = within(at[axis] * attributes.strides[axis - 1] +
                            tap * attributes.dilations[axis - 1] - attributes.low_pads[axis - 1],
                        x.size(axis));
    }
    at.back() = anywhere_in(x.size(-1));
    return !depends_[conv.operands[1].node->id] && trace(x, linearize(at, x.shape()));
  }

  bool note_read(Size position) {
    const std::vector<Size> at =
        delinearize(position, {operand_.images, operand_.count, operand_.elements});
    if (at[0] != image_) return false;
    const Size line = at[1].substitute(definitions_).substitute({{line_, reach_line()}});
    const std::optional<Size> last = upper_bound(line);
    const std::optional<Size> negated = upper_bound(-line);
    if (!last || !negated) return false;
    const Size first = -*negated;
    if (!rises_steadily(first) || !rises_steadily(*last) || !keep_pace(first, *last)) return false;
    if (reach_) {
      reach_ = {min(reach_->first, first), max(reach_->last, *last)};
    } else {
      reach_ = {first, *last};
    }
    return rises_steadily(reach_->first) && rises_steadily(reach_->last) &&
           keep_pace(reach_->first, reach_->last);
  }

  Lines operand_;
  Lines own_;
  Size image_ = Size::index("image", own_.images);
  Size line_ = Size::index("own_line", own_.count);
  std::vector<bool> depends_;  // on the operand, by node id
  SizeSubstitution definitions_;
  std::optional<Reach> reach_;
  int named_ = 0;
  int steps_ = 0;
};

}  // namespace

Size reach_line() {
  return Size::symbol("line");
}

std::optional<Reach> reach_of(const Function& body, int parameter, const Lines& operand) {
  if (lines_of(body).images != operand.images) return std::nullopt;
  Tracer tracer(body, parameter, operand);
  for (const Value result : body.results()) {
    if (!tracer.trace_result(stored_value(result))) return std::nullopt;
  }
  return tracer.reach();
}

}  // namespace graphc
