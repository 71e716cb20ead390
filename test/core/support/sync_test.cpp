// No test can cut the power, so these watch the calls of fsync.
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <functional>
#include <set>

#include "core/artifact/checksums.h"
#include "core/support/error.h"
#include "test/support/catch.h"
#include "test/support/temporary_folder.h"

namespace graphc {
namespace {

namespace fs = std::filesystem;

// While one lives, its function sees a link to each file that is synced, and gives an errno or 0.
struct Disk {
  explicit Disk(std::function<int(const fs::path&)> sync) { current = std::move(sync); }
  ~Disk() { current = nullptr; }

  static inline std::function<int(const fs::path&)> current;
};

TEST_CASE("a file is on the disk before it takes the place of another") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "file";
  write_file_atomically(path, "old");
  std::vector<std::string> seen;
  const Disk disk([&](const fs::path& synced) {
    seen.emplace_back(map_file(synced).text());
    seen.emplace_back(map_file(path).text());
    return 0;
  });
  write_file_atomically(path, "new");
  CHECK(seen == std::vector<std::string>{"new", "old"});
}

TEST_CASE("a file that cannot reach the disk replaces nothing") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "file";
  write_file_atomically(path, "old");
  const Disk disk([](const fs::path&) { return ENOSPC; });
  CHECK_THROWS_AS(write_file_atomically(path, "new"), EnvironmentError);
  CHECK(map_file(path).text() == "old");
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("a file system without fsync can be written to") {
  const test::TemporaryFolder folder;
  const Disk disk([](const fs::path&) { return EINVAL; });
  write_file_atomically(folder.path() / "file", "new");
  CHECK(map_file(folder.path() / "file").text() == "new");
}

TEST_CASE("what the checksums list is on the disk, with its folders") {
  const test::TemporaryFolder folder;
  const fs::path root = fs::canonical(folder.path());
  fs::create_directory(root / "built");
  std::ofstream(root / "built/copied") << "text";
  std::set<fs::path> unsynced = {root, root / "built", root / "built/copied"};
  const Disk disk([&](const fs::path& link) {
    const fs::path synced = fs::read_symlink(link);
    if (synced != root || fs::exists(root / Checksums::kFile)) unsynced.erase(synced);
    return 0;
  });
  Checksums::write(root);
  CHECK(unsynced.empty());
}

}  // namespace
}  // namespace graphc

// Takes the place of the C library's in this program.
extern "C" int fsync(int fd) {
  if (!graphc::Disk::current) return 0;
  errno = graphc::Disk::current(fmt::format("/proc/self/fd/{}", fd));
  return errno == 0 ? 0 : -1;
}
