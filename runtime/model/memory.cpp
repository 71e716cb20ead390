#include "runtime/model/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "core/artifact/memory_plan.h"
#include "core/support/error.h"
#include "runtime/cuda/gpu.h"
#include "runtime/model/memory_account.h"

namespace graphc {
namespace {

constexpr int64_t kSmallestLateBlock = 1 << 20;
constexpr int64_t kHugePage = 2 << 20;

struct ChargedBlock {
  std::shared_ptr<void> charge;
  std::shared_ptr<void> block;
};

std::shared_ptr<void> allocate_block(const Gpu* gpu, Device device, int64_t bytes) {
  if (gpu == nullptr) {
    // The first writes to a large block, such as a prompt's logits, would mostly be page faults.
    const bool is_large = bytes >= 4 * kHugePage;
    const int64_t alignment = is_large ? kHugePage : kArenaAlignment;
    void* block = std::aligned_alloc(alignment, align_up(bytes, alignment));
    if (block == nullptr) throw EnvironmentError("out of memory");
    if (is_large) madvise(block, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
    return {block, std::free};
  }
  const Driver& driver = gpu->driver();
  if (device == Device::kHost) {
    void* block = nullptr;
    GRAPHC_CUDA(driver, cuMemHostAlloc, &block, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
    return gpu->own(block, driver.cuMemFreeHost);
  }
  CUdeviceptr address = 0;
  GRAPHC_CUDA(driver, cuMemAlloc, &address, bytes);
  return gpu->own(static_cast<void*>(to_pointer(address)),
                  [free = driver.cuMemFree](void* block) { free(address_of(block)); });
}

}  // namespace

Memory::Memory(const Gpu* gpu, Device device, int64_t bytes) : bytes_(bytes) {
  if (bytes == 0) return;
  try {
    const auto charged = std::make_shared<ChargedBlock>();
    charged->charge = MemoryAccount::charge_current(device, bytes);
    charged->block = allocate_block(gpu, device, bytes);
    block_ = {charged, charged->block.get()};
  } catch (Error& error) {
    error.add_context(
        fmt::format("cannot allocate {} bytes of {} memory", bytes, to_string(device)));
    throw;
  }
}

Address LatePool::allocate(int64_t bytes) {
  int64_t total = 0;
  for (Block& block : blocks_) {
    if (const auto offset = block.ranges.allocate(bytes)) return block.memory.address() + *offset;
    total += block.memory.bytes();
  }
  // Growing by half each time keeps the blocks few, and their waste in proportion.
  const int64_t size = std::max({bytes, align_up(total / 2), kSmallestLateBlock});
  blocks_.push_back({Memory(gpu_, device_, size), RangeAllocator(size)});
  return blocks_.back().memory.address() + *blocks_.back().ranges.allocate(bytes);
}

void LatePool::release(Address address, int64_t bytes) {
  for (Block& block : blocks_) {
    if (!block.memory.contains(address)) continue;
    block.ranges.release(static_cast<int64_t>(address - block.memory.address()), bytes);
  }
}

void LatePool::release_all() {
  for (Block& block : blocks_) block.ranges = RangeAllocator(block.memory.bytes());
}

bool LatePool::contains(Address address) const {
  return std::any_of(blocks_.begin(), blocks_.end(),
                     [&](const Block& block) { return block.memory.contains(address); });
}

}  // namespace graphc
