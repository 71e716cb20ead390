#include "runtime/execute/launch_sizes.h"

#include <algorithm>
#include <utility>

#include "core/support/error.h"
#include "runtime/cuda/tensor_map.h"
#include "runtime/execute/divisor.h"
#include "runtime/model/stand_ins.h"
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

void loosen_launch(const manifest::Kernel& kernel, std::span<const Size> growing,
                   const SizeBindings& bindings, Leeway& leeway, Operation& launch) {
  for (int tried = 0; tried <= launch.variant; ++tried) {
    leeway.holds(kernel.variants[tried].condition, bindings);
  }
  const manifest::Variant& variant = kernel.variants[launch.variant];
  if (launch.blocks <= 0) return leeway.assume(variant.blocks, {-kUnbounded, 0}, bindings);

  if (kernel.device == Device::kHost) {
    leeway.assume(variant.blocks, {1, kUnbounded}, bindings);
    const auto is_known = [&](Size size) { return leeway.knows(size); };
    const bool can_resize = std::ranges::all_of(symbols_of(kernel), is_known);
    for (const auto* sizes : {&kernel.sizes, &kernel.divisors}) {
      for (const Size size : *sizes) {
        launch.is_resized |= can_resize && leeway.follows(size);
        if (!can_resize) leeway.value_of(size, bindings);
      }
    }
    return;
  }

  if (kernel.size_table && !variant.persistent && leeway.follows(variant.blocks)) {
    launch.blocks = std::min<int64_t>(leeway.ceiling(variant.blocks, bindings), INT32_MAX);
    leeway.assume(variant.blocks, {1, launch.blocks}, bindings);
  } else {
    leeway.value_of(variant.blocks, bindings);
  }
  auto value = launch.sizes.begin();
  for (const auto* sizes : {&kernel.sizes, &kernel.divisors}) {
    for (const Size size : *sizes) {
      if (!kernel.size_table || !mentions_any(size, growing)) {
        leeway.value_of(size, bindings);
      } else {
        *value = 0;  // so that the launches of all steps are equal
        const bool is_narrow = !kernel.wide_index || sizes == &kernel.divisors;
        if (is_narrow) leeway.assume(size, {INT32_MIN, INT32_MAX}, bindings);
      }
      ++value;
    }
  }
  for (const manifest::TensorMap& map : variant.tensor_maps) {
    for (const Size size : sizes_of(map)) leeway.value_of(size, bindings);
  }
}

}  // namespace graphc
