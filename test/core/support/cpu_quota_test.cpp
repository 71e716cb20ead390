#include "core/support/cpu_quota.h"

#include <fstream>
#include <map>

#include "core/support/temporary_folder.h"
#include "test/support/catch.h"

namespace graphc {
namespace {

using Files = std::map<std::string, std::string>;

// 0 for none.
int quota_in(const Files& files) {
  const TemporaryFolder root;
  for (const auto& [path, text] : files) {
    create_directories((root.path() / path).parent_path());
    std::ofstream(root.path() / path) << text;
  }
  return cpu_quota(root.path()).value_or(0);
}

TEST_CASE("the quota is the least of a group and those above it, rounded up") {
  Files files = {{"proc/self/cgroup", "0::/pods/one\n"},
                 {"proc/self/mountinfo",
                  "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                  "30 20 0:26 / /all\\040groups rw shared:4 - cgroup2 cgroup2 rw\n"},
                 {"all groups/pods/one/cpu.max", "max 100000\n"},
                 {"all groups/pods/other/cpu.max", "100000 100000\n"}};
  CHECK(quota_in(files) == 0);
  files["all groups/pods/cpu.max"] = "250000 100000\n";
  CHECK(quota_in(files) == 3);
  files["all groups/pods/one/cpu.max"] = "400000 100000\n";
  CHECK(quota_in(files) == 3);
  files["all groups/cpu.max"] = "1000 100000\n";
  CHECK(quota_in(files) == 1);
  files["proc/self/cgroup"] = "0::/../elsewhere\n";
  CHECK(quota_in(files) == 0);
}

TEST_CASE("a container under version 1 finds its group at the top of the mount") {
  Files files = {{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/a:b\n0::/\n"},
                 {"proc/self/mountinfo",
                  "30 20 0:26 / /sys/cpuset rw - cgroup cgroup rw,cpuset\n"
                  "31 20 0:27 /docker/a:b /sys/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"},
                 {"sys/cpu/cpu.cfs_quota_us", "100000\n"},
                 {"sys/cpu/cpu.cfs_period_us", "50000\n"}};
  CHECK(quota_in(files) == 2);
  files["sys/cpu/cpu.cfs_quota_us"] = "-1\n";
  CHECK(quota_in(files) == 0);
  CHECK(quota_in({}) == 0);
}

}  // namespace
}  // namespace graphc
