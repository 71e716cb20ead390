#include "runtime/session/binding.h"

#include <algorithm>
#include <unordered_map>

#include "core/size/binding.h"
#include "core/support/error.h"
#include "core/tensor/scalar.h"

namespace graphc {
namespace {

struct Axis {
  const GivenShape* input;
  size_t position;

  Size expected() const { return input->spec->shape[position]; }
  int64_t given() const { return input->shape[position]; }
};

[[noreturn]] void refuse(const GivenShape& input, const std::string& reason) {
  Shape given(input.shape.begin(), input.shape.end());
  for (size_t axis = 0; axis < std::min(given.size(), input.spec->shape.size()); ++axis) {
    if (given[axis] == GivenShape::kAnySize) given[axis] = input.spec->shape[axis];
  }
  throw InputError("{} '{}' has shape {}, but the model expects {}: {}", input.role,
                   input.spec->name, to_string(given), to_string(input.spec->shape), reason);
}

class Binder {
 public:
  // False if the axis must wait for other axes to bind more of its symbols.
  bool settle(const Axis& axis) {
    const std::vector<Size> unknown = unbound(axis.expected());
    if (!unknown.empty()) {
      if (!solve(axis)) return false;
      sources_[unknown[0]] = axis.input;
      if (axis.expected().evaluate(bindings_) != axis.given()) {
        refuse(*axis.input, fmt::format("no whole {} makes {} equal to {}", unknown[0].name(),
                                        axis.expected().to_string(), axis.given()));
      }
    }
    check(axis);
    return true;
  }

  // The last resort, which is right where an empty axis makes the symbols' values irrelevant.
  void settle_with_least_values(const Axis& axis) {
    if (axis.given() != 0) {
      refuse(*axis.input, fmt::format("the inputs' shapes do not determine the symbols in {}",
                                      axis.expected().to_string()));
    }
    for (const Size symbol : unbound(axis.expected())) {
      bindings_[symbol] = std::clamp<int64_t>(0, symbol.range().min, symbol.range().max);
      sources_[symbol] = axis.input;
    }
  }

  SizeBindings take() { return std::move(bindings_); }

 private:
  std::vector<Size> unbound(Size size) const {
    std::vector<Size> symbols;
    for (const Size symbol : size.symbols()) {
      if (!bindings_.contains(symbol)) symbols.push_back(symbol);
    }
    return symbols;
  }

  bool solve(const Axis& axis) {
    try {
      return solve_for_symbol(axis.expected(), axis.given(), bindings_);
    } catch (const InputError& out_of_range) {
      refuse(*axis.input, out_of_range.what());
    }
  }

  void check(const Axis& axis) const {
    const int64_t needed = axis.expected().evaluate(bindings_);
    if (needed == axis.given()) return;
    std::string reason = fmt::format("axis {} must be {}", axis.position, needed);
    for (const Size symbol : axis.expected().symbols()) {
      reason += fmt::format("; {} is {} in {} '{}'", symbol.name(), bindings_.at(symbol),
                            sources_.at(symbol)->role, sources_.at(symbol)->spec->name);
    }
    refuse(*axis.input, reason);
  }

  SizeBindings bindings_;
  std::unordered_map<Size, const GivenShape*> sources_;
};

}  // namespace

SizeBindings bind_symbols(std::span<const GivenShape> inputs) {
  std::vector<Axis> waiting;
  for (const GivenShape& input : inputs) {
    const size_t rank = input.spec->shape.size();
    if (input.shape.size() != rank) refuse(input, fmt::format("its rank must be {}", rank));
    for (size_t position = 0; position < rank; ++position) {
      if (input.shape[position] != GivenShape::kAnySize) waiting.push_back({&input, position});
    }
  }
  // A plain symbol is the most natural source of its value, and gives the clearest messages.
  std::stable_partition(waiting.begin(), waiting.end(),
                        [](const Axis& axis) { return axis.expected().is_symbol(); });

  Binder binder;
  while (!waiting.empty()) {
    if (std::erase_if(waiting, [&](const Axis& axis) { return binder.settle(axis); }) == 0) {
      binder.settle_with_least_values(waiting.front());
    }
  }
  return binder.take();
}

void bind_read(const manifest::ReadSize& read, const std::byte* data, SizeBindings& bindings) {
  const Scalar scalar = Scalar::from_bytes(read.dtype, data);
  const bool overflows = read.dtype == DType::kU64 && scalar.as_int() < 0;
  bind_symbol(read.symbol, overflows ? kUnbounded : scalar.as_int(),
              read.about.empty() ? read.symbol.name() : read.about, bindings);
}

std::string type_string(const manifest::TensorSpec& spec) {
  return fmt::format("{}{}", to_string(spec.dtype), to_string(spec.shape));
}

std::string describe_symbols(Size size, const SizeBindings& bindings) {
  std::string text;
  for (const Size symbol : size.symbols()) {
    text += fmt::format("{}{} = {}", text.empty() ? " (" : ", ", symbol.name(),
                        symbol.evaluate(bindings));
  }
  return text.empty() ? text : text + ")";
}

void enforce(const manifest::Require& require, const SizeBindings& bindings) {
  if (require.condition.evaluate(bindings) != 0) return;
  throw InputError("{}{}", require.message, describe_symbols(require.condition, bindings));
}

}  // namespace graphc
