// How the host's routines divide the workspace that the run gives them.
#pragma once

#include "graphc/parallel.h"

namespace graphc::host {

class Spare {
 public:
  template <typename Problem>
  explicit Spare(const Problem& problem)
      : start_(static_cast<char*>(problem.spare())), bytes_(problem.spare_bytes()) {}

  i64 bytes() const { return bytes_; }

  // Takes `count` elements from the front, and up to 15 bytes more.
  template <typename T>
  T* take(i64 count) {
    const i64 bytes = (count * i64{sizeof(T)} + 15) / 16 * 16;
    bytes_ -= bytes;
    return reinterpret_cast<T*>((start_ += bytes) - bytes);
  }

  // Calls `loop(own, first, end)` for parts of 0 to `count`, each with `each` bytes of its own, on
  // as many threads as that leaves room for.
  template <typename Loop>
  void share(i64 count, i64 work, i64 each, const Loop& loop) const {
    each = op::max<i64>((each + 15) / 16 * 16, 16);
    const i64 threads = threads_worth(work);
    on_threads(op::max<i64>(op::min(op::min(threads, count), bytes_ / each), 1),
               [&](int part, int parts) {
                 Spare own = *this;
                 own.take<char>(part * each);
                 loop(own, count * part / parts, count * (part + 1) / parts);
               });
  }

 private:
  char* start_;
  i64 bytes_;
};

}  // namespace graphc::host
