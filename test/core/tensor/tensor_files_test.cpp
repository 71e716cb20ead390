#include "core/tensor/tensor_files.h"

#include <cmath>
#include <numeric>

#include "core/support/error.h"
#include "core/support/shared_library.h"
#include "core/support/zip.h"
#include "core/tensor/compare.h"
#include "test/support/catch.h"
#include "test/support/temporary_folder.h"

namespace graphc {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

Tensor counting(DType dtype, std::vector<int64_t> shape) {
  Tensor tensor = Tensor::zeros(dtype, std::move(shape));
  for (int64_t at = 0; at < tensor.element_count(); ++at) {
    tensor.set(at, Scalar::from_int(DType::kI64, at));
  }
  return tensor;
}

Tensor floats(const std::vector<float>& values) {
  return Tensor::from_vector(DType::kF32, {std::ssize(values)}, values);
}

Tensor npy(int version, const std::string& header, const std::string& data) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return parse_npy(SharedBytes::from_string("\x93NUMPY"s + static_cast<char>(version) + '\0' +
                                            length + header + data));
}

TEST_CASE("a file that cannot be read is named, with the reason") {
  const test::TemporaryFolder folder;
  CHECK_THROWS_WITH(map_file(folder.path() / "absent"), ContainsSubstring("absent: No such file"));
  CHECK_THROWS_WITH(map_file(folder.path()), ContainsSubstring("it is a folder"));
  CHECK_THROWS_AS(AtomicFile(folder.path() / "absent" / "file"), InputError);
  CHECK_THROWS_AS(SharedLibrary(folder.path() / "absent.so"), EnvironmentError);
  write_file_atomically(folder.path() / "empty", "");
  CHECK_THROWS_WITH(read_tensors(folder.path() / "empty"), ContainsSubstring("is empty"));
}

TEST_CASE("a file is replaced whole or not at all") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "file";
  write_file_atomically(path, "old");
  const SharedBytes mapped = map_file(path);
  AtomicFile(path).write("abandoned");
  CHECK(map_file(path).text() == "old");
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);

  fs::create_symlink("file", folder.path() / "link");
  write_file_atomically(folder.path() / "link", "new");
  CHECK(map_file(path).text() == "new");
  CHECK(mapped.text() == "old");
}

TEST_CASE("a stored zip entry is used in place, in a nested archive too") {
  const test::TemporaryFolder folder;
  const auto text = [](const char* piece) { return SharedBytes::from_string(piece); };
  write_zip(folder.path() / "inner", {{"a/b", {text("hello "), text("world")}}, {"none", {}}});
  write_zip(folder.path() / "outer",
            {{"first", {text("x")}}, {"inner", {map_file(folder.path() / "inner")}}});
  const SharedBytes file = map_file(folder.path() / "outer");
  CHECK(ZipArchive(file, "outer").read("first").text() == "x");
  const ZipArchive inner(ZipArchive(file, "outer").read("inner"), "inner");
  CHECK(inner.names() == std::vector<std::string>{"a/b", "none"});
  CHECK(inner.read("a/b").text() == "hello world");
  CHECK(inner.read("a/b").bytes.data() == file.bytes.data() + file.text().find("hello"));
  CHECK(inner.read("none").size() == 0);
  CHECK_THROWS_WITH(inner.read("c"), "inner has no entry c");
}

TEST_CASE("tensors of every type and rank read back in order") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / GENERATE("t.npz", "t.safetensors");
  std::vector<NamedTensor> tensors = {{"z/scalar", counting(DType::kI64, {})},
                                      {"\"empty\"", counting(DType::kF32, {2, 0})}};
  for (int type = 0; type <= static_cast<int>(DType::kF64); ++type) {
    const auto dtype = static_cast<DType>(type);
    tensors.push_back({std::string(to_string(dtype)), counting(dtype, {3, 5})});
  }
  write_tensors(path, tensors);
  const std::string first(map_file(path).text());
  const std::vector<NamedTensor> read = read_tensors(path);
  REQUIRE(read.size() == tensors.size());
  for (size_t index = 0; index < read.size(); ++index) {
    const bool widened = tensors[index].name == "bf16" && path.extension() == ".npz";
    CHECK(read[index].name == tensors[index].name);
    CHECK(read[index].tensor == (widened ? counting(DType::kF32, {3, 5}) : tensors[index].tensor));
  }
  write_tensors(path, tensors);
  CHECK(map_file(path).text() == first);
  write_tensors(path, {});
  CHECK(read_tensors(path).empty());
}

TEST_CASE("a tensor file that is cut short anywhere is refused") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / GENERATE("t.npy", "t.npz", "t.safetensors");
  write_tensors(path, std::vector<NamedTensor>{{"a", counting(DType::kI32, {2, 3})}});
  for (auto size = fs::file_size(path); size-- > 0;) {
    fs::resize_file(path, size);
    REQUIRE_THROWS_AS(read_tensors(path), InputError);
  }
}

TEST_CASE("safetensors data is aligned and mapped") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "w.safetensors";
  write_safetensors(path, std::vector<NamedTensor>{{"odd", counting(DType::kU8, {3})},
                                                   {"wide", counting(DType::kF32, {32})}});
  const SharedBytes file = map_file(path);
  const auto offset = parse_safetensors(file)[1].tensor.bytes().data() - file.bytes.data();
  CHECK(offset % 64 == 0);
  CHECK(static_cast<size_t>(offset) == file.size() - 128 - 3);
}

TEST_CASE(".npy files are read as NumPy may write them") {
  const Tensor expected = counting(DType::kI16, {2, 3});
  CHECK(npy(2, "{'descr': '>i2', 'fortran_order': False, 'shape': (2, 3), }",
            "\0\0\0\1\0\2\0\3\0\4\0\5"s) == expected);
  CHECK(npy(3, "{'shape': (2L, 3L), 'fortran_order': True, 'descr': '<i2'}",
            "\0\0\3\0\1\0\4\0\2\0\5\0"s) == expected);
  CHECK_THROWS_WITH(npy(1, "{'descr': '|O', 'fortran_order': False, 'shape': ()}", ""),
                    ContainsSubstring("'|O' is not supported"));
  CHECK_THROWS_AS(npy(1, "{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}", ""),
                  InputError);
}

TEST_CASE("a comparison finds the worst element") {
  const Tensor expected = floats({10, 1, 2, NAN}).reshaped({2, 2});
  const Tensor got = floats({10, 1.25, 2.5, NAN}).reshaped({2, 2});
  CHECK(compare_tensors(got, expected, 0.07).matches);
  CHECK(compare_tensors(got, expected, 0.03).summary ==
        "error 6.2e-02 at [1, 0]: 2.5, expected 2 (2 of 4 elements are off)");
  CHECK(!compare_tensors(floats({NAN}), floats({1}), 1e9).matches);
  CHECK(!compare_tensors(floats({1}), floats({INFINITY}), 1e9).matches);
  CHECK(compare_tensors(floats({1}), floats({1, 2}), 1).summary == "f32[1], expected f32[2]");
  const auto large = [](int64_t extra) {
    return Tensor::filled(Scalar::from_int(DType::kI64, (int64_t{1} << 60) + extra));
  };
  CHECK(!compare_tensors(large(0), large(1), 1).matches);
}

}  // namespace
}  // namespace graphc
