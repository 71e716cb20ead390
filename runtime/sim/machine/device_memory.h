// Global memory. Each allocation has a shadow that tells which bytes were never written, and an
// address that is never used again, so a stale pointer stays invalid.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/sim/machine/kernel.h"

namespace graphc::sim {

// Fills whatever has no defined value. It is a NaN in every float type.
constexpr uint8_t kPoisonByte = 0xff;

// A range of device addresses, and where the host keeps it.
struct Region {
  uint64_t address = 0;
  uint64_t bytes = 0;
  uint8_t* data = nullptr;
  uint8_t* unwritten = nullptr;  // 1 for each byte that is uninitialized
  bool writable = true;
  std::string_view name;

  bool holds(uint64_t start, uint64_t count) const {
    return count <= bytes && start - address <= bytes - count;
  }
  void mark_written() const;
  void mark_unwritten() const;
  std::optional<uint64_t> first_unwritten() const;
  std::string describe() const;
};

class Allocation {
 public:
  // The bytes are zero and count as written.
  Allocation(uint64_t address, uint64_t bytes);
  ~Allocation();
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  uint64_t address() const { return address_; }
  uint64_t bytes() const { return bytes_; }
  uint8_t* data() const { return pages_; }
  Region region(uint64_t address, uint64_t bytes) const;

 private:
  uint64_t shadow_offset() const;

  uint64_t address_;
  uint64_t bytes_;
  uint8_t* pages_;  // the data, then the shadow
};

class DeviceMemory {
 public:
  uint64_t allocate(uint64_t bytes);
  void free(uint64_t address);
  // Storage that only its owner can find.
  std::unique_ptr<Allocation> allocate_unlisted(uint64_t bytes);

  // Page-locked host memory. Kernels reach it at its device address.
  void* allocate_pinned(uint64_t bytes);
  void free_pinned(void* pointer);
  // Null unless one pinned allocation holds all the bytes.
  const Allocation* find_pinned(const void* pointer, uint64_t bytes) const;

  // Throws unless one allocation holds all the bytes.
  Region region(uint64_t address, uint64_t bytes) const;
  std::vector<Region> all_regions() const;

  static uint64_t total_bytes();
  uint64_t live_bytes() const { return live_bytes_; }
  size_t allocation_count() const { return allocations_.size(); }
  void clear();

 private:
  std::map<uint64_t, std::unique_ptr<Allocation>> allocations_;
  std::map<uintptr_t, const Allocation*> pinned_;
  // Of all devices, so that one never takes another's address for its own.
  static inline uint64_t next_address_ = kDeviceMemoryBase;
  uint64_t live_bytes_ = 0;
};

}  // namespace graphc::sim
