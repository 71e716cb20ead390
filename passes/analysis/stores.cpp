#include "passes/analysis/stores.h"

#include <algorithm>

#include "ir/index_map.h"

namespace graphc {
namespace {

constexpr int kDeepestFormula = 6;
constexpr int64_t kLongestTable = 1 << 16;

std::optional<int64_t> step_of_progression(const Tensor& table) {
  if (table.element_count() < 2 || table.element_count() > kLongestTable) return std::nullopt;
  // Differences of such entries cannot overflow.
  const auto entry = [&](int64_t at) { return static_cast<int32_t>(table.at(at).as_int()); };
  const int64_t step = int64_t{entry(1)} - entry(0);
  for (int64_t at = 0; at < table.element_count(); ++at) {
    if (table.at(at).as_int() != entry(0) + at * step) return std::nullopt;
  }
  return step;
}

// `free` are the coordinates of the updates that no axis of the data follows.
class IndexStudy {
 public:
  explicit IndexStudy(std::vector<Size> free) : free_(std::move(free)) {}

  // Whether the index moves with this coordinate, and with no other free one.
  bool tells_apart(Value index, Size coordinate) const {
    const auto part = varying_part(index, linearize(coordinates(index.shape()), index.shape()));
    const auto form = part ? linear_in(*part, coordinate) : std::nullopt;
    return form && form->coefficient.constant().value_or(0) != 0 && !varies(form->rest);
  }

 private:
  bool varies(Size size) const {
    return std::ranges::any_of(free_, [&](Size coordinate) { return size.mentions(coordinate); });
  }

  // The element, less terms that are the same at all free coordinates.
  std::optional<Size> varying_part(Value value, Size position, int depth = 0) const {
    const Node& node = *value.node;
    if (!varies(position) || node.op == Op::kFill) return 0;
    if (depth == kDeepestFormula) return std::nullopt;
    const auto of = [&](int operand, Size at) {
      return varying_part(node.operands[operand], at, depth + 1);
    };
    if (const auto* map = std::get_if<attr::IndexMap>(&node.attributes)) {
      const Size mapped = apply_index_map(map->expression, value.shape(), position);
      return node.op == Op::kIndex ? mapped : of(0, mapped);
    }
    if (node.op == Op::kConstant) {
      const auto step = step_of_progression(node.get<attr::Constant>().tensor);
      return step ? std::optional(position * *step) : std::nullopt;
    }
    if (node.op == Op::kCast && is_integer(node.operands[0].dtype())) {
      return byte_width(value.dtype()) >= 4 ? of(0, position) : std::nullopt;
    }
    if (node.op != Op::kAdd && node.op != Op::kSub) return std::nullopt;
    const auto left = of(0, position);
    const auto right = of(1, position);
    if (!left || !right) return std::nullopt;
    return node.op == Op::kAdd ? *left + *right : *left - *right;
  }

  std::vector<Size> free_;
};

}  // namespace

bool is_store(const Node& node) {
  if (node.op != Op::kScatter) return node.op == Op::kPlace;
  const auto& indexing = node.get<attr::Indexing>();
  const Value updates = node.operands[1];
  if (indexing.combiner || updates.type().element_count() == 0) return false;
  std::vector<Size> free = coordinates(updates.shape());
  for (const int axis : indexing.axes) {
    if (axis != attr::Indexing::kIndexed) free[axis] = 0;
  }
  std::erase(free, 0);
  const IndexStudy study(free);
  return std::ranges::all_of(free, [&](Size coordinate) {
    return std::any_of(node.operands.begin() + 2, node.operands.end(),
                       [&](Value index) { return study.tells_apart(index, coordinate); });
  });
}

}  // namespace graphc
