#include "ir/attributes.h"

#include <algorithm>

#include "core/support/error.h"
#include "core/support/hash.h"

namespace graphc {
namespace {

template <typename Variant, typename Visitor>
void visit_sizes(Variant& attributes, const Visitor& visit) {
  if (auto* map = std::get_if<attr::IndexMap>(&attributes)) {
    visit(map->expression);
  } else if (auto* place = std::get_if<attr::Place>(&attributes)) {
    visit(place->position);
  } else if (auto* pad = std::get_if<attr::Pad>(&attributes)) {
    for (auto& size : pad->low) visit(size);
  } else if (auto* conv = std::get_if<attr::Conv>(&attributes)) {
    for (auto& size : conv->low_pads) visit(size);
  } else if (auto* fourier = std::get_if<attr::Fourier>(&attributes)) {
    visit(fourier->length);
  } else if (auto* read = std::get_if<attr::ReadSize>(&attributes)) {
    visit(read->symbol);
    visit(read->position);
  } else if (auto* require = std::get_if<attr::Require>(&attributes)) {
    visit(require->condition);
  } else if (auto* branch = std::get_if<attr::If>(&attributes)) {
    visit(branch->condition);
    for (auto& symbol : branch->binds) visit(symbol);
  } else if (auto* open_loop = std::get_if<attr::While>(&attributes)) {
    for (auto& symbol : open_loop->binds) visit(symbol);
  } else if (auto* loop = std::get_if<attr::For>(&attributes)) {
    visit(loop->counter);
    visit(loop->count);
    for (auto& symbol : loop->binds) visit(symbol);
  }
}

template <typename Variant, typename Visitor>
void visit_functions(Variant& attributes, const Visitor& visit) {
  if (auto* branch = std::get_if<attr::If>(&attributes)) {
    visit(branch->then_branch);
    visit(branch->else_branch);
  } else if (auto* loop = std::get_if<attr::While>(&attributes)) {
    visit(loop->body);
  } else if (auto* counted = std::get_if<attr::For>(&attributes)) {
    visit(counted->body);
  } else if (auto* call = std::get_if<attr::Call>(&attributes)) {
    visit(call->body);
  }
}

}  // namespace

size_t hash(const Attributes& attributes) {
  size_t seed = attributes.index();
  visit_sizes(attributes, [&](Size size) { seed = hash_combine(seed, size); });
  visit_functions(attributes, [&](const FunctionRef& body) { seed = hash_combine(seed, body); });
  if (const auto* constant = std::get_if<attr::Constant>(&attributes)) {
    return hash_combine(seed, constant->tensor.hash());
  }
  if (const auto* fill = std::get_if<attr::Fill>(&attributes)) {
    return hash_combine(seed, fill->value.bits());
  }
  return seed;
}

std::vector<Size*> sizes_in(Attributes& attributes) {
  std::vector<Size*> sizes;
  visit_sizes(attributes, [&](Size& size) { sizes.push_back(&size); });
  return sizes;
}

std::vector<Size> sizes_in(const Attributes& attributes) {
  std::vector<Size> sizes;
  visit_sizes(attributes, [&](Size size) { sizes.push_back(size); });
  return sizes;
}

std::vector<FunctionRef*> functions_in(Attributes& attributes) {
  std::vector<FunctionRef*> functions;
  visit_functions(attributes, [&](FunctionRef& function) { functions.push_back(&function); });
  return functions;
}

std::vector<FunctionRef> functions_in(const Attributes& attributes) {
  std::vector<FunctionRef> functions;
  visit_functions(attributes, [&](const FunctionRef& function) { functions.push_back(function); });
  return functions;
}

Scalar identity_of(Op combiner, DType dtype) {
  switch (combiner) {
    case Op::kAdd: return Scalar::from_int(dtype, 0);
    case Op::kMul: return Scalar::from_int(dtype, 1);
    case Op::kMin: return Scalar::highest(dtype);
    case Op::kMax: return Scalar::lowest(dtype);
    default: throw InternalError("{} is not a combiner", info(combiner).name);
  }
}

}  // namespace graphc
