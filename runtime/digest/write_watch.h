// Learns from the page tables whether memory has been written, without reading it and without
// signals. It needs Linux 6.7 and the use of userfaultfd. Without them, it watches nothing.
#pragma once

#include <compare>
#include <cstdint>

namespace graphc {

// Whole pages.
struct Pages {
  uintptr_t start = 0;
  uintptr_t end = 0;
  auto operator<=>(const Pages&) const = default;
};

// It serves the process that made it, and not a forked child.
class WriteWatch {
 public:
  WriteWatch();
  ~WriteWatch();
  WriteWatch(const WriteWatch&) = delete;
  WriteWatch& operator=(const WriteWatch&) = delete;

  // Forgets earlier writes. The next write to each page takes one minor fault. False if the
  // pages cannot be watched.
  bool start(Pages pages) const;
  // True only if every page is in memory, and nothing has written to one since start().
  bool are_untouched(Pages pages) const;
  // The same, and none belongs to a file or is shared, where a write would not show here.
  bool are_untouched_and_private(Pages pages) const;

 private:
  bool are_all_present_without(Pages pages, uint64_t categories) const;

  int faults_ = -1;
  int page_map_ = -1;
};

// If the pages lie in a private, writable mapping of a file, as a loaded checkpoint's do, this
// gives the process its own copy of each, as a write would. They can then be watched.
bool detach_from_file(Pages pages);

// Whether the process has lent any page to a device or to the kernel, which then write past the
// page tables.
bool has_pinned_pages();

}  // namespace graphc
