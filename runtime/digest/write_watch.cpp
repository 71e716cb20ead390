#include "runtime/digest/write_watch.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <string>

namespace graphc {
namespace {

// From Linux 6.7's <linux/mman.h>, <linux/userfaultfd.h> and <linux/fs.h>, which may be older here.
constexpr int kPopulateForWriting = 23;
constexpr uint64_t kProtectUnpopulated = 1 << 13;
constexpr uint64_t kResolveWritesAlone = 1 << 15;
constexpr uint64_t kFailIfUnwatched = 1 << 1;
constexpr uint64_t kWritten = 1 << 1;
constexpr uint64_t kOfFile = 1 << 2;
constexpr uint64_t kPresent = 1 << 3;

struct Scan {
  uint64_t size, flags, start, end, walk_end, runs, most_runs, most_pages;
  uint64_t inverted, required, any_of, reported;
};

struct Run {
  uint64_t start, end, categories;
};

constexpr unsigned long kScanPages = _IOWR('f', 16, Scan);

}  // namespace

WriteWatch::WriteWatch()
    : faults_(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY))) {
  uffdio_api api = {.api = UFFD_API, .features = kProtectUnpopulated | kResolveWritesAlone};
  if (faults_ < 0 || ioctl(faults_, UFFDIO_API, &api) != 0) return;
  page_map_ = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
}

WriteWatch::~WriteWatch() {
  if (faults_ >= 0) close(faults_);
  if (page_map_ >= 0) close(page_map_);
}

bool WriteWatch::start(Pages pages) const {
  const uffdio_range range = {pages.start, pages.end - pages.start};
  uffdio_register registration = {range, UFFDIO_REGISTER_MODE_WP};
  uffdio_writeprotect protection = {range, UFFDIO_WRITEPROTECT_MODE_WP};
  return page_map_ >= 0 && ioctl(faults_, UFFDIO_REGISTER, &registration) == 0 &&
         ioctl(faults_, UFFDIO_WRITEPROTECT, &protection) == 0;
}

bool WriteWatch::are_untouched(Pages pages) const {
  return are_all_present_without(pages, kWritten);
}

bool WriteWatch::are_untouched_and_private(Pages pages) const {
  return are_all_present_without(pages, kWritten | kOfFile);
}

// Asks for the pages that are well, so that whatever the kernel passes over counts against them.
bool WriteWatch::are_all_present_without(Pages pages, uint64_t categories) const {
  Run run = {};
  Scan scan = {.size = sizeof(Scan),
               .flags = kFailIfUnwatched,
               .start = pages.start,
               .end = pages.end,
               .runs = reinterpret_cast<uintptr_t>(&run),
               .most_runs = 1,
               .inverted = categories,
               .required = categories | kPresent,
               .reported = kPresent};
  return ioctl(page_map_, kScanPages, &scan) == 1 && Pages{run.start, run.end} == pages;
}

bool detach_from_file(Pages pages) {
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    Pages mapped;
    char dash = 0;
    std::string access, offset, device, inode;
    std::istringstream(line) >> std::hex >> mapped.start >> dash >> mapped.end >> access >>
        offset >> device >> inode;
    if (mapped.end <= pages.start) continue;
    return mapped.start <= pages.start && mapped.end >= pages.end && access == "rw-p" &&
           inode != "0" &&
           madvise(reinterpret_cast<void*>(pages.start), pages.end - pages.start,
                   kPopulateForWriting) == 0;
  }
  return false;
}

bool has_pinned_pages() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmPin:")) return line.find_first_of("123456789") != std::string::npos;
  }
  return true;
}

}  // namespace graphc
