#include "passes/fusion/offsets.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

#include "core/size/terms.h"
#include "core/support/error.h"
#include "ir/index_map.h"
#include "passes/analysis/rows.h"

namespace graphc {
namespace {

constexpr int64_t kWidestVector = 8;  // that must be aligned

// A template relies on the exact form of some views.
bool has_offsets(const Node& node) {
  if (node.op == Op::kView) return !is_gate(node);
  return node.op == Op::kIndex || node.op == Op::kPad || node.op == Op::kPlace;
}

// It has only symbols of the node's shapes. Others may not be bound wherever a shared body is
// called.
Size offset_in(Size expression, const Node& node) {
  Shape shapes = node.type().shape;
  for (const Value operand : node.operands) {
    shapes.insert(shapes.end(), operand.shape().begin(), operand.shape().end());
  }
  const auto is_in_shapes = [&](Size symbol) {
    return std::ranges::any_of(shapes, [&](Size size) { return size.mentions(symbol); });
  };
  std::vector<SizeTerm> terms = all_terms(expression);
  std::erase_if(terms, [&](const SizeTerm& term) {
    return !std::ranges::all_of(term.factors, [&](const SizeAtom* factor) {
      return std::ranges::all_of(factor->self.symbols(), is_in_shapes);
    });
  });
  return sum_of(std::move(terms));
}

// The largest factor of `most` that divides the size at any value of its symbols.
int64_t alignment(Size size, int64_t most) {
  for (const SizeTerm& term : all_terms(size)) most = std::gcd(most, term.coefficient % most);
  return most;
}

// Whether the view reads neighbouring elements along its last axis, and `sum` moves with them.
bool runs_along(Size sum, const Node& view) {
  SizeSubstitution at;
  Size last;
  for (const Size coordinate : coordinates(view.type().shape)) {
    if (coordinate != 0) at[last = coordinate] = 0;
  }
  if (last == 0 || !sum.mentions(last)) return false;
  const Size position = view.get<attr::IndexMap>().expression;
  const Size first = position.substitute(at);
  at[last] = 1;
  return position.substitute(at) - first == 1;
}

// Takes an offset, and the sum that it is part of.
using OffsetMap = std::function<Size(Size offset, Size sum)>;

// A roll or a slice of a transpose has its offset inside a division.
Size map_offsets(Size sum, const Node& node, const OffsetMap& map) {
  const Size offset = offset_in(sum, node);
  SizeSum result(map(offset, sum));
  for (const SizeTerm& term : terms_of(sum - offset)) {
    Size product = term.coefficient;
    for (const SizeAtom* atom : term.factors) {
      const bool nests = atom->kind != AtomKind::kSymbol && has_index(atom->a);
      product *= nests ? apply(atom->kind, map_offsets(atom->a, node, map), atom->b) : atom->self;
    }
    result += product;
  }
  return result.total();
}

Attributes map_offsets(const Node& node, const OffsetMap& map) {
  Attributes attributes = node.attributes;
  if (!has_offsets(node)) return attributes;
  for (Size* size : sizes_in(attributes)) *size = map_offsets(*size, node, map);
  return attributes;
}

}  // namespace

Attributes with_blurred_offsets(const Node& node) {
  int count = 0;
  return map_offsets(node, [&](Size offset, Size sum) {
    const Size blank = Size::symbol(fmt::format("blank{}", count++), {-kUnbounded, kUnbounded});
    if (node.op == Op::kPlace) return blank * alignment(offset, kWidestVector);
    const Shape& shape = node.type().shape;
    const bool moves_vectors = node.op == Op::kPad ? count == std::ssize(shape)
                                                   : node.op == Op::kView && runs_along(sum, node);
    return blank * alignment(offset, moves_vectors ? alignment(product(shape), kWidestVector) : 1);
  });
}

SharedOffsets::SharedOffsets(std::span<const Function* const> bodies) {
  for (const auto& node : bodies[0]->nodes()) {
    const auto differs = [&](const Function* body) {
      return body->nodes()[node->id]->attributes != node->attributes;
    };
    if (std::ranges::none_of(bodies, differs)) {
      attributes_.push_back(node->attributes);
      continue;
    }
    std::vector<std::vector<Size>> offsets;  // by place in the node, then by body
    for (const Function* body : bodies) {
      size_t place = 0;
      map_offsets(*body->nodes()[node->id], [&](Size offset, Size /*sum*/) {
        if (place == offsets.size()) offsets.emplace_back();
        offsets[place++].push_back(offset);
        return offset;
      });
    }
    GRAPHC_CHECK(offsets.empty() || offsets.back().size() == bodies.size(),
                 "offsets do not pair up");
    size_t place = 0;
    attributes_.push_back(map_offsets(
        *node, [&](Size /*offset*/, Size /*sum*/) { return generalize(offsets[place++]); }));
  }
}

// Term by term, so that the steps t * batch of a sequence share one variable.
Size SharedOffsets::generalize(std::span<const Size> offsets) {
  std::vector<Size> units;
  std::vector<std::vector<int64_t>> coefficients;  // by unit, then by body
  for (size_t body = 0; body < offsets.size(); ++body) {
    for (const SizeTerm& term : all_terms(offsets[body])) {
      const Size unit = sum_of({{1, term.factors}});
      const size_t which = std::ranges::find(units, unit) - units.begin();
      if (which == units.size()) {
        units.push_back(unit);
        coefficients.emplace_back(offsets.size());
      }
      coefficients[which][body] = term.coefficient;
    }
  }
  Size result;
  for (size_t which = 0; which < units.size(); ++which) {
    result += units[which] * generalize(std::move(coefficients[which]));
  }
  return result;
}

// The variable counts the largest steps that it can, so the size algebra still sees the alignment.
Size SharedOffsets::generalize(std::vector<int64_t> numbers) {
  const int64_t least = std::ranges::min(numbers);
  int64_t step = 0;
  for (int64_t& number : numbers) {
    number = (Size(number) - least).value();
    step = std::gcd(step, number);
  }
  if (step == 0) return least;
  for (int64_t& number : numbers) number /= step;
  auto known = std::ranges::find(variables_, numbers, &Variable::values);
  if (known == variables_.end()) {
    const Size symbol =
        Size::symbol(fmt::format("offset{}", variables_.size()), {0, std::ranges::max(numbers)});
    known = variables_.insert(known, {symbol, std::move(numbers)});
  }
  return known->symbol * step + least;
}

size_t SharedOffsets::variants() const {
  if (variables_.empty()) return 1;
  std::set<std::vector<int64_t>> distinct;
  for (size_t body = 0; body < variables_[0].values.size(); ++body) {
    std::vector<int64_t> values;
    values.reserve(variables_.size());
    for (const Variable& variable : variables_) values.push_back(variable.values[body]);
    distinct.insert(std::move(values));
  }
  return distinct.size();
}

}  // namespace graphc
