#include "ir/import/onnx/inline_weights.h"

#include <array>
#include <cstdint>

#include "core/files.h"

namespace graphc::onnx {
namespace {

using Bytes = std::span<const std::byte>;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// ModelProto.graph, GraphProto.initializer and TensorProto.raw_data.
constexpr std::array<uint64_t, 3> kPath = {7, 5, 9};

std::optional<uint64_t> take_varint(Bytes& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = std::to_integer<uint64_t>(bytes.front());
    bytes = bytes.subspan(1);
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

void append_varint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

// A varint's value is skipped.
std::optional<Bytes> take_payload(Bytes& bytes, uint64_t tag) {
  std::optional<uint64_t> length;
  switch (tag & 7) {
    case kVarint: return take_varint(bytes) ? std::optional(Bytes{}) : std::nullopt;
    case kFixed64: length = 8; break;
    case kDelimited: length = take_varint(bytes); break;
    case kFixed32: length = 4; break;
    default: break;
  }
  if (!length || *length > bytes.size()) return std::nullopt;
  const Bytes payload = bytes.first(*length);
  bytes = bytes.subspan(*length);
  return payload;
}

bool copy_fields(Bytes message, size_t depth, std::string& out, std::vector<Bytes>& raw_data) {
  while (!message.empty()) {
    const std::byte* start = message.data();
    const auto tag = take_varint(message);
    const auto payload = tag ? take_payload(message, *tag) : std::nullopt;
    if (!tag || !payload) return false;
    if (*tag != (kPath[depth] << 3 | kDelimited)) {
      out.append(reinterpret_cast<const char*>(start), message.data() - start);
    } else if (depth == 2) {
      raw_data.back() = *payload;
      release_mapped_pages(*payload);  // those that came in with the fields around it
    } else {
      if (depth == 1) raw_data.emplace_back();
      std::string inner;
      if (!copy_fields(*payload, depth + 1, inner, raw_data)) return false;
      append_varint(out, *tag);
      append_varint(out, inner.size());
      out += inner;
    }
  }
  return true;
}

}  // namespace

std::optional<SeparatedModel> separate_weights(std::span<const std::byte> file) {
  SeparatedModel model;
  if (!copy_fields(file, 0, model.structure, model.raw_data)) return std::nullopt;
  return model;
}

}  // namespace graphc::onnx
