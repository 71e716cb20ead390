// One device and its primary context, and ownership of the driver's objects on it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "runtime/cuda/driver.h"
#include "runtime/model/device_choice.h"

namespace graphc {

class Gpu : public std::enable_shared_from_this<Gpu> {
 public:
  // Throws EnvironmentError.
  static std::shared_ptr<const Gpu> open(DeviceChoice choice, int ordinal = 0);

  Gpu(Driver driver, int ordinal);
  ~Gpu();
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  const Driver& driver() const { return driver_; }
  const std::string& name() const { return name_; }
  int capability() const { return capability_; }  // such as 86
  int multiprocessors() const { return multiprocessors_; }
  int64_t memory_bytes() const { return memory_bytes_; }
  CUcontext context() const { return context_; }
  int ordinal() const { return ordinal_; }
  int attribute(CUdevice_attribute which) const;
  int device_count() const { return device_count_; }
  // Why DeviceChoice::kAuto settled for the simulator. Otherwise empty.
  const std::string& fallback_reason() const { return fallback_reason_; }

  // Runs `work` with the context current, and leaves the thread as it was. Meanwhile the thread is
  // exempt from the captures of the application, which an allocation or a wait would break.
  template <typename Work>
  void in_context(Work&& work) const {
    Visit visit(*this);
    driver_.check(visit.enter(), "entering the context");
    std::forward<Work>(work)();
    driver_.check(visit.leave(), "leaving the context");
  }

  // The same for destructors. After a device fault every call fails, and nobody is left to tell.
  template <typename Work>
  void clean_up(Work&& work) const noexcept {
    Visit visit(*this);
    visit.enter();
    std::forward<Work>(work)();
  }

  // A handle that is destroyed with its last copy, and keeps the context alive until then.
  template <typename Handle>
  using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

  template <typename Handle, typename Destroy>
  Owned<Handle> own(Handle handle, Destroy destroy) const {
    return Owned<Handle>(handle, [gpu = shared_from_this(), destroy](Handle owned) {
      gpu->clean_up([&] { destroy(owned); });
    });
  }

  // These need the context to be current.
  Owned<CUstream> make_stream() const;
  Owned<CUevent> make_event(CUevent_flags flags = CU_EVENT_DEFAULT) const;
  // Whether the range starts and ends in this device's memory.
  bool holds(CUdeviceptr address, int64_t bytes) const;

 private:
  class Visit {
   public:
    explicit Visit(const Gpu& gpu) : gpu_(gpu) {}
    Visit(const Visit&) = delete;
    ~Visit() { leave(); }

    CUresult enter() noexcept;
    // Undoes as much as was done.
    CUresult leave() noexcept;

   private:
    const Gpu& gpu_;
    bool is_current_ = false;
    bool is_exempt_ = false;
    CUstreamCaptureMode other_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  Driver driver_;
  int ordinal_;
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  std::string name_;
  int capability_ = 0;
  int multiprocessors_ = 0;
  int64_t memory_bytes_ = 0;
  int device_count_ = 0;
  std::string fallback_reason_;
};

// Without a GPU, as for a cpu artifact, there is no context to enter.
template <typename Work>
void in_context(const Gpu* gpu, Work&& work) {
  if (gpu == nullptr) return std::forward<Work>(work)();
  gpu->in_context(std::forward<Work>(work));
}

}  // namespace graphc
