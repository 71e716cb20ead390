#include "ir/import/fx/archive/program_json.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "core/support/error.h"
#include "core/support/json_text.h"
#include "core/support/limits.h"

namespace graphc::fx {
namespace {

using Json = nlohmann::json;

constexpr int kSchemaMajor = 8;

// The end of the flat object that starts at `open`, if one does.
std::optional<size_t> end_of_object(std::string_view text, size_t open) {
  if (open >= text.size() || text[open] != '{') return std::nullopt;
  for (size_t i = open + 1; i < text.size() && text[i] != '{';) {
    if (text[i] == '}') return i + 1;
    i = text[i] == '"' ? end_of_json_string(text, i) : i + 1;
  }
  return std::nullopt;
}

// Quotes the bare Infinity and NaN of PyTorch 2.6, which are no JSON. Also drops the stack traces
// under "metadata", which are most of the text, and counts the nodes while that is cheap.
std::string strict_and_lean(std::string_view text) {
  check_json_limits(text);
  std::string json;
  int64_t nodes = 0;
  for (size_t i = 0; i < text.size();) {
    size_t end = i + 1;
    if (text[i] == '"') {
      end = end_of_json_string(text, i);
      if (text.substr(i).starts_with("\"target\":")) limits::kNodes.check(++nodes);
      if (text.substr(i).starts_with("\"metadata\": ")) {
        if (const auto skipped = end_of_object(text, end + 2)) {
          json += "\"metadata\":0";
          i = *skipped;
          continue;
        }
      }
    } else if (text[i] == 'I' || text[i] == 'N' || text.substr(i).starts_with("-I")) {
      end = std::min(text.find_first_of(",]} \r\n", i), text.size());
      json.append("\"").append(text.substr(i, end - i)).append("\"");
      i = end;
      continue;
    }
    json.append(text.substr(i, end - i));
    i = end;
  }
  return json;
}

// A union is an object with one key.
struct Choice {
  const std::string& kind;
  const Json& value;
};

Choice choice_of(const Json& json) {
  if (!json.is_object() || json.size() != 1) throw InputError("the program's JSON is malformed");
  return {json.begin().key(), json.begin().value()};
}

// The codes are the serializer's own, and differ from c10's.
Object dtype_from(const Json& code) {
  using enum DType;
  switch (code.get<int>()) {
    case 1: return kU8;
    case 2: return kI8;
    case 3: return kI16;
    case 4: return kI32;
    case 5: return kI64;
    case 6: return kF16;
    case 7: return kF32;
    case 8: return kF64;
    case 9: return ComplexType{kF16};
    case 10: return ComplexType{kF32};
    case 11: return ComplexType{kF64};
    case 12: return kBool;
    case 13: return kBF16;
    case 28: return kU16;
    case 34: return kU32;
    case 35: return kU64;
    default: return Unusable{"graphc has no 8-bit floats or quantized types in FX graphs"};
  }
}

double float_from(const Json& json) {
  if (!json.is_string()) return json.get<double>();
  if (json == "NaN") return std::numeric_limits<double>::quiet_NaN();
  if (json == "Infinity") return std::numeric_limits<double>::infinity();
  if (json == "-Infinity") return -std::numeric_limits<double>::infinity();
  throw InputError("{} is no number", json.dump());
}

std::string memory_format_from(const Json& code) {
  switch (code.get<int>()) {
    case 1: return "contiguous_format";
    case 2: return "channels_last";
    case 3: return "channels_last_3d";
    default: return "preserve_format";
  }
}

std::string expression_from(const Json& extent) {
  const Choice choice = choice_of(extent);
  if (choice.kind == "as_expr") return choice.value.at("expr_str").get<std::string>();
  if (choice.value.is_number_integer()) return std::to_string(choice.value.get<int64_t>());
  if (choice.value.is_boolean()) return choice.value.get<bool>() ? "True" : "False";
  return fmt::format("{:#}", float_from(choice.value));
}

std::vector<std::string> expressions_from(const Json& extents) {
  std::vector<std::string> expressions;
  for (const Json& extent : extents) expressions.push_back(expression_from(extent));
  return expressions;
}

const Json* find_value(const Json& graph, const char* table, const std::string& name) {
  const auto values = graph.find(table);
  if (values == graph.end()) return nullptr;
  const auto found = values->find(name);
  return found == values->end() ? nullptr : &*found;
}

Record record_of(const Json& graph, const Object& value) {
  const auto* name = value.get<Name>();
  if (!name) return {};
  Record record{.name = name->text};
  if (const Json* meta = find_value(graph, "tensor_values", record.name)) {
    record.kind = Record::Kind::kTensor;
    record.dtype = dtype_from(meta->at("dtype"));
    record.sizes = expressions_from(meta->at("sizes"));
    record.strides = expressions_from(meta->at("strides"));
    return record;
  }
  constexpr std::pair<const char*, DType> kTables[] = {{"sym_int_values", DType::kI64},
                                                       {"sym_bool_values", DType::kBool},
                                                       {"sym_float_values", DType::kF64}};
  for (const auto& [table, dtype] : kTables) {
    if (const Json* number = find_value(graph, table, record.name)) {
      record.kind = Record::Kind::kNumber;
      record.dtype = dtype;
      record.sizes = {expression_from(*number)};
    }
  }
  return record;
}

// Before PyTorch 2.14 only values have names. A node of several results is named as FX would.
std::string unused_name(const Json& graph, const std::string& target,
                        std::map<std::string, int>& counts) {
  const size_t start = target.find('.') + 1;
  const std::string stem = target.substr(start, target.find('.', start) - start);
  while (true) {
    const int count = counts[stem]++;
    std::string name = count == 0 ? stem : fmt::format("{}_{}", stem, count);
    if (record_of(graph, Name{name}).kind == Record::Kind::kUnknown) return name;
  }
}

class ProgramReader {
 public:
  Program read(const Json& json) {
    const int major = json.at("schema_version").at("major").get<int>();
    if (major > kSchemaMajor) {
      throw InputError("the archive has schema version {}, and graphc reads up to {}", major,
                       kSchemaMajor);
    }
    const Json& module = json.at("graph_module");
    read_graph(module.at("graph"), program_.main);
    read_inputs(module.at("graph"), module.at("signature").at("input_specs"));
    read_mutations(module.at("signature").at("output_specs"));
    for (const auto& entry : json.at("range_constraints").items()) {
      const Json& low = entry.value().at("min_val");
      const Json& high = entry.value().at("max_val");
      program_.ranges[entry.key()] = {low.is_number_integer() ? low.get<int64_t>() : -kUnbounded,
                                      high.is_number_integer() ? high.get<int64_t>() : kUnbounded};
    }
    if (json.contains("guards_code")) json.at("guards_code").get_to(program_.guards);
    return std::move(program_);
  }

 private:
  Object argument(const Json& json) {
    const Choice choice = choice_of(json);
    return argument(choice.kind, choice.value);
  }

  Object argument(const std::string& kind, const Json& value) {
    limits::kNesting.check(++depth_);
    Object object = value.is_array() ? list(kind, value) : single(kind, value);
    --depth_;
    return object;
  }

  // The items of "as_ints" are of the kind "as_int", and those of "as_int_lists" of "as_ints".
  Object list(const std::string& kind, const Json& values) {
    std::string item_kind = kind.substr(0, kind.size() - 1);
    if (kind.ends_with("_lists")) item_kind = kind.substr(0, kind.rfind('_')) + "s";
    if (kind == "as_nested_tensors") item_kind = "as_tensors";
    List items;
    for (const Json& value : values) items.push_back(argument(item_kind, value));
    return items;
  }

  Object single(const std::string& kind, const Json& value) {
    constexpr int kStrided = 7;
    if (kind == "as_tensor") return Name{value.at("name").get<std::string>()};
    if (kind == "as_name") return Name{value.get<std::string>()};
    if (kind == "as_none") return {};
    if (kind == "as_int") return Size(value.get<int64_t>());
    if (kind == "as_float") return float_from(value);
    if (kind == "as_complex") {
      return ComplexNumber{float_from(value.at("real")), float_from(value.at("imag"))};
    }
    if (kind == "as_string_to_argument") {  // as in a dump, a dict is its values
      List items;
      for (const Json& item : value) items.push_back(argument(item));
      return items;
    }
    if (kind == "as_bool") return Condition{value.get<bool>() ? 1 : 0};
    if (kind == "as_string") return value.get<std::string>();
    if (kind.starts_with("as_sym_") || kind == "as_optional_tensor") return argument(value);
    if (kind == "as_scalar_type") return dtype_from(value);
    if (kind == "as_memory_format") return memory_format_from(value);
    if (kind == "as_device") return value.at("type").get<std::string>();
    if (kind == "as_layout") {
      if (value != kStrided) return Unusable{"graphc has no sparse tensors"};
      return std::string("strided");
    }
    if (kind == "as_graph") {
      Graph* graph = program_.subgraphs.emplace_back(std::make_unique<Graph>()).get();
      graph->name = value.at("name").get<std::string>();
      read_graph(value.at("graph"), *graph);
      return graph;
    }
    return Unusable{fmt::format("graphc cannot read an argument of the kind {}", kind)};
  }

  void read_graph(const Json& json, Graph& graph) {
    for (const Json& input : json.at("inputs")) {
      const Object parameter = argument(input);
      graph.parameters.push_back(parameter.is<Name>() ? parameter.get<Name>()->text : "");
    }
    std::map<std::string, int> name_counts;
    for (const Json& node : json.at("nodes")) {
      graph.nodes.push_back(read_node(json, node));
      if (graph.nodes.back().name.empty())
        graph.nodes.back().name = unused_name(json, graph.nodes.back().target, name_counts);
    }
    List results;
    for (const Json& output : json.at("outputs")) results.push_back(argument(output));
    graph.result = std::move(results);
  }

  Node read_node(const Json& graph, const Json& json) {
    Node node{.target = canonical_target(json.at("target").get<std::string>())};
    for (const Json& input : json.at("inputs")) {
      node.arguments.push_back({input.at("name").get<std::string>(), argument(input.at("arg"))});
    }
    for (const Json& output : json.at("outputs")) {
      for (const Object& item : flatten(argument(output))) {
        node.results.push_back(record_of(graph, item));
      }
    }
    if (json.contains("name") && json.at("name").is_string()) json.at("name").get_to(node.name);
    if (node.name.empty() && node.results.size() == 1 &&
        !node.results[0].name.starts_with("getitem"))
      node.name = node.results[0].name;
    return node;
  }

  void read_inputs(const Json& graph, const Json& specs) {
    using Role = ProgramInput::Role;
    for (size_t i = 0; i < specs.size(); ++i) {
      const Choice spec = choice_of(specs.at(i));
      const Object value = argument(graph.at("inputs").at(i));
      ProgramInput input{.record = record_of(graph, value), .role = Role::kConstant};
      if (spec.kind == "parameter" || spec.kind == "buffer" || spec.kind == "tensor_constant") {
        input.role = Role::kWeight;
        spec.value.at(spec.kind + "_name").get_to(input.target);
        input.is_persistent =
            spec.kind != "tensor_constant" && spec.value.value("persistent", true);
      } else if (spec.kind == "token" || spec.kind == "custom_obj") {
        input.value = Unusable{"graphc cannot run operators with side effects or custom objects"};
      } else if (value.is<Name>()) {
        input.role = Role::kData;
      } else {
        input.record.name = spec.value.value("name", "");
        input.value = value;
      }
      program_.inputs.push_back(std::move(input));
    }
  }

  void read_mutations(const Json& specs) {
    constexpr std::string_view kMutation = "_mutation";
    for (size_t i = 0; i < specs.size(); ++i) {
      const Choice spec = choice_of(specs.at(i));
      if (!spec.kind.ends_with(kMutation)) continue;
      const std::string subject = spec.kind.substr(0, spec.kind.size() - kMutation.size());
      spec.value.at(subject + "_name").get_to(program_.mutations[i]);
    }
  }

  Program program_;
  int depth_ = 0;
};

std::vector<int64_t> constants_from(const Json& extents) {
  std::vector<int64_t> values;
  for (const Json& extent : extents) values.push_back(extent.at("as_int").get<int64_t>());
  return values;
}

StoredTensor placement_from(const Json& meta) {
  const Object dtype = dtype_from(meta.at("dtype"));
  if (const auto* unusable = dtype.get<Unusable>()) return {.problem = unusable->reason};
  const auto* complex = dtype.get<ComplexType>();
  const StoredTensor tensor = {.dtype = complex ? complex->part : *dtype.get<DType>(),
                               .sizes = constants_from(meta.at("sizes")),
                               .strides = constants_from(meta.at("strides")),
                               .offset = meta.at("storage_offset").at("as_int").get<int64_t>()};
  return complex ? tensor.as_pairs() : tensor;
}

}  // namespace

Program parse_program_json(std::string_view text) {
  try {
    return ProgramReader().read(Json::parse(strict_and_lean(text)));
  } catch (const Json::exception& error) {
    throw InputError("the program's JSON is malformed: {}", error.what());
  }
}

std::vector<PayloadEntry> parse_payload_config(std::string_view text) {
  check_json_limits(text);
  try {
    const Json json = Json::parse(text);
    std::vector<PayloadEntry> entries;
    for (const auto& item : json.at("config").items()) {
      PayloadEntry entry{.name = item.key(),
                         .path = item.value().at("path_name").get<std::string>(),
                         .is_pickled = item.value().at("use_pickle").get<bool>()};
      if (!entry.is_pickled) entry.tensor = placement_from(item.value().at("tensor_meta"));
      entries.push_back(std::move(entry));
    }
    return entries;
  } catch (const Json::exception& error) {
    throw InputError("the table of weights is malformed: {}", error.what());
  }
}

}  // namespace graphc::fx
