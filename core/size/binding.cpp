#include "core/size/binding.h"

#include "core/size/pool.h"
#include "core/support/error.h"

namespace graphc {

void bind_symbol(Size symbol, int64_t value, std::string_view what, SizeBindings& sizes) {
  const Range range = symbol.range();
  if (value < range.min && range.min != -kUnbounded) {
    throw InputError("{} is {}, but must be at least {}", what, value, range.min);
  }
  if (value > range.max) {
    throw InputError("{} is {}, but must be at most {}", what, value, range.max);
  }
  sizes[symbol] = value;
}

bool solve_for_symbol(Size size, int64_t value, SizeBindings& sizes) {
  std::vector<Size> unbound;
  for (const Size symbol : size.symbols()) {
    if (!sizes.contains(symbol)) unbound.push_back(symbol);
  }
  if (unbound.size() != 1) return false;
  const SizePool scratch;
  const std::optional<LinearForm> form = linear_in(size, unbound[0]);
  if (!form) return false;
  const int64_t coefficient = form->coefficient.evaluate(sizes);
  if (coefficient == 0) return false;
  bind_symbol(unbound[0], (value - form->rest.evaluate(sizes)) / coefficient, unbound[0].name(),
              sizes);
  return true;
}

}  // namespace graphc
