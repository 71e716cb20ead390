#include "runtime/digest/digests.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "test/support/catch.h"

namespace graphc {
namespace {

constexpr size_t kBytes = 5 << 20;

class Mapping {
 public:
  explicit Mapping(int sharing = MAP_PRIVATE) {
    void* start = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    REQUIRE(start != MAP_FAILED);
    data = static_cast<std::byte*>(std::memset(start, 7, kBytes));
  }
  ~Mapping() { munmap(data, kBytes); }
  Mapping(const Mapping&) = delete;

  uint64_t digest(size_t start = 100, DigestOptions options = {}) const {
    const Block block(data + start, kBytes - 100);
    return digests_of({&block, 1}, options).at(0);
  }

  std::byte* data;
};

template <typename Work>
bool holds_in_child(const Work& work) {
  const pid_t child = fork();
  if (child == 0) _exit(work() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST_CASE("a digest follows every byte, and nothing else") {
  const Mapping memory;
  const uint64_t first = memory.digest();
  CHECK(memory.digest() == first);
  CHECK(Mapping().digest(36, {.threads = 3, .reads_everything = true}) == first);
  std::set<uint64_t> seen = {first};
  for (const size_t at : {100UL, 4095UL, 4096UL, 4196UL, kBytes / 2, kBytes - 4097, kBytes - 1}) {
    memory.data[at] = std::byte{8};
    CHECK(seen.insert(memory.digest()).second);
    memory.data[at] = std::byte{7};
    CHECK(memory.digest() == first);
  }
}

TEST_CASE("a write shows in each of the blocks that overlap there") {
  const Mapping memory;
  const Block half(memory.data + kBytes / 2, kBytes / 2);
  const uint64_t whole = memory.digest();
  memory.data[kBytes * 3 / 4] = std::byte{8};
  digests_of({&half, 1});
  CHECK(memory.digest() != whole);
}

TEST_CASE("a digest follows what the kernel does to the pages") {
  const Mapping memory;
  std::set<uint64_t> seen = {memory.digest()};
  constexpr size_t kMiB = 1 << 20;

  int ends[2];
  REQUIRE(pipe(ends) == 0);
  REQUIRE(write(ends[1], "new", 3) == 3);
  REQUIRE(read(ends[0], memory.data + kMiB / 2, 3) == 3);
  for (const int end : ends) close(end);
  CHECK(seen.insert(memory.digest()).second);

  REQUIRE(madvise(memory.data + kMiB, kMiB, MADV_DONTNEED) == 0);
  CHECK(seen.insert(memory.digest()).second);

  REQUIRE(mmap(memory.data + 3 * kMiB, kMiB, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1, 0) != MAP_FAILED);
  CHECK(seen.insert(memory.digest()).second);
}

TEST_CASE("a digest agrees with a file's mapping after the file is written") {
  const int sharing = GENERATE(MAP_PRIVATE, MAP_SHARED);
  const Mapping memory;
  const int file = memfd_create("weights", 0);
  REQUIRE(write(file, memory.data, kBytes) == kBytes);
  REQUIRE(mmap(memory.data, kBytes, PROT_READ | PROT_WRITE, sharing | MAP_FIXED, file, 0) !=
          MAP_FAILED);
  const uint64_t first = memory.digest();
  for (int again = 0; again < 2; ++again) CHECK(memory.digest() == first);
  REQUIRE(pwrite(file, "new", 3, kBytes / 2) == 3);
  close(file);
  CHECK(memory.digest() == memory.digest(100, {.reads_everything = true}));
  if (sharing == MAP_SHARED) CHECK(memory.digest() != first);
  memory.data[kBytes / 4] = std::byte{8};
  CHECK(memory.digest() == memory.digest(100, {.reads_everything = true}));
}

TEST_CASE("a digest follows the writes of a forked child") {
  const Mapping own;
  const Mapping shared(MAP_SHARED);
  const uint64_t first = own.digest();
  REQUIRE(shared.digest() == first);
  CHECK(holds_in_child([&] {
    own.data[kBytes / 2] = shared.data[kBytes / 2] = std::byte{8};
    return own.digest(100, {.threads = 1}) != first;
  }));
  CHECK(own.digest() == first);
  CHECK(shared.digest() != first);
}

}  // namespace
}  // namespace graphc
