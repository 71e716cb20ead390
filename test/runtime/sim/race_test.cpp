// Races in global memory are reported, alike on any number of host threads, and sound protocols are
// not.
#include <fstream>
#include <regex>

#include "test/runtime/sim/harness.h"

namespace graphc::sim_test {
namespace {

struct Race {
  const char* kernel;
  const char* report;  // a regular expression, in which B3T5 stands for thread 5 of block 3
};

constexpr Race kRaces[] = {
    {"lanes_write_one_word", "B0T1: race: write of 4 bytes at offset 0 .* B0T0 wrote .*no barrier"},
    {"warps_write_one_word", "B0T32: race: write .* B0T0 wrote"},
    {"blocks_write_one_word", "B1T0: race: write .* B0T0 wrote .*st.global.*st.global"},
    {"blocks_write_one_value", "B4T44: race: write .* B4T43 wrote"},
    {"byte_within_a_vector", "B1T0: race: write of 1 bytes at offset 15 .* B0T0 wrote"},
    {"read_across_lanes", "B0T0: race: read .* B0T1 wrote .*st.global.*ld.global"},
    {"read_across_half_warps", "B0T0: race: read .* B0T16 wrote"},
    {"read_across_warps", "B0T32: race: write .* B0T0 read"},
    {"read_across_blocks", "B1T0: race: write .* B0T0 read .*no release and acquire"},
    {"read_across_mbarrier", "B0T32: race: write .* B0T0 read"},
    {"shift_in_place", "B0T32: race: read .* B0T0 wrote"},
    {"plain_sum", "B1T0: race: read .* B0T0 wrote"},
    {"sum_with_block_scope", "B1T0: race: update .* B0T63 updated .*only its own block"},
    {"read_after_own_atomic", "B0T63: race: read .* B0T62 updated"},
    {"copy_of_another_block", "B1T0: race: write .* B0T0 read .*cp.async"},
    {"read_only_cache", "B0T0: race: read .* B0T1 wrote .*read-only cache"},
    {"relaxed_store", "B2T0: race: read .* B1T63 wrote"},
    {"relaxed_load", "B2T0: race: read .* B1T63 wrote"},
    {"volatile_flag", "B2T0: race: read .* B1T63 wrote"},
    {"release_to_own_block", "B2T.*: race: read .* B1T.* wrote"},
    {"wait_for_a_later_block", "B0T0: race: read .* B7T63 wrote"},
    {"write_after_the_fence", "B1T0: race: read .* B0T0 wrote"},
    {"release_sequence", "B2T0: race: read .* B0T0 wrote"},
    {"chain_of_blocks", "B7T0: race: read of 4 bytes at offset 0 .* B0T0 wrote"},
    {"barrier_of_the_grid", "B7T0: race: read .* B0T0 wrote"},
    {"lock_in_global_memory", "B0T32: race: read .* B0T0 wrote"},
    {"lock_in_shared_memory", "B0T32: race: read .* shared address .* thread 0 of the block wrote"},
    {"plain_reset_of_a_counter", "B7T0: race: update .* B6T0 wrote"},
};

void check_report(const std::string& fault, const std::string& report) {
  const std::regex thread(R"(block \((\d+), 0, 0\), thread \((\d+), 0, 0\))");
  CHECK_THAT(std::regex_replace(fault, thread, "B$1T$2"),
             Catch::Matchers::Matches("719 kernel .*, " + report + ".*"));
}

std::string text_of(const std::string& path) {
  std::ifstream stream(path);
  REQUIRE(stream);
  return {std::istreambuf_iterator<char>(stream), {}};
}

}  // namespace

TEST_CASE("planted races in global memory are reported with both accesses") {
  const Context context;
  graphcSimSetThreads(GENERATE(1, 2, 8));
  const Module module(ptx_of("kernels/races.cu"));
  for (const Race& race : kRaces) {
    INFO(race.kernel);
    const auto fault = [&](int bug) {
      return module.fault(race.kernel, {8, 64}, upload(std::vector<int>(1024)),
                          upload(std::vector<int>(16)), bug);
    };
    CHECK(fault(0) == "none");
    check_report(fault(1), race.report);
  }
}

TEST_CASE("many blocks can pass a lock on, and can all wait for one another") {
  const Context context;
  graphcSimSetThreads(GENERATE(1, 3));
  const Module module(ptx_of("kernels/races.cu"));
  const CUdeviceptr total = upload(std::vector<int>(1));
  module.run("lock_in_global_memory", {5000, 64}, total, upload(std::vector<int>(1)), 0);
  CHECK(download<int>(total, 1)[0] == 10'000);
  module.run("sum_and_meet", {132, 64}, upload(std::vector<int>(1)), upload(std::vector<int>(1)),
             0);
}

TEST_CASE("a read-only region that overlaps a writable one can race") {
  const Context context;
  const Module module(ptx_of("kernels/bugs.cu"));
  const CUdeviceptr arena = upload(std::vector<int>(128));
  const auto fault = [&](CUdeviceptr to) {
    const GraphcSimRegion regions[] = {{arena, 256, 0, "input"}, {to, 256, 1, "output"}};
    graphcSimSetLaunchRegions(regions, 2);
    return module.fault("copy", {.threads = 64}, to, arena);
  };
  CHECK(fault(arena) == "none");
  CHECK(fault(arena + 256) == "none");
  check_report(fault(arena + 4), "B0T0: race: write .* B0T1 read");
}

TEST_CASE("the protocol of split.cuh passes, and each break of it is reported") {
  const Context context;
  const std::string source = text_of("codegen/cuda/templates/split.cuh") +
                             text_of("test/runtime/sim/kernels/split_sum.cu");
  const auto check = [&](const char* pattern, const char* replacement, const std::string& report) {
    INFO(pattern << " becomes " << replacement);
    const std::string changed = std::regex_replace(source, std::regex(pattern), replacement);
    REQUIRE(changed != source);
    const Module module(compile(changed, "split_sum.cu"));
    for (const int threads : {1, 4}) {
      graphcSimSetThreads(threads);
      const CUdeviceptr scratch = upload(std::vector<unsigned>(1024 + 12 * 64));
      const CUdeviceptr out = allocate(3 * 64 * 4);
      const std::string fault = module.fault("split_sum", {12, 64}, 4, scratch, out);
      if (!report.empty()) {
        check_report(fault, report);
        continue;
      }
      CHECK(fault == "none");
      CHECK(download<unsigned>(out, 3 * 64).back() == 8 + 9 + 10 + 11);
    }
  };
  check("#pragma once", "", "");

  const std::string stale_part = "B3T.*: race: read .* B0T.* wrote .*no release and acquire";
  check(R"(__threadfence\(\);(\s+last))", "$1", stale_part);
  check(R"(__threadfence\(\);(\s+\}))", "$1", stale_part);
  check(R"(__threadfence\(\);(\s+last))", "__threadfence_block();$1", stale_part);
  check(R"(__threadfence\(\);(\s+\}))", "__threadfence_block();$1", stale_part);
  check(R"(__syncthreads\(\);)", "", stale_part);
  check("atomicInc", "atomicInc_block", "B1T0: race: update .* B0T0 updated");
  // Blocks that lose a count take other paths, so which of their races comes first varies.
  check(R"(atomicInc\((.*), parts_ - 1\))", "(*($1))++", "B.*: race: .*no release and acquire");
}

}  // namespace graphc::sim_test
