#include "runtime/sim/machine/device_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "runtime/sim/failure.h"

namespace graphc::sim {
namespace {

// Allocations lie at least this far apart, so that an overrun lands in none.
constexpr uint64_t kAddressGap = 16 << 20;
// All that a device promises.
constexpr uint64_t kAlignment = 256;
constexpr uint64_t kLargeRange = 1 << 20;

uint64_t page_size() {
  return sysconf(_SC_PAGESIZE);
}

}  // namespace

void Region::mark_written() const {
  if (bytes < kLargeRange) {
    std::memset(unwritten, 0, bytes);
    return;
  }
  // Dropped pages read as zeros and take no memory, so the shadow of weights is free.
  const auto start = reinterpret_cast<uintptr_t>(unwritten);
  const uint64_t head = round_up(start, page_size()) - start;
  const uint64_t tail = (start + bytes) % page_size();
  std::memset(unwritten, 0, head);
  std::memset(unwritten + bytes - tail, 0, tail);
  if (madvise(unwritten + head, bytes - head - tail, MADV_DONTNEED) != 0) {
    std::memset(unwritten, 0, bytes);
  }
}

void Region::mark_unwritten() const {
  std::memset(unwritten, 1, bytes);
}

std::optional<uint64_t> Region::first_unwritten() const {
  const void* found = std::memchr(unwritten, 1, bytes);
  if (found == nullptr) return std::nullopt;
  return static_cast<const uint8_t*>(found) - unwritten;
}

std::string Region::describe() const {
  if (name.empty()) return fmt::format("the {}-byte allocation at {:#x}", bytes, address);
  return fmt::format("'{}' ({} bytes)", name, bytes);
}

Allocation::Allocation(uint64_t address, uint64_t bytes) : address_(address), bytes_(bytes) {
  void* pages = bytes > DeviceMemory::total_bytes()
                    ? MAP_FAILED
                    : mmap(nullptr, 2 * shadow_offset(), PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) {
    throw Failure(CUDA_ERROR_OUT_OF_MEMORY, "the host has no room for {} bytes", bytes);
  }
  pages_ = static_cast<uint8_t*>(pages);
}

Allocation::~Allocation() {
  munmap(pages_, 2 * shadow_offset());
}

uint64_t Allocation::shadow_offset() const {
  return round_up(bytes_, kAlignment);
}

Region Allocation::region(uint64_t address, uint64_t bytes) const {
  uint8_t* data = pages_ + (address - address_);
  return {.address = address, .bytes = bytes, .data = data, .unwritten = data + shadow_offset()};
}

std::unique_ptr<Allocation> DeviceMemory::allocate_unlisted(uint64_t bytes) {
  if (bytes == 0) throw Failure(CUDA_ERROR_INVALID_VALUE, "an allocation cannot be empty");
  auto allocation = std::make_unique<Allocation>(next_address_ + kAlignment, bytes);
  next_address_ += round_up(bytes, kAddressGap) + 2 * kAddressGap;
  return allocation;
}

uint64_t DeviceMemory::allocate(uint64_t bytes) {
  if (bytes > total_bytes() - live_bytes_) {
    throw Failure(CUDA_ERROR_OUT_OF_MEMORY, "{} bytes were asked for, and {} are free", bytes,
                  total_bytes() - live_bytes_);
  }
  std::unique_ptr<Allocation> allocation = allocate_unlisted(bytes);
  const uint64_t address = allocation->address();
  allocation->region(address, bytes).mark_unwritten();
  allocations_[address] = std::move(allocation);
  live_bytes_ += bytes;
  return address;
}

void DeviceMemory::free(uint64_t address) {
  const auto entry = allocations_.find(address);
  if (entry == allocations_.end() || find_pinned(entry->second->data(), 1) != nullptr) {
    throw Failure(CUDA_ERROR_INVALID_VALUE, "{:#x} is not the start of a device allocation",
                  address);
  }
  live_bytes_ -= entry->second->bytes();
  allocations_.erase(entry);
}

void* DeviceMemory::allocate_pinned(uint64_t bytes) {
  std::unique_ptr<Allocation> allocation = allocate_unlisted(bytes);
  uint8_t* data = allocation->data();
  // The host's writes cannot be seen, so these bytes count as written from the start.
  std::memset(data, kPoisonByte, bytes);
  pinned_[reinterpret_cast<uintptr_t>(data)] = allocation.get();
  const uint64_t address = allocation->address();
  allocations_[address] = std::move(allocation);
  return data;
}

void DeviceMemory::free_pinned(void* pointer) {
  const auto entry = pinned_.find(reinterpret_cast<uintptr_t>(pointer));
  if (entry == pinned_.end()) {
    throw Failure(CUDA_ERROR_INVALID_VALUE, "{} is not the start of a pinned allocation", pointer);
  }
  allocations_.erase(entry->second->address());
  pinned_.erase(entry);
}

const Allocation* DeviceMemory::find_pinned(const void* pointer, uint64_t bytes) const {
  const auto start = reinterpret_cast<uintptr_t>(pointer);
  auto entry = pinned_.upper_bound(start);
  if (entry == pinned_.begin()) return nullptr;
  --entry;
  const Region whole{.address = entry->first, .bytes = entry->second->bytes()};
  return whole.holds(start, bytes) ? entry->second : nullptr;
}

Region DeviceMemory::region(uint64_t address, uint64_t bytes) const {
  auto entry = allocations_.upper_bound(address);
  if (entry != allocations_.begin()) {
    const Allocation& allocation = *(--entry)->second;
    if (allocation.region(entry->first, allocation.bytes()).holds(address, bytes)) {
      return allocation.region(address, bytes);
    }
  }
  throw Failure(CUDA_ERROR_INVALID_VALUE, "no live allocation holds the {} bytes at {:#x}", bytes,
                address);
}

std::vector<Region> DeviceMemory::all_regions() const {
  std::vector<Region> regions;
  regions.reserve(allocations_.size());
  for (const auto& [address, allocation] : allocations_) {
    regions.push_back(allocation->region(address, allocation->bytes()));
  }
  return regions;
}

uint64_t DeviceMemory::total_bytes() {
  static const uint64_t total = sysconf(_SC_PHYS_PAGES) * page_size();
  return total;
}

void DeviceMemory::clear() {
  pinned_.clear();
  allocations_.clear();
  live_bytes_ = 0;
}

}  // namespace graphc::sim
