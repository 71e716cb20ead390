#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <thread>

#include "codegen/artifact/artifact.h"
#include "codegen/artifact/staged_folder.h"
#include "codegen/toolchain/cache.h"
#include "codegen/toolchain/templates.h"
#include "core/support/error.h"
#include "core/support/files.h"
#include "core/support/shared_library.h"
#include "core/tensor/tensor_files.h"
#include "test/support/catch.h"
#include "test/support/environment.h"
#include "test/support/temporary_folder.h"

namespace graphc::test {
namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;

Files files_in(const fs::path& folder) {
  Files files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_regular_file()) continue;
    files[entry.path().lexically_relative(folder)] = map_file(entry.path()).text();
  }
  return files;
}

void add_kernel(Artifact& artifact, Device device, const std::string& name,
                const std::string& text) {
  manifest::Kernel kernel;
  kernel.name = name;
  kernel.device = device;
  kernel.variants = {{name}};
  kernel.source = fmt::format("kernels/{}.{}", name, device == Device::kCuda ? "cu" : "cpp");
  artifact.files.push_back({kernel.source, text});
  artifact.manifest.kernels.push_back(kernel);
}

// One CUDA kernel, two host kernels and a weight.
Artifact small_artifact(int answer = 42) {
  Artifact artifact;
  artifact.manifest.targets = {{"portable", Device::kHost}};
  add_kernel(artifact, Device::kCuda, "fill",
             fmt::format("#include \"graphc/vector.cuh\"\nextern \"C\" __global__ void "
                         "fill(graphc::half* out) {{ *out = graphc::half({}); }}\n",
                         answer));
  add_kernel(artifact, Device::kHost, "answer",
             fmt::format("extern \"C\" int answer() {{ return {}; }}\n", answer));
  add_kernel(artifact, Device::kHost, "other", "extern \"C\" int other() { return 1; }\n");
  artifact.weights.push_back({"w", Tensor::from_vector<float>(DType::kF32, {2}, {1, 2})});
  return artifact;
}

struct Fixture {
  TemporaryFolder root;
  fs::path out = root.path() / "out";
  fs::path cache = root.path() / "cache";
  test::EnvironmentVariable cache_variable{"GRAPHC_CACHE_DIR", cache};
  BuildOptions options = {.architectures = {"sm_80"}};

  manifest::Manifest write(const Artifact& artifact = small_artifact()) const {
    return write_artifact(artifact, options, out);
  }
  int answer(const manifest::Manifest& built) const {
    return SharedLibrary(out / built.targets.at(0).library).get<int()>("answer")();
  }
};

}  // namespace

TEST_CASE_METHOD(Fixture, "an artifact holds sources, templates, built code and weights") {
  options.architectures = {"sm_90", "sm_86", "sm_90"};
  const manifest::Manifest built = write();
  const Files files = files_in(out);
  const manifest::Kernel& kernel = built.kernels[0];
  CHECK_THAT(files.at(kernel.ptx), ContainsSubstring(".target sm_80"));
  CHECK(kernel.targets.size() == 2);
  CHECK(files.at(kernel.targets.at("sm_86").cubin).starts_with("\177ELF"));
  CHECK(files.at(kernel.targets.at("sm_90").cubin) != files.at(kernel.targets.at("sm_86").cubin));
  CHECK(kernel.registers > 0);
  CHECK(kernel.spill_bytes == 0);
  CHECK(files.contains("kernels/graphc/vector.cuh"));
  CHECK(files.size() == 11);
  CHECK(answer(built) == 42);
  CHECK(read_safetensors(out / "weights.safetensors").at(0).tensor ==
        small_artifact().weights[0].tensor);
}

TEST_CASE_METHOD(Fixture, "spills are reported") {
  Artifact artifact;
  add_kernel(artifact, Device::kCuda, "hoard", R"(
extern "C" __global__ void __launch_bounds__(1024, 2) hoard(volatile float* data) {
  float held[64];
  for (int i = 0; i < 64; ++i) held[i] = data[i];
  for (int i = 0; i < 64; ++i) data[i] = held[63 - i];
})");
  const manifest::Kernel kernel = write(artifact).kernels[0];
  CHECK(kernel.registers == 32);
  CHECK(kernel.spill_bytes >= 32 * 4);
}

TEST_CASE_METHOD(Fixture, "the bytes are the same with a cold, warm, damaged or no cache") {
  write();
  const Files first = files_in(out);
  const Files entries = files_in(cache);
  CHECK(entries.size() == 4);  // a cubin, two objects and the library
  for (const auto& [name, text] : first) CHECK(text.find(root.path().string()) == text.npos);
  out = root.path() / "elsewhere/deeper/";

  SECTION("warm") {
    const fs::file_time_type long_ago = fs::last_write_time(cache) - std::chrono::hours(1);
    for (const auto& [name, text] : entries) fs::last_write_time(cache / name, long_ago);
    write();
    for (const auto& [name, text] : entries) CHECK(fs::last_write_time(cache / name) == long_ago);
  }
  SECTION("damaged") {
    size_t kind = 0;
    for (auto [name, text] : entries) {
      text[text.size() / 2] ^= 1;
      const std::string damaged[] = {"", text, text.substr(0, 100), entries.begin()->second};
      write_file_atomically(cache / name, damaged[kind++]);
    }
    write();
  }
  SECTION("none") {
    fs::remove_all(cache);
    options.use_cache = false;
    options.threads = 1;
    write();
    CHECK(!fs::exists(cache));
  }
  SECTION("unwritable") {
    fs::remove_all(cache);
    write_file_atomically(cache, "a file in the way");
    write();
  }
  CHECK((files_in(out) == first));
}

TEST_CASE_METHOD(Fixture, "a full cache drops the entries that have been unused for longest") {
  std::string built;
  const auto use = [&](std::string_view keys) {
    const BuildCache three_entries(cache, 3500);
    for (const char key : keys) {
      three_entries.find_or_build(CacheKey().add({&key, 1}), [&] {
        built += key;
        return BuildCache::Entry{std::string(1000, key)};
      });
      std::this_thread::sleep_for(std::chrono::milliseconds(20));  // a tick of the files' clock
    }
    three_entries.trim();
  };
  fs::create_directories(cache / "v1/00");
  write_file_atomically(cache / "v1/00/notes.txt", std::string(5000, 'x'));
  for (const char* keys : {"abc", "a", "d", "acd", "b"}) use(keys);
  CHECK(built == "abcdb");
  CHECK(files_in(cache).size() == 4);
  CHECK(fs::exists(cache / "v1/00/notes.txt"));
}

TEST_CASE_METHOD(Fixture, "the environment sets the cache's limit") {
  SECTION("nothing") {
    const test::EnvironmentVariable limit("GRAPHC_CACHE_MIB", "0");
    CHECK(answer(write(small_artifact(1))) == 1);
    CHECK(files_in(cache).empty());
  }
  SECTION("no number") {
    const test::EnvironmentVariable limit("GRAPHC_CACHE_MIB", "1G");
    CHECK_THROWS_AS(write(), InputError);
  }
}

TEST_CASE_METHOD(Fixture,
                 "a temporary folder that an artifact replaced is not taken for a leftover") {
  const test::TemporaryFolder replaced;
  write_artifact(small_artifact(), {.emit_only = true}, replaced.path());
  const test::TemporaryFolder later;
  CHECK(fs::exists(replaced.path() / "manifest.json"));
}

TEST_CASE_METHOD(Fixture, "a changed kernel is rebuilt, and a process sees the new code") {
  const manifest::Manifest before = write(small_artifact(1));
  const std::string old_ptx = files_in(out).at(before.kernels[0].ptx);
  const std::string old_library = files_in(out).at(before.targets.at(0).library);
  CHECK(answer(before) == 1);
  const manifest::Manifest after = write(small_artifact(2));
  CHECK(answer(after) == 2);
  CHECK(files_in(out).at(after.kernels[0].ptx) != old_ptx);
  CHECK(files_in(out).at(after.targets.at(0).library) != old_library);
  CHECK(files_in(cache).size() == 7);  // the unchanged object is shared
}

TEST_CASE_METHOD(Fixture, "a failure leaves the previous artifact whole, and nothing beside it") {
  options.emit_only = true;
  write();
  const Files before = files_in(out);
  options = {.architectures = {"sm_80"}, .use_cache = false};
  Artifact artifact = small_artifact();

  SECTION("bad CUDA") {
    artifact.files[0].text = "nonsense";
    CHECK_THROWS_AS(write(artifact), InternalError);
  }
  SECTION("bad C++") {
    artifact.files[1].text = "nonsense";
    CHECK_THROWS_AS(write(artifact), InternalError);
  }
  SECTION("no compiler") {
    const test::EnvironmentVariable compiler("CXX", root.path() / "missing");
    CHECK_THROWS_AS(write(), EnvironmentError);
  }
  SECTION("unknown architecture") {
    options.architectures = {GENERATE("sm_75", "sm_81", "ampere")};
    CHECK_THROWS_WITH(write(), ContainsSubstring("choose from sm_80, sm_86"));
  }
  SECTION("missing plugin") {
    options.plugins = {root.path() / "missing.so"};
    CHECK_THROWS_AS(write(), InputError);
  }
  CHECK((files_in(out) == before));
  CHECK(files_in(root.path()).size() == before.size());
}

TEST_CASE_METHOD(Fixture, "a user's files are never lost") {
  options.emit_only = true;
  SECTION("a file is refused") {
    write_file_atomically(out, "notes");
    CHECK_THROWS_AS(write(), InputError);
  }
  SECTION("a folder that is not an artifact is refused") {
    fs::create_directory(out);
    write_file_atomically(out / "manifest.json", "{\"name\": \"a web page\"}");
    CHECK_THROWS_WITH(write(), ContainsSubstring("is not an artifact"));
  }
  SECTION("files put into an artifact stay, and stale kernels go") {
    write();
    fs::create_directory(out / "results");
    write_file_atomically(out / "results/run.txt", "kept");
    write(Artifact{});
    CHECK(files_in(out).at("results/run.txt") == "kept");
    CHECK(!fs::exists(out / "kernels"));
  }
  SECTION("a link to a folder stays a link") {
    fs::create_directory(root.path() / "real");
    fs::create_directory_symlink("real", out);
    write();
    write();
    CHECK(fs::is_symlink(out));
    CHECK(fs::exists(root.path() / "real/manifest.json"));
  }
}

TEST_CASE_METHOD(Fixture, "emitting builds nothing, and copies plugins") {
  options.emit_only = true;
  options.plugins = {root.path() / "libextra.so"};
  write_file_atomically(options.plugins[0], "a plugin");
  const manifest::Manifest built = write();
  CHECK(built.kernels[0].ptx.empty());
  CHECK(built.targets.at(0).library.empty());
  CHECK(files_in(out).at(built.plugins.at(0)) == "a plugin");
  CHECK(!fs::exists(cache));
}

TEST_CASE_METHOD(Fixture, "a killed compile's folder is cleared away, a running one's is not") {
  const fs::path abandoned = root.path() / ".graphc-staging-0";
  fs::create_directories(abandoned / "kernels");
  const StagedFolder running(out);
  write_file_atomically(running.path() / "part", "");
  options.emit_only = true;
  write();
  CHECK(!fs::exists(abandoned));
  CHECK(fs::exists(running.path() / "part"));
}

TEST_CASE("templates are found through other templates, and not in comments") {
  std::vector<std::string_view> names;
  for (const Template& found :
       included_templates("#include \"graphc/matmul.h\"\n// #include \"graphc/missing.h\"\n")) {
    names.push_back(found.name);
  }
  CHECK(std::ranges::is_sorted(names));
  for (const char* name : {"graphc/matmul.h", "graphc/matmul.cpp", "graphc/half.h"}) {
    CHECK(std::ranges::count(names, name) == 1);
  }
  CHECK(std::ranges::count(names, "graphc/missing.h") == 0);
  CHECK(std::ranges::count(names, "graphc/vector.cuh") == 0);
}

}  // namespace graphc::test
