#include "ir/import/onnx/wire_format.h"

#include <array>
#include <cstdint>

#include "core/support/files.h"
#include "core/support/limits.h"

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

enum class Message : uint8_t { kModel, kFunction, kGraph, kNode, kAttribute };

struct Containment {
  Message outer;
  uint64_t field;
  Message inner;
};

// The fields that lead to nodes.
constexpr Containment kContainments[] = {
    {Message::kModel, 7, Message::kGraph},     {Message::kModel, 25, Message::kFunction},
    {Message::kFunction, 7, Message::kNode},   {Message::kFunction, 11, Message::kAttribute},
    {Message::kGraph, 1, Message::kNode},      {Message::kNode, 5, Message::kAttribute},
    {Message::kAttribute, 6, Message::kGraph}, {Message::kAttribute, 11, Message::kGraph}};

// It stops at damage, which protobuf then reports.
void count_nodes(Bytes bytes, Message message, int depth, int64_t& nodes) {
  limits::kNesting.check(depth);
  if (message == Message::kNode) limits::kNodes.check(++nodes);
  while (const auto tag = take_varint(bytes)) {
    const auto payload = take_payload(bytes, *tag);
    if (!payload) return;
    for (const auto& [outer, field, inner] : kContainments) {
      if (outer != message || *tag != (field << 3 | kDelimited)) continue;
      count_nodes(*payload, inner, depth + (outer == Message::kAttribute ? 1 : 0), nodes);
    }
  }
}

}  // namespace

void check_encoded_size(std::span<const std::byte> file) {
  int64_t nodes = 0;
  count_nodes(file, Message::kModel, 0, nodes);
}

std::optional<SeparatedModel> separate_weights(std::span<const std::byte> file) {
  SeparatedModel model;
  if (!copy_fields(file, 0, model.structure, model.raw_data)) return std::nullopt;
  return model;
}

}  // namespace graphc::onnx
