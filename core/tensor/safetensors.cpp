// The safetensors format, declared in core/tensor/tensor_files.h: the header's length, a JSON
// header, data.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>
#include <unordered_set>

#include "core/support/error.h"
#include "core/support/json_text.h"
#include "core/tensor/tensor_files.h"

namespace graphc {
namespace {

constexpr size_t kLengthWidth = 8;
constexpr size_t kDataAlignment = 64;

constexpr std::array<std::pair<std::string_view, DType>, 13> kTypeNames = {{
    {"BOOL", DType::kBool},
    {"I8", DType::kI8},
    {"I16", DType::kI16},
    {"I32", DType::kI32},
    {"I64", DType::kI64},
    {"U8", DType::kU8},
    {"U16", DType::kU16},
    {"U32", DType::kU32},
    {"U64", DType::kU64},
    {"F16", DType::kF16},
    {"BF16", DType::kBF16},
    {"F32", DType::kF32},
    {"F64", DType::kF64},
}};

struct HeaderEntry {
  std::string name;
  std::string dtype;
  std::vector<int64_t> shape;
  std::vector<int64_t> offsets;
};

// Reads the header as a stream of events, which keeps the entries in order, in linear time.
class HeaderReader final : public nlohmann::json::json_sax_t {
 public:
  std::vector<HeaderEntry> entries;

  bool start_object(size_t /*elements*/) override { return ++depth_ <= 2; }
  bool end_object() override { return --depth_ >= 0; }
  bool start_array(size_t /*elements*/) override { return ++depth_ == 3; }
  bool end_array() override { return --depth_ >= 0; }

  bool key(std::string& text) override {
    if (depth_ == 1) entries.push_back({text});
    field_ = depth_ == 1 ? "" : text;
    return true;
  }
  bool string(std::string& text) override {
    if (field_ == "dtype") entries.back().dtype = text;
    return depth_ == 2;
  }
  bool number_unsigned(uint64_t value) override {
    if (field_ == "shape") entries.back().shape.push_back(static_cast<int64_t>(value));
    if (field_ == "data_offsets") entries.back().offsets.push_back(static_cast<int64_t>(value));
    return depth_ == 3;
  }

  bool null() override { return depth_ == 1; }
  bool boolean(bool /*value*/) override { return false; }
  bool number_integer(int64_t /*value*/) override { return false; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return false; }
  bool binary(binary_t& /*value*/) override { return false; }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  int depth_ = 0;
  std::string field_;
};

Tensor borrow_tensor(const HeaderEntry& entry, const SharedBytes& data) {
  const auto* type = std::find_if(kTypeNames.begin(), kTypeNames.end(),
                                  [&](const auto& known) { return known.first == entry.dtype; });
  if (type == kTypeNames.end()) throw InputError("the type '{}' is not supported", entry.dtype);
  if (entry.offsets.size() != 2 || entry.offsets[0] < 0 || entry.offsets[1] < entry.offsets[0]) {
    throw InputError("its offsets are damaged");
  }
  const SharedBytes elements = data.slice(entry.offsets[0], entry.offsets[1] - entry.offsets[0]);
  return Tensor::borrow(type->second, entry.shape, elements.bytes, elements.owner);
}

std::string header_entry(const NamedTensor& named, size_t offset) {
  const Tensor& tensor = named.tensor;
  const auto* type = std::find_if(kTypeNames.begin(), kTypeNames.end(), [&](const auto& known) {
    return known.second == tensor.dtype();
  });
  return fmt::format(R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                     json_string(named.name), type->first, fmt::join(tensor.shape(), ","), offset,
                     offset + tensor.byte_size());
}

}  // namespace

bool looks_like_safetensors(const SharedBytes& data) {
  // No header is 4 GB long, so the upper half of the length is zero.
  return data.size() > kLengthWidth && data.text().substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

void refuse_lfs_pointer(const SharedBytes& data, const std::string& label) {
  if (!data.text().starts_with("version https://git-lfs")) return;
  throw InputError("{} is a Git LFS pointer; fetch the file itself with `git lfs pull`", label);
}

std::vector<NamedTensor> parse_safetensors(const SharedBytes& data, const std::string& label) {
  refuse_lfs_pointer(data, label);
  if (!looks_like_safetensors(data)) throw InputError("{} is not a safetensors file", label);
  uint64_t length = 0;
  std::memcpy(&length, data.bytes.data(), kLengthWidth);
  if (length > data.size() - kLengthWidth) throw InputError("{} is cut short in its header", label);
  const std::string_view header = data.text().substr(kLengthWidth, length);
  HeaderReader reader;
  if (!nlohmann::json::sax_parse(header.begin(), header.end(), &reader)) {
    throw InputError("{} has a damaged safetensors header", label);
  }

  const size_t start = kLengthWidth + length;
  const SharedBytes elements = data.slice(start, data.size() - start);
  std::vector<NamedTensor> tensors;
  for (const HeaderEntry& entry : reader.entries) {
    if (entry.name == "__metadata__") continue;
    try {
      tensors.push_back({entry.name, borrow_tensor(entry, elements)});
    } catch (Error& error) {
      error.add_context(fmt::format("{}, tensor '{}'", label, entry.name));
      throw;
    }
  }
  return tensors;
}

std::vector<NamedTensor> read_safetensors(const std::filesystem::path& path) {
  return parse_safetensors(map_file(path), path.string());
}

void write_safetensors(const std::filesystem::path& path, std::span<const NamedTensor> tensors) {
  const auto alignment = [&](size_t index) {
    return std::gcd(tensors[index].tensor.byte_size(), kDataAlignment);
  };
  std::vector<size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return alignment(a) > alignment(b); });
  std::vector<size_t> offsets(tensors.size());
  size_t end = 0;
  for (const size_t index : order) {
    offsets[index] = end;
    end += tensors[index].tensor.byte_size();
  }

  std::string header = "{";
  std::unordered_set<std::string_view> names;
  for (size_t index = 0; index < tensors.size(); ++index) {
    if (!names.insert(tensors[index].name).second) {
      throw InputError("cannot write {}: two tensors are named '{}'", path.string(),
                       tensors[index].name);
    }
    header += (index > 0 ? "," : "") + header_entry(tensors[index], offsets[index]);
  }
  header += '}';
  while ((kLengthWidth + header.size()) % kDataAlignment != 0) header += ' ';

  AtomicFile file(path);
  const uint64_t length = header.size();
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(header);
  for (const size_t index : order) {
    tensors[index].tensor.stream([&](std::span<const std::byte> bytes) { file.write(bytes); });
  }
  file.commit();
}

}  // namespace graphc
