// NumPy's .npy and .npz formats, declared in core/tensor/tensor_files.h.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "core/support/zip.h"
#include "core/tensor/half.h"
#include "core/tensor/tensor_files.h"

namespace graphc {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kSuffix = ".npy";
constexpr size_t kHeaderAlignment = 64;

constexpr std::array<std::pair<std::string_view, DType>, 12> kTypeCodes = {{
    {"b1", DType::kBool},
    {"i1", DType::kI8},
    {"i2", DType::kI16},
    {"i4", DType::kI32},
    {"i8", DType::kI64},
    {"u1", DType::kU8},
    {"u2", DType::kU16},
    {"u4", DType::kU32},
    {"u8", DType::kU64},
    {"f2", DType::kF16},
    {"f4", DType::kF32},
    {"f8", DType::kF64},
}};

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// The header is a Python dictionary. Returns the text from the value of `key` onwards.
std::string_view value_of(std::string_view header, std::string_view key) {
  size_t position = header.find(fmt::format("'{}'", key));
  if (position == std::string_view::npos) position = header.find(fmt::format("\"{}\"", key));
  if (position == std::string_view::npos) throw InputError("the .npy header has no '{}'", key);
  return skip(header.substr(position + key.size() + 2), ": ");
}

struct ElementType {
  DType dtype;
  bool big_endian;
};

ElementType parse_type(std::string_view text) {
  if (text.empty() || (text[0] != '\'' && text[0] != '"')) {
    throw InputError("structured arrays are not supported; save each field as its own array");
  }
  const std::string_view description = text.substr(1, text.find(text[0], 1) - 1);
  for (const auto& [code, dtype] : kTypeCodes) {
    if (skip(description, "<>=|") == code) return {dtype, description[0] == '>'};
  }
  throw InputError(
      "the NumPy type '{}' is not supported; use bool, an integer type, or float16, 32 or 64",
      description.substr(0, 32));
}

std::vector<int64_t> parse_shape(std::string_view text) {
  if (!text.starts_with('(')) throw InputError("the .npy header's shape is not a tuple");
  std::vector<int64_t> shape;
  for (text = skip(text.substr(1), " "); !text.starts_with(')');) {
    const auto parsed =
        std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (parsed.ec != std::errc()) throw InputError("the .npy header's shape is damaged");
    limits::kRank.check(shape.size());
    text = skip(text.substr(parsed.ptr - text.data()), "L, ");  // Python 2 wrote 3L
  }
  return shape;
}

Tensor swap_bytes(const Tensor& tensor) {
  Tensor swapped = Tensor::copy_of(tensor.dtype(), tensor.shape(), tensor.bytes());
  const int width = byte_width(tensor.dtype());
  std::byte* element = swapped.mutable_data();
  for (int64_t left = tensor.element_count(); left > 0; --left, element += width) {
    std::reverse(element, element + width);
  }
  return swapped;
}

// `stored` has the right shape, but its bytes are in column-major order.
Tensor to_row_major(const Tensor& stored) {
  const std::vector<int64_t>& shape = stored.shape();
  if (stored.element_count() == 0) return stored;
  const int width = byte_width(stored.dtype());
  std::vector<int64_t> strides(shape.size(), width);
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  }
  Tensor result = Tensor::zeros(stored.dtype(), shape);
  std::vector<int64_t> index(shape.size(), 0);
  const int64_t count = result.element_count();
  for (int64_t position = 0, offset = 0; position < count; ++position) {
    std::memcpy(result.mutable_data() + position * width, stored.bytes().data() + offset, width);
    for (size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return result;
}

Tensor widen_bfloat(const Tensor& tensor) {
  Tensor wide = Tensor::zeros(DType::kF32, tensor.shape());
  const auto* source = tensor.data<uint16_t>();
  std::transform(source, source + tensor.element_count(), wide.mutable_data<float>(),
                 bfloat_to_float);
  return wide;
}

std::string make_header(const Tensor& tensor) {
  const auto* type = std::find_if(kTypeCodes.begin(), kTypeCodes.end(), [&](const auto& entry) {
    return entry.second == tensor.dtype();
  });
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  byte_width(tensor.dtype()) == 1 ? '|' : '<', type->first,
                  fmt::join(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "");
  const size_t unpadded = kMagic.size() + 4 + text.size() + 1;
  text += std::string((kHeaderAlignment - unpadded % kHeaderAlignment) % kHeaderAlignment, ' ');
  text += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() & 0xff),
                                          static_cast<char>(text.size() >> 8)};
  return std::string(kMagic) + version_and_length + text;
}

std::vector<SharedBytes> encode(const Tensor& tensor) {
  const auto stored = std::make_shared<const Tensor>(
      tensor.dtype() == DType::kBF16 ? widen_bfloat(tensor) : tensor);
  return {SharedBytes::from_string(make_header(*stored)), {stored->bytes(), stored}};
}

Tensor parse_named_npy(const SharedBytes& data, const std::string& label) {
  try {
    return parse_npy(data);
  } catch (Error& error) {
    error.add_context(label);
    throw;
  }
}

std::vector<NamedTensor> read_npz(const SharedBytes& data, const std::string& label) {
  const ZipArchive archive(data, label);
  std::vector<NamedTensor> tensors;
  for (const std::string& name : archive.names()) {
    if (!name.ends_with(kSuffix)) {
      throw InputError("{} is a zip archive but not a .npz file: it holds {}", label, name);
    }
    tensors.push_back({name.substr(0, name.size() - kSuffix.size()),
                       parse_named_npy(archive.read_checked(name), label + ", entry " + name)});
  }
  return tensors;
}

}  // namespace

Tensor parse_npy(const SharedBytes& data) {
  if (!data.text().starts_with(kMagic)) throw InputError("it is not a .npy file");
  const int version = static_cast<int>(data.slice(kMagic.size(), 2).bytes[0]);
  if (version < 1 || version > 3) throw InputError(".npy version {} is not supported", version);
  const size_t length_offset = kMagic.size() + 2;
  const size_t length_width = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, data.slice(length_offset, length_width).bytes.data(), length_width);
  const std::string_view header = data.slice(length_offset + length_width, length).text();

  const ElementType type = parse_type(value_of(header, "descr"));
  std::vector<int64_t> shape = parse_shape(value_of(header, "shape"));
  const SharedBytes elements =
      data.slice(length_offset + length_width + length, byte_count(type.dtype, shape));
  Tensor tensor = Tensor::borrow(type.dtype, std::move(shape), elements.bytes, elements.owner);
  if (type.big_endian) tensor = swap_bytes(tensor);
  if (value_of(header, "fortran_order").starts_with("True")) tensor = to_row_major(tensor);
  return tensor;
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  AtomicFile file(path);
  for (const SharedBytes& piece : encode(tensor)) file.write(piece.bytes);
  file.commit();
}

void write_npz(const std::filesystem::path& path, std::span<const NamedTensor> tensors) {
  std::vector<ZipEntry> entries;
  entries.reserve(tensors.size());
  for (const NamedTensor& named : tensors) {
    entries.push_back({named.name + std::string(kSuffix), encode(named.tensor)});
  }
  write_zip(path, entries);
}

// These two are here, and not with safetensors, so that a program that reads only weights needs no
// zip library.
std::vector<NamedTensor> read_tensors(const std::filesystem::path& path) {
  const SharedBytes data = map_file(path);
  if (data.size() == 0) throw InputError("{} is empty", path.string());
  refuse_lfs_pointer(data, path.string());
  if (looks_like_zip(data)) return read_npz(data, path.string());
  if (data.text().starts_with(kMagic)) return {{"", parse_named_npy(data, path.string())}};
  if (looks_like_safetensors(data)) return parse_safetensors(data, path.string());
  throw InputError("{} is not a .npz, .npy or safetensors file", path.string());
}

void write_tensors(const std::filesystem::path& path, std::span<const NamedTensor> tensors) {
  if (path.extension() == ".safetensors") return write_safetensors(path, tensors);
  if (path.extension() != kSuffix) return write_npz(path, tensors);
  if (tensors.size() != 1) {
    throw InputError("{} can hold one tensor, but there are {}; use .npz or .safetensors",
                     path.string(), tensors.size());
  }
  write_npy(path, tensors[0].tensor);
}

}  // namespace graphc
