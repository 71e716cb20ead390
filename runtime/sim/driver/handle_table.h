// Objects behind the driver's opaque handles. A handle is a number that is never used again, so a
// stale or foreign one is an error instead of a crash.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "runtime/sim/failure.h"

namespace graphc::sim {

// Above the values that name the default streams. Guarded by the device's lock.
inline uintptr_t next_handle = 0x100;

template <typename Handle, typename Object>
class HandleTable {
 public:
  explicit HandleTable(std::string_view kind) : kind_(kind) {}

  Handle add(Object object) {
    const auto handle = reinterpret_cast<Handle>(next_handle++);
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  Object& operator[](Handle handle) {
    const auto entry = objects_.find(handle);
    if (entry == objects_.end()) {
      throw Failure(CUDA_ERROR_INVALID_HANDLE, "{} is not a live {}",
                    static_cast<const void*>(handle), kind_);
    }
    return entry->second;
  }

  void remove(Handle handle) {
    (*this)[handle];
    objects_.erase(handle);
  }

  std::map<Handle, Object>& all() { return objects_; }

 private:
  std::string_view kind_;
  std::map<Handle, Object> objects_;
};

}  // namespace graphc::sim
