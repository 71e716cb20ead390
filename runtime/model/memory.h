// Blocks of memory on either device, known by address.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/support/range_allocator.h"
#include "core/target/device.h"

namespace graphc {

class Gpu;

using Address = uint64_t;

// Kernels count on this for every buffer.
inline constexpr Address kBufferAlignment = 16;

inline std::byte* to_pointer(Address address) {
  return reinterpret_cast<std::byte*>(address);
}

inline Address address_of(const void* pointer) {
  return reinterpret_cast<Address>(pointer);
}

// Uninitialized, and aligned to kArenaAlignment. Copies share the block.
class Memory {
 public:
  Memory() = default;
  // With a GPU, whose context must be current, host memory is pinned and mapped. Otherwise `gpu` is
  // null. Throws EnvironmentError if there is not enough.
  Memory(const Gpu* gpu, Device device, int64_t bytes);

  Address address() const { return address_of(block_.get()); }
  int64_t bytes() const { return bytes_; }
  bool contains(Address other) const { return other - address() < static_cast<Address>(bytes_); }

 private:
  std::shared_ptr<void> block_;
  int64_t bytes_ = 0;
};

// Holds the buffers whose size only the run reveals. It grows by whole blocks and keeps them, so a
// run like the last one allocates nothing and gets the same addresses.
class LatePool {
 public:
  LatePool(const Gpu* gpu, Device device) : gpu_(gpu), device_(device) {}

  // `bytes` must be a positive multiple of kArenaAlignment.
  Address allocate(int64_t bytes);
  void release(Address address, int64_t bytes);
  void release_all();

  bool contains(Address address) const;
  int64_t block_count() const { return std::ssize(blocks_); }

 private:
  struct Block {
    Memory memory;
    RangeAllocator ranges;
  };

  const Gpu* gpu_;
  Device device_;
  std::vector<Block> blocks_;
};

}  // namespace graphc
