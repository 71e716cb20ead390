// Comparing sizes, broadcasting them, and reading them from tensors.
#include <algorithm>

#include "core/size/conditions.h"
#include "core/size/interner.h"
#include "core/size/pool.h"
#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/builder/shape_error.h"
#include "ir/builder/state.h"
#include "ir/index_map.h"

namespace graphc {
namespace {

Size simpler(Size a, Size b) {
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? a : b;
  return arithmetic_text(b).size() < arithmetic_text(a).size() ? b : a;
}

// Whether `b` lies in `range` whenever `a` is 1. It splits the ranges of the symbols until each
// part decides, and answers no if that takes too long.
bool when_one(Size a, Size b, Range range) {
  // A split simplifies both sizes anew, which costs more than their length.
  constexpr int64_t kMostSplits = 256;
  constexpr int64_t kMostOperations = 4096;
  int64_t splits =
      std::min(kMostSplits, kMostOperations / (1 + operation_count(a) + operation_count(b)));
  const SizePool scratch;
  std::vector<std::pair<Size, Size>> cases = {{a, b}};
  while (!cases.empty()) {
    const auto [x, y] = cases.back();
    cases.pop_back();
    if (!x.range().contains(1)) continue;
    if (range.contains(y.range().min) && range.contains(y.range().max)) continue;
    if (x.is_constant() || splits-- == 0) return false;
    const Size symbol =
        *std::min_element(x.symbols().begin(), x.symbols().end(),
                          [](Size s, Size t) { return s.range().min < t.range().min; });
    const Range whole = symbol.range();
    if (whole.min < 0 || whole.min > (int64_t{1} << 20)) return false;
    const int64_t middle = std::min(2 * whole.min, whole.min + (whole.max - whole.min) / 2);
    for (const Range part : {Range{middle + 1, whole.max}, Range{whole.min, middle}}) {
      const SizeSubstitution narrowed = {{symbol, Size::symbol(symbol.name(), part)}};
      cases.emplace_back(x.substitute(narrowed), y.substitute(narrowed));
    }
  }
  return true;
}

// The largest size, unless one is 0.
Size broadcast_of(const SizeSet& sizes) {
  Size largest = 0;
  Size none_empty = 1;
  for (const auto& [text, size] : sizes) {
    largest = max(largest, size);
    none_empty = min(none_empty, size);
  }
  return largest * none_empty;
}

struct Element {
  Value tensor;
  int64_t position;
};

// Where an element came from, if its node only moved it.
std::optional<Element> source_of(const Element& element) {
  const Node& node = *element.tensor.node;
  const Shape& shape = element.tensor.shape();
  if (node.op == Op::kCast && is_integer(node.operands[0].dtype()) &&
      node.type().dtype == DType::kI64) {
    return Element{node.operands[0], element.position};
  }
  if (!is_static(node)) return std::nullopt;
  if (node.op == Op::kView) {
    const Size map = node.get<attr::IndexMap>().expression;
    return Element{node.operands[0], apply_index_map(map, shape, element.position).value()};
  }
  if (node.op != Op::kConcat) return std::nullopt;
  const int axis = node.get<attr::Concat>().axis;
  std::vector<Size> at = delinearize(element.position, shape);
  for (const Value piece : node.operands) {
    if (provably_less(at[axis], piece.size(axis))) {
      return Element{piece, linearize(at, piece.shape()).value()};
    }
    at[axis] += -piece.size(axis);
  }
  return std::nullopt;
}

Size is_within(Size size, Range range) {
  const Size above = range.min == -kUnbounded ? 1 : is_less_equal(range.min, size);
  return above * (range.max == kUnbounded ? 1 : is_less_equal(size, range.max));
}

}  // namespace

void Builder::require(Size condition, std::string_view message) {
  if (condition == 0) throw ShapeError("{}", message);
  if (!condition.range().contains(0)) return;
  for (const Scope* scope : scopes_) {
    if (scope->required.contains(condition)) return;
  }
  scopes_.back()->required.insert(condition);
  const std::string prefix = site_.label.empty() ? "" : site_.label + ": ";
  append(Op::kRequire, {}, {}, attr::Require{condition, prefix + std::string(message)});
}

Size Builder::unify(Size a, Size b, std::string_view what) {
  if (a == b) return a;
  require(is_equal(a, b),
          fmt::format("{} must be equal, but are {} and {}", what, a.to_string(), b.to_string()));
  return simpler(a, b);
}

Size Builder::broadcast_size(Size a, Size b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  auto& known = facts_->broadcasts[a];
  if (const auto found = known.find(b); found != known.end()) return found->second;
  // Broadcasting is a union, so a residual chain that meets the same sizes again keeps its result.
  const auto parts_of = [&](Size size) {
    const auto found = facts_->broadcast_parts.find(size);
    return found != facts_->broadcast_parts.end() ? found->second
                                                  : SizeSet{{arithmetic_text(size), size}};
  };
  SizeSet parts = parts_of(a);
  parts.merge(parts_of(b));
  if (parts == parts_of(a) || parts == parts_of(b)) return known[b] = parts == parts_of(a) ? a : b;
  // The result is `a` unless `a` alone is 1.
  const bool a_decides = when_one(a, b, {1, 1});
  const bool b_decides = when_one(b, a, {1, 1});
  if (a_decides && b_decides) return known[b] = simpler(a, b);
  if (a_decides || b_decides) return known[b] = a_decides ? a : b;
  const Size result = broadcast_of(parts);
  facts_->broadcast_parts.emplace(result, std::move(parts));
  return known[b] = result;
}

Shape Builder::broadcast_shape(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shape(b, a);
  Shape result = a;
  const size_t skipped = a.size() - b.size();
  for (size_t axis = 0; axis < b.size(); ++axis) {
    const Size x = a[skipped + axis];
    const Size y = b[axis];
    if (x.is_constant() && y.is_constant() && x != y && x != 1 && y != 1) {
      throw ShapeError("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
    }
    result[skipped + axis] = broadcast_size(x, y);
  }
  return result;
}

Value Builder::broadcast_to(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const auto refusal = [&] {
    return fmt::format("the shape {} does not broadcast to {}", to_string(x.shape()),
                       to_string(shape));
  };
  if (x.shape().size() > shape.size()) throw ShapeError("{}", refusal());
  const size_t added = shape.size() - x.shape().size();
  return view(x, shape, [&](const std::vector<Size>& at) {
    std::vector<Size> source;
    for (size_t axis = added; axis < shape.size(); ++axis) {
      const Size size = x.shape()[axis - added];
      if (size == 1 || size == shape[axis]) {
        source.push_back(size == 1 ? 0 : at[axis]);
        continue;
      }
      require(graphc::max(is_equal(size, shape[axis]), is_equal(size, 1)), refusal());
      const auto [known, is_new] = facts_->may_stretch[size].try_emplace(shape[axis]);
      if (is_new) known->second = !when_one(size, shape[axis], {0, 1});
      source.push_back(known->second ? at[axis] * is_less(1, size) : at[axis]);
    }
    return source;
  });
}

Size Builder::fresh_symbol(std::string_view stem, Range range) {
  std::string name(stem);
  int& suffix = facts_->next_suffix[name];
  while (!facts_->symbol_names.insert(name).second) name = fmt::format("{}_{}", stem, ++suffix);
  const Size symbol = Size::symbol(name, range);
  facts_->symbol_scopes[symbol] = scopes_.back()->function.get();
  return symbol;
}

bool Builder::is_in_scope(Size size) const {
  return std::ranges::all_of(size.symbols(), [&](Size symbol) {
    const auto found = facts_->symbol_scopes.find(symbol);
    return found == facts_->symbol_scopes.end() ||
           std::ranges::any_of(
               scopes_, [&](const Scope* scope) { return scope->function.get() == found->second; });
  });
}

std::optional<std::vector<Size>> Builder::known_sizes(Value x) const {
  if (is_float(x.dtype())) return std::nullopt;
  if (auto trace = facts_->traces.of(x)) return std::move(trace->numerators);
  const auto tensor = known_tensor(x);
  if (!tensor) return std::nullopt;
  std::vector<Size> sizes;
  for (int64_t position = 0; position < tensor->element_count(); ++position) {
    sizes.emplace_back(tensor->at(position).as_int());
  }
  return sizes;
}

Size Builder::read_element(Value x, int64_t position, Range range) {
  Element element{x, position};
  while (true) {
    if (const auto known = known_sizes(element.tensor)) return (*known)[element.position];
    const auto source = source_of(element);
    if (!source) break;
    element = *source;
  }
  for (Scope* scope : scopes_) {
    const std::map<int64_t, Size>& read = scope->read[element.tensor];
    if (const auto found = read.find(element.position); found != read.end()) return found->second;
  }
  if (element.tensor.dtype() == DType::kBool) range = {0, 1};
  // A symbol with one possible value would be a constant, and nothing would check it.
  const Size symbol = fresh_symbol("u", range.min == range.max ? Range{} : range);
  std::string about = site_.label.empty() ? "a size" : "a value that " + site_.label + " reads";
  if (element.tensor.is(Op::kParameter) && root_->owns(element.tensor)) {
    about = fmt::format("input '{}'", element.tensor.node->get<attr::Parameter>().name);
  }
  append(Op::kReadSize, {element.tensor}, {}, attr::ReadSize{symbol, element.position, about});
  return scopes_.back()->read[element.tensor][element.position] = symbol;
}

std::vector<Size> Builder::read_sizes(Value x, Range range) {
  if (is_float(x.dtype())) throw InputError("sizes must be integers, not {}", x.type().to_string());
  const auto count = x.type().element_count().constant();
  if (!count) {
    throw InputError(
        "the number of sizes in a tensor of type {} is not known when compiling; fix it with "
        "--shape or --dim",
        x.type().to_string());
  }
  limits::kListItems.check(*count);
  std::vector<Size> sizes = known_sizes(x).value_or(std::vector<Size>());
  while (static_cast<int64_t>(sizes.size()) < *count) {
    sizes.push_back(read_element(x, static_cast<int64_t>(sizes.size()), range));
  }
  for (const Size size : sizes) {
    const Size valid = is_within(size, range);
    if (valid == 1) continue;
    const bool too_low = range.min != -kUnbounded && !provably_less_equal(range.min, size);
    const std::string limit = too_low && range.max == kUnbounded
                                  ? fmt::format("at least {}", range.min)
                                  : fmt::format("from {} to {}", range.min, range.max);
    require(valid, fmt::format("the value {} must be {}", size.to_string(), limit));
  }
  return sizes;
}

}  // namespace graphc
