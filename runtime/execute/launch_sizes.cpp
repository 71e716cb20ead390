#include "runtime/execute/launch_sizes.h"

#include <algorithm>
#include <utility>

#include "core/support/error.h"
#include "runtime/cuda/tensor_map.h"
#include "runtime/execute/divisor.h"
#include "runtime/session/binding.h"

namespace graphc {

void size_launch(const manifest::Kernel& kernel, const SizeBindings& bindings, Operation& launch) {
  launch.variant = 0;
  while (kernel.variants[launch.variant].condition.evaluate(bindings) == 0) ++launch.variant;
  const Size blocks = kernel.variants[launch.variant].blocks;
  launch.blocks = blocks.evaluate(bindings);
  if (launch.blocks <= 0) return;
  launch.sizes = evaluate(kernel.sizes, bindings);

  const auto require_32_bits = [&](Size size, int64_t value) {
    if (kernel.device == Device::kHost || std::in_range<int32_t>(value)) return;
    throw InputError("the kernel {} cannot take {} = {}{}, which needs more than 32 bits",
                     kernel.name, size.to_string(), value, describe_symbols(size, bindings));
  };
  require_32_bits(blocks, launch.blocks);
  for (size_t position = 0; position < kernel.sizes.size() && !kernel.wide_index; ++position) {
    require_32_bits(kernel.sizes[position], launch.sizes[position]);
  }
  for (const Size divisor : kernel.divisors) {
    const int64_t value = std::max<int64_t>(divisor.evaluate(bindings), 1);
    require_32_bits(divisor, value);
    launch.sizes.push_back(std::bit_cast<int64_t>(divisor_for(static_cast<int32_t>(value))));
  }
  for (const manifest::TensorMap& map : kernel.variants[launch.variant].tensor_maps) {
    for (const Size extent : {map.lines, map.length}) {
      require_32_bits(extent, extent.evaluate(bindings));
    }
    for (const Size size : sizes_of(map)) launch.sizes.push_back(size.evaluate(bindings));
  }
}

}  // namespace graphc
