#include "codegen/artifact/recorded_options.h"

#include "core/artifact/checksums.h"
#include "core/support/error.h"
#include "core/support/files.h"
#include "test/support/catch.h"
#include "test/support/temporary_folder.h"

namespace graphc::test {
namespace {

const CompileOptions kOptions = {.target = Device::kHost,
                                 .architectures = {"sm_80", "sm_90"},
                                 .precision = Precision::kBf16,
                                 .keep_fp32 = {"two\nlines", "not UTF-8: \xff"},
                                 .host_ops = {"Erf"},
                                 .disabled_passes = {"fuse", "cse"},
                                 .wide_index = true,
                                 .shapes = {"x y=f32[n, 4]"},
                                 .dims = {"n=1..8"},
                                 .links = {"1.x=0.0"}};

CompileOptions read_back(const SourceFile& record) {
  const TemporaryFolder folder;
  write_file_atomically(folder.path() / record.path, record.text);
  Checksums::write(folder.path());
  CompileOptions options = recorded_options(folder.path(), {});
  options.cpus.clear();  // which the manifest decides
  return options;
}

TEST_CASE("an artifact records its options, but no path") {
  CompileOptions given = kOptions;
  given.models = given.weights = given.plugins = {"/home/someone/file"};
  CHECK(record_options(given).text.find("someone") == std::string::npos);
  CHECK(read_back(record_options(given)) == kOptions);
  CHECK(read_back(record_options({})) == CompileOptions{});
}

TEST_CASE("the options of format 1 are migrated") {
  CHECK(read_back({"options.txt",
                   "--target cpu\n--arch sm_80\n--arch sm_90\n--cpu native\n--precision bf16\n"
                   "--keep-fp32 two\n lines\n--keep-fp32 not UTF-8: \xff\n--shape x y=f32[n, 4]\n"
                   "--dim n=1..8\n--host-ops Erf\n--disable fuse\n--disable cse\n--link 1.x=0.0\n"
                   "--wide-index\n"}) == kOptions);
}

TEST_CASE("a record that this graphc does not understand is refused") {
  for (const char* text : {R"({"sparsity": 2})", R"({"precision": "fp4"})", R"({"target": "tpu"})",
                           R"({"dims": "n=1"})", R"({"wide_index": 3})", "[]", "{"}) {
    CAPTURE(text);
    CHECK_THROWS_AS(read_back({"options.json", text}), InputError);
  }
  CHECK_THROWS_AS(read_back({"options.txt", "--sparsity 2\n"}), InputError);
}

TEST_CASE("a recompile drops the old record, and keeps a user's file of that name") {
  const TemporaryFolder folder;
  const std::filesystem::path out = folder.path() / "out";
  const auto write = [&](const SourceFile& record) {
    write_artifact({.manifest = {.functions = {{"main"}}}, .files = {record}}, {}, out);
  };
  write({"options.txt", "--wide-index\n"});
  write(record_options({}));
  CHECK_FALSE(exists(out / "options.txt"));

  write_file_atomically(out / "options.txt", "my notes");
  write(record_options({.dims = {"n=1"}}));
  CHECK(map_file(out / "options.txt").text() == "my notes");
  CHECK(recorded_options(out, {}).dims == std::vector<std::string>{"n=1"});
}

}  // namespace
}  // namespace graphc::test
