#include "test/fuzz/targets.h"

#include <cstdint>
#include <map>

#include "core/artifact/flat_program.h"
#include "core/artifact/manifest_json.h"
#include "core/size/pool.h"
#include "core/support/error.h"
#include "core/support/files.h"
#include "core/support/temporary_folder.h"
#include "core/tensor/tensor_files.h"
#include "ir/import/fx/archive/pickle.h"
#include "ir/import/import.h"
#include "ir/text/text.h"
#include "ir/verifier.h"

namespace graphc::test {
namespace {

std::filesystem::path as_file(std::string_view input) {
  static const TemporaryFolder folder;
  write_file_atomically(folder.path() / "input", input);
  return folder.path() / "input";
}

void import_model(std::string_view input) {
  verify(import_models({.models = {as_file(input)}}));
}

void append_numbers(std::string& out, std::initializer_list<std::pair<uint64_t, int>> fields) {
  for (const auto& [value, bytes] : fields) {
    for (int byte = 0; byte < bytes; ++byte) out += static_cast<char>(value >> (8 * byte));
  }
}

uint32_t crc32(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (0xedb88320U * (crc & 1));
  }
  return ~crc;
}

// Most changes to a zip file only break the zip. So the input is a list of entries, each after a
// line "=== NAME", and is zipped here. The target `tensors` gets broken zip files.
void import_archive(std::string_view input) {
  constexpr std::string_view kMark = "\n=== ";
  std::string entries;
  std::string directory;
  uint64_t count = 0;
  for (size_t at = input.find(kMark); at != input.npos; ++count) {
    const size_t name_end = input.find('\n', at + 1);
    if (name_end == input.npos) break;
    const std::string_view name = input.substr(at + kMark.size(), name_end - at - kMark.size());
    at = input.find(kMark, name_end + 1);
    const std::string_view data = input.substr(name_end + 1, at - name_end - 1);
    std::string common;
    append_numbers(common, {{20, 2},
                            {0, 8},
                            {crc32(data), 4},
                            {data.size(), 4},
                            {data.size(), 4},
                            {name.size(), 2},
                            {0, 2}});
    directory.append("PK\1\2").append(common, 0, 2).append(common);
    append_numbers(directory, {{0, 2}, {0, 8}, {entries.size(), 4}});
    directory += name;
    entries.append("PK\3\4").append(common).append(name).append(data);
  }
  std::string archive = entries + directory + "PK\5\6";
  append_numbers(
      archive,
      {{0, 4}, {count, 2}, {count, 2}, {directory.size(), 4}, {entries.size(), 4}, {0, 2}});
  import_model(archive);
}

void read_pickle(std::string_view input) {
  const fx::Pickle pickle(input);
}

// What is printed must parse back to the same values.
void read_size(std::string_view input) {
  const auto resolve = [](std::string_view name) {
    return Size::symbol(name.substr(0, 1), name[0] < 'n' ? Range{-9, 9} : Range{1, kUnbounded});
  };
  const Size size = parse_size(input, resolve);
  SizeBindings bindings;
  for (const Size symbol : size.symbols()) bindings[symbol] = 1 + symbol.name()[0] % 7;
  const int64_t value = size.evaluate(bindings);
  GRAPHC_CHECK(size.range().contains(value), "{} is outside its range", size.to_string());
  GRAPHC_CHECK(parse_size(size.to_string(), resolve).evaluate(bindings) == value,
               "{} does not parse back", size.to_string());
}

void read_ir(std::string_view input) {
  print(parse_module(input));
}

void read_manifest(std::string_view input) {
  const manifest::Manifest manifest = manifest::from_json(input);
  flatten(manifest);
  manifest::to_json(manifest);
}

void read_tensor_file(std::string_view input) {
  for (const NamedTensor& entry : read_tensors(as_file(input))) entry.tensor.hash();
}

}  // namespace

void run_fuzz_target(std::string_view name, std::string_view input) try {
  static const std::map<std::string_view, void (*)(std::string_view)> targets = {
      {"onnx", import_model},      {"pt2", import_archive},      {"pickle", read_pickle},
      {"fx_text", import_model},   {"size", read_size},          {"ir_text", read_ir},
      {"manifest", read_manifest}, {"tensors", read_tensor_file}};
  const SizePool sizes;
  targets.at(name)(input);
} catch (const InputError&) {
  return;
}

}  // namespace graphc::test
