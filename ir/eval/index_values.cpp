#include "ir/eval/index_values.h"

#include <algorithm>

#include "core/support/error.h"
#include "ir/eval/lanes.h"
#include "ir/index_map.h"

namespace graphc::eval {
namespace {

int64_t operate(AtomKind kind, int64_t a, int64_t b) {
  switch (kind) {
    case AtomKind::kFloorDiv: return floor_quotient(a, b);
    case AtomKind::kMod: return floor_remainder(a, b);
    case AtomKind::kMin: return std::min(a, b);
    default: return std::max(a, b);
  }
}

}  // namespace

IndexValues::IndexValues(Size expression, Extents shape)
    : expression_(expression),
      shape_(std::move(shape)),
      coordinates_(coordinates(Shape(shape_.begin(), shape_.end()))),
      at_(shape_.size()) {}

Extents IndexValues::next(int64_t count) {
  std::vector<Extents> columns(shape_.size(), Extents(count));
  for (int64_t i = 0; i < count; ++i) {
    for (size_t axis = 0; axis < at_.size(); ++axis) columns[axis][i] = at_[axis];
    advance(at_, shape_);
  }
  atoms_.clear();
  for (size_t axis = 0; axis < at_.size(); ++axis) {
    atoms_[coordinates_[axis]] = std::move(columns[axis]);
  }
  return values_of(expression_, count);
}

Extents IndexValues::values_of(Size size, int64_t count) {
  Extents sums(count, constant_term(size));
  for (const SizeTerm& term : terms_of(size)) {
    Extents products(count, term.coefficient);
    for (const SizeAtom* factor : term.factors) {
      const Extents& values = values_of(*factor, count);
      for (int64_t i = 0; i < count; ++i) products[i] = combine(Op::kMul, products[i], values[i]);
    }
    for (int64_t i = 0; i < count; ++i) sums[i] = combine(Op::kAdd, sums[i], products[i]);
  }
  return sums;
}

const Extents& IndexValues::values_of(const SizeAtom& atom, int64_t count) {
  if (const auto known = atoms_.find(atom.self); known != atoms_.end()) return known->second;
  GRAPHC_CHECK(atom.kind != AtomKind::kSymbol, "the symbol {} has no value", atom.name);
  Extents a = values_of(atom.a, count);
  const Extents b = values_of(atom.b, count);
  for (int64_t i = 0; i < count; ++i) a[i] = operate(atom.kind, a[i], b[i]);
  return atoms_[atom.self] = std::move(a);
}

}  // namespace graphc::eval
