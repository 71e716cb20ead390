// The only file that sees protobuf. It builds against ONNX 1.12 and later, so fields newer than
// that are read from a node's or a function's own encoding, by number.
#include "ir/import/onnx/model.h"

#include <google/protobuf/arena.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/unknown_field_set.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <climits>
#include <deque>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/onnx/node_order.h"
#include "ir/import/onnx/wire_format.h"

namespace graphc::onnx {
namespace {

namespace proto = ::ONNX_NAMESPACE;
namespace protobuf = google::protobuf;

constexpr int kNodeOverloadField = 8;
constexpr int kFunctionDefaultsField = 11;
constexpr int kFunctionOverloadField = 13;

struct Storage {
  SharedBytes file;
  protobuf::Arena arena;
  std::deque<std::string> strings;
};

// Each subgraph is three messages deeper, so protobuf's own limit would stop at 32 of them.
bool parse_into(protobuf::MessageLite& message, std::string_view encoded) {
  constexpr int kLeafMessages = 32;
  protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(encoded.data()),
                                        static_cast<int>(encoded.size()));
  stream.SetRecursionLimit(3 * limits::kNesting.most + kLeafMessages);
  return message.ParseFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

std::string_view plain_domain(std::string_view domain) {
  return domain == "ai.onnx" ? "" : domain;
}

std::string qualified(std::string_view domain, const std::string& op) {
  return plain_domain(domain).empty() ? op : std::string(domain) + "." + op;
}

template <typename Number>
void point_at(StoredTensor& tensor, const protobuf::RepeatedField<Number>& field) {
  if (field.empty()) return;
  tensor.data = std::as_bytes(std::span(field.data(), field.size()));
  tensor.field_width = sizeof(Number);
}

StoredTensor convert(const proto::TensorProto& message) {
  StoredTensor tensor{
      message.name(), message.data_type(), {message.dims().begin(), message.dims().end()}};
  tensor.data = std::as_bytes(std::span(message.raw_data()));
  if (tensor.data.empty()) {
    point_at(tensor, message.float_data());
    point_at(tensor, message.double_data());
    point_at(tensor, message.int32_data());
    point_at(tensor, message.int64_data());
    point_at(tensor, message.uint64_data());
  }
  if (message.data_location() == proto::TensorProto::EXTERNAL) {
    for (const auto& entry : message.external_data()) tensor.external[entry.key()] = entry.value();
  }
  return tensor;
}

StoredTensor convert(const proto::SparseTensorProto& message) {
  StoredTensor tensor{message.values().name(),
                      message.values().data_type(),
                      {message.dims().begin(), message.dims().end()}};
  tensor.sparse_values = std::make_shared<StoredTensor>(convert(message.values()));
  tensor.sparse_positions = std::make_shared<StoredTensor>(convert(message.indices()));
  return tensor;
}

ValueInfo convert(const proto::ValueInfoProto& message) {
  const proto::TypeProto& type = message.type().has_optional_type()
                                     ? message.type().optional_type().elem_type()
                                     : message.type();
  ValueInfo info{message.name()};
  info.is_tensor = type.has_tensor_type() || type.value_case() == proto::TypeProto::VALUE_NOT_SET;
  info.element_type = type.tensor_type().elem_type();
  if (!type.tensor_type().has_shape()) return info;
  info.shape.emplace();
  for (const auto& dimension : type.tensor_type().shape().dim()) {
    const bool known = dimension.has_dim_value() && dimension.dim_value() >= 0;
    info.shape->push_back(
        {known ? std::optional(dimension.dim_value()) : std::nullopt, dimension.dim_param()});
  }
  return info;
}

Opsets convert(const protobuf::RepeatedPtrField<proto::OperatorSetIdProto>& imports) {
  Opsets opsets;
  for (const auto& entry : imports) {
    opsets[plain_domain(entry.domain())] = std::clamp<int64_t>(entry.version(), 0, INT_MAX);
  }
  return opsets;
}

// Recursion follows the nesting of subgraphs, which check_encoded_size() has bounded.
class Reader {
 public:
  explicit Reader(Storage& storage) : storage_(storage) {}

  Graph graph(const proto::GraphProto& message) {
    Graph graph;
    graph.nodes = nodes(message.node());
    for (const auto& info : message.input()) graph.inputs.push_back(convert(info));
    for (const auto& info : message.output()) graph.outputs.push_back(convert(info));
    for (const auto& info : message.value_info()) graph.hints.push_back(convert(info));
    for (const auto& dense : message.initializer()) graph.initializers.push_back(convert(dense));
    for (const auto& sparse : message.sparse_initializer()) {
      graph.initializers.push_back(convert(sparse));
    }
    return graph;
  }

  void add_function(Model& model, const proto::FunctionProto& message) {
    LocalFunction& function = model.functions[{qualified(message.domain(), message.name()),
                                               newer_string(message, kFunctionOverloadField)}];
    function = {{nodes(message.node())}, convert(message.opset_import())};
    function.opsets.insert(model.opsets.begin(), model.opsets.end());
    for (const std::string& name : message.input()) function.body.inputs.push_back({name});
    for (const std::string& name : message.output()) function.body.outputs.push_back({name});
    for (const std::string_view encoded : newer_field(message, kFunctionDefaultsField)) {
      auto* parsed = proto::AttributeProto::default_instance().New(&storage_.arena);
      if (!parse_into(*parsed, encoded)) {
        throw InputError("function '{}' has a damaged attribute", message.name());
      }
      function.defaults.push_back(attribute(*parsed));
    }
    sort_nodes(function.body);
  }

 private:
  // The encoded values of a string or message field, whether or not the library knows the field.
  template <typename Message>
  Names newer_field(const Message& message, int number) {
    static const auto* const descriptor = Message::descriptor();
    const protobuf::UnknownFieldSet* fields = &message.unknown_fields();
    protobuf::UnknownFieldSet reparsed;
    if (descriptor->FindFieldByNumber(number) &&
        reparsed.ParseFromString(message.SerializeAsString())) {
      fields = &reparsed;
    }
    Names values;
    for (int i = 0; i < fields->field_count(); ++i) {
      const protobuf::UnknownField& field = fields->field(i);
      if (field.number() == number && field.type() == field.TYPE_LENGTH_DELIMITED) {
        values.push_back(storage_.strings.emplace_back(field.length_delimited()));
      }
    }
    return values;
  }

  template <typename Message>
  std::string_view newer_string(const Message& message, int number) {
    const Names values = newer_field(message, number);
    return values.empty() ? std::string_view() : values.back();
  }

  Attribute attribute(const proto::AttributeProto& message) {
    Attribute result{message.name(), message.ref_attr_name()};
    auto& value = result.value;
    const auto type = message.type();
    // The oldest files give no type, and a writer may leave out a value of 0.
    const auto is = [&](auto wanted, bool filled) {
      return type == proto::AttributeProto::UNDEFINED ? filled : type == wanted;
    };
    if (is(message.INT, message.has_i())) {
      value = int64_t{message.i()};
    } else if (is(message.FLOAT, message.has_f())) {
      value = double{message.f()};
    } else if (is(message.STRING, message.has_s())) {
      value = std::string_view(message.s());
    } else if (is(message.INTS, message.ints_size() > 0)) {
      value = std::vector<int64_t>(message.ints().begin(), message.ints().end());
    } else if (is(message.FLOATS, message.floats_size() > 0)) {
      value = std::vector<double>(message.floats().begin(), message.floats().end());
    } else if (is(message.STRINGS, message.strings_size() > 0)) {
      value = Names(message.strings().begin(), message.strings().end());
    } else if (is(message.TENSOR, message.has_t())) {
      value = std::make_shared<StoredTensor>(convert(message.t()));
    } else if (is(message.SPARSE_TENSOR, message.has_sparse_tensor())) {
      value = std::make_shared<StoredTensor>(convert(message.sparse_tensor()));
    } else if (is(message.GRAPH, message.has_g())) {
      value = std::make_shared<Graph>(graph(message.g()));
    }
    return result;
  }

  std::vector<NodeRecord> nodes(const protobuf::RepeatedPtrField<proto::NodeProto>& messages) {
    std::vector<NodeRecord> nodes;
    nodes.reserve(messages.size());
    for (const proto::NodeProto& message : messages) {
      NodeRecord& node = nodes.emplace_back();
      node.domain = plain_domain(message.domain());
      node.op = qualified(node.domain, message.op_type());
      if (!node.domain.empty()) node.overload = newer_string(message, kNodeOverloadField);
      node.inputs.assign(message.input().begin(), message.input().end());
      node.outputs.assign(message.output().begin(), message.output().end());
      node.name = message.name();
      for (const std::string_view output : node.outputs) {
        if (node.name.empty()) node.name = output;
      }
      node.attributes.reserve(message.attribute_size());
      for (const auto& entry : message.attribute()) node.attributes.push_back(attribute(entry));
    }
    return nodes;
  }

  Storage& storage_;
};

const proto::ModelProto& parse(std::string_view encoded, protobuf::Arena& arena) {
  proto::ModelProto& message = *proto::ModelProto::default_instance().New(&arena);
  const bool parsed = parse_into(message, encoded);
  // The opsets follow the graph, so a file without them was cut there, unless it predates them.
  const bool has_opsets = message.opset_import_size() > 0 || message.ir_version() < 3;
  if (parsed && message.has_graph() && has_opsets) return message;
  if (message.ir_version() > 0 && message.ir_version() < 100) {
    throw InputError("this ONNX file is truncated or damaged; download or export it again");
  }
  throw InputError("this is not an ONNX model, a .pt2 archive or an FX text dump");
}

}  // namespace

std::string NodeRecord::label() const {
  return fmt::format("node '{}' ({})", name, op);
}

const LocalFunction* Model::function_called_by(const NodeRecord& node) const {
  if (functions.empty()) return nullptr;
  const auto found = functions.find({node.op, node.overload});
  return found == functions.end() ? nullptr : &found->second;
}

Model read_model(const std::filesystem::path& path) {
  const auto storage = std::make_shared<Storage>();
  const SharedBytes& file = storage->file = map_file(path);
  if (file.size() > INT_MAX) {
    throw InputError(
        "an ONNX file cannot be larger than 2 GB; save the model with its weights as external "
        "data");
  }
  check_encoded_size(file.bytes);
  const std::optional<SeparatedModel> parts = separate_weights(file.bytes);
  const proto::ModelProto& message =
      parse(parts ? std::string_view(parts->structure) : file.text(), storage->arena);
  Reader reader(*storage);
  Model model{message.ir_version(), convert(message.opset_import()), reader.graph(message.graph())};
  for (size_t index = 0; parts && index < parts->raw_data.size(); ++index) {
    if (parts->raw_data[index].empty()) continue;
    model.graph.initializers[index].data = parts->raw_data[index];
    model.graph.initializers[index].field_width = 0;
  }
  model.opsets.try_emplace("", 1);
  model.storage = storage;
  sort_nodes(model.graph);
  for (const auto& function : message.functions()) reader.add_function(model, function);
  return model;
}

}  // namespace graphc::onnx
