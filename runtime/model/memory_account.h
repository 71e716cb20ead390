// Counts the blocks of Memory that one session holds, and bounds them.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "core/target/device.h"

namespace graphc {

class MemoryAccount : public std::enable_shared_from_this<MemoryAccount> {
 public:
  // While one lives, the thread's new blocks are charged to its account.
  class Scope {
   public:
    explicit Scope(MemoryAccount& account);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    MemoryAccount* outer_;  // A plugin may run another model.
  };

  // The charge lasts as long as the result. Throws EnvironmentError if it would pass the limit.
  static std::shared_ptr<void> charge_current(Device device, int64_t bytes);

  int64_t held(Device device) const { return held_[static_cast<int>(device)]; }
  // For both devices together. Throws EnvironmentError if more is held already.
  void set_limit(int64_t bytes);

 private:
  int64_t total() const { return held_[0] + held_[1]; }

  std::array<std::atomic<int64_t>, 2> held_{};
  int64_t limit_ = INT64_MAX;
};

}  // namespace graphc
