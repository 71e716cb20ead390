#include "codegen/cuda/size_table.h"

#include <fmt/core.h>

#include <algorithm>

namespace graphc {

bool GrowingSizes::grows(Size size) const {
  return std::ranges::any_of(symbols, [&](Size symbol) { return size.mentions(symbol); });
}

bool GrowingSizes::suit(const manifest::Kernel& kernel) const {
  std::vector<Size> sizes = kernel.sizes;
  sizes.insert(sizes.end(), kernel.divisors.begin(), kernel.divisors.end());
  std::vector<Size> conditions;
  const auto add = [&](const std::vector<manifest::Variant>& variants) {
    for (const manifest::Variant& variant : variants) {
      sizes.push_back(variant.blocks);
      conditions.push_back(variant.condition);
    }
  };
  add(kernel.variants);
  for (const auto& entry : kernel.targets) add(entry.second.variants);
  const auto is_known = [&](Size size) {
    return std::ranges::all_of(size.symbols(),
                               [&](Size symbol) { return bound_before_run.contains(symbol); });
  };
  return std::ranges::any_of(sizes, [&](Size size) { return grows(size); }) &&
         std::ranges::all_of(sizes, is_known) && std::ranges::all_of(conditions, is_known);
}

std::vector<std::string> read_size_table(const GrowingSizes& growing,
                                         const manifest::Kernel& kernel,
                                         const manifest::Variant& variant,
                                         std::vector<kernel::Parameter>& parameters) {
  if (!kernel.size_table) return {};
  std::vector<std::string> lines;
  auto parameter = parameters.begin() + std::ssize(kernel.parameters);
  for (const auto* sizes : {&kernel.sizes, &kernel.divisors}) {
    for (const Size size : *sizes) {
      if (!growing.grows(size)) {
        ++parameter;
        continue;
      }
      const auto& [type, name, comment] = *parameter;
      const std::string entry = fmt::format("table[{}]", lines.size() + 1);
      const std::string value = sizes == &kernel.sizes
                                    ? fmt::format("{}({})", type, entry)
                                    : fmt::format("{{unsigned({0}), unsigned({0} >> 32)}}", entry);
      lines.push_back(fmt::format("const {} {} = {};{}", type, name, value,
                                  comment.empty() ? "" : "  // " + comment));
      parameter = parameters.erase(parameter);
    }
  }
  parameters.push_back({"const i64*", "table", "the sizes that grow"});
  // After the loads, so that they are all on their way together.
  if (growing.grows(variant.blocks) && !variant.persistent) {
    lines.emplace_back("if (blockIdx.x >= table[0]) return;");
  }
  return lines;
}

}  // namespace graphc
