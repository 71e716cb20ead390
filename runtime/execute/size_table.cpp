#include "runtime/execute/size_table.h"

#include <algorithm>

#include "runtime/execute/divisor.h"
#include "runtime/execute/leeway.h"

namespace graphc {
namespace {

constexpr int64_t kEntryBytes = sizeof(int64_t);

}  // namespace

SizeTable::SizeTable(const Model& model) : model_(model), parts_(model.manifest().kernels.size()) {
  int64_t entries = 0;
  for (size_t index = 0; index < parts_.size(); ++index) {
    const manifest::Kernel& kernel = model.manifest().kernels[index];
    if (!kernel.size_table) continue;
    Part& part = parts_[index];
    for (const auto* sizes : {&kernel.sizes, &kernel.divisors}) {
      for (const Size size : *sizes) {
        part.held.push_back(mentions_any(size, model.manifest().growing));
      }
    }
    part.first = entries;
    part.count = 1 + std::count(part.held.begin(), part.held.end(), true);
    entries += part.count;
  }
  on_device_ = Memory(model.gpu(), Device::kCuda, entries * kEntryBytes);
  on_host_ = Memory(model.gpu(), Device::kHost, kPlaces * on_device_.bytes());
  table_ = {on_device_.address(), on_device_.bytes(), Device::kCuda, true};
}

// A value that a kernel cannot take is refused when that kernel is to be launched.
MemoryRegion SizeTable::write(const SizeBindings& bindings) {
  place_ = (place_ + 1) % kPlaces;
  const MemoryRegion copy{on_host_.address() + place_ * table_.bytes, table_.bytes, Device::kHost};
  auto* entry = reinterpret_cast<int64_t*>(to_pointer(copy.address));
  for (size_t index = 0; index < parts_.size(); ++index) {
    if (parts_[index].count == 0) continue;
    const manifest::Kernel& kernel = model_.manifest().kernels[index];
    auto variant = kernel.variants.begin();
    while (variant->condition.evaluate(bindings) == 0) ++variant;
    *entry++ = variant->blocks.evaluate(bindings);
    auto is_held = parts_[index].held.cbegin();
    for (const Size size : kernel.sizes) {
      if (*is_held++) *entry++ = size.evaluate(bindings);
    }
    for (const Size divisor : kernel.divisors) {
      if (!*is_held++) continue;
      const auto value = std::clamp<int64_t>(divisor.evaluate(bindings), 1, INT32_MAX);
      *entry++ = std::bit_cast<int64_t>(divisor_for(static_cast<int32_t>(value)));
    }
  }
  return copy;
}

MemoryRegion SizeTable::part_of(int kernel) const {
  const Part& part = parts_[kernel];
  return {table_.address + part.first * kEntryBytes, part.count * kEntryBytes};
}

}  // namespace graphc
