#include "core/artifact/tuning.h"

#include <nlohmann/json.hpp>

#include "core/artifact/checksums.h"
#include "core/support/error.h"
#include "core/support/json_text.h"
#include "core/support/names.h"

namespace graphc::tuning {
namespace {

using Json = nlohmann::json;

constexpr int kFormatVersion = 1;

Json write_matrix(const PlainMatmul::Matrix& matrix) {
  return {
      {"parameter", matrix.parameter}, {"transposed", matrix.transposed}, {"pitch", matrix.pitch}};
}

Json write_matmul(const PlainMatmul& matmul) {
  return {{"m", matmul.m},
          {"n", matmul.n},
          {"k", matmul.k},
          {"a", write_matrix(matmul.a)},
          {"b", write_matrix(matmul.b)},
          {"bias", matmul.bias},
          {"operand_type", to_string(matmul.operand_type)},
          {"result_type", to_string(matmul.result_type)},
          {"tf32", matmul.tf32}};
}

PlainMatmul::Matrix read_matrix(const Json& json) {
  return {json.at("parameter"), json.at("transposed"), json.at("pitch")};
}

DType read_type(const std::string& name) {
  const std::optional<DType> dtype = parse_dtype(name);
  if (dtype && (dtype == DType::kF32 || is_half(*dtype))) return *dtype;
  throw InputError("a library's matmul cannot have the type '{}'", name);
}

PlainMatmul read_matmul(const Json& json) {
  return {json.at("m"),
          json.at("n"),
          json.at("k"),
          read_matrix(json.at("a")),
          read_matrix(json.at("b")),
          json.at("bias"),
          read_type(json.at("operand_type")),
          read_type(json.at("result_type")),
          json.at("tf32")};
}

}  // namespace

std::filesystem::path folder_for(const std::filesystem::path& artifact, std::string_view gpu) {
  return artifact / kFolder / snake_case(gpu, "gpu");
}

std::string to_json(const std::vector<Choice>& choices) {
  std::string lines;
  for (const Choice& choice : choices) {
    Json json = {{"kernel", choice.kernel}, {"stamp", choice.stamp}, {"sizes", choice.sizes}};
    if (choice.cublaslt) {
      json["cublaslt"] = write_matmul(*choice.cublaslt);
    } else {
      json["stand_in"] = choice.stand_in;
    }
    lines += (lines.empty() ? "\n    " : ",\n    ") + json.dump();
  }
  return fmt::format("{{\n  \"format_version\": {},\n  \"choices\": [{}\n  ]\n}}\n", kFormatVersion,
                     lines);
}

std::vector<Choice> read_choices(const std::filesystem::path& folder) {
  std::error_code ignored;
  if (!exists(folder, ignored)) return {};
  const std::filesystem::path path = folder / kChoicesFile;
  try {
    const SharedBytes file = Checksums(folder).map(kChoicesFile);
    check_json_limits(file.text());
    const Json json = Json::parse(file.text());
    if (json.at("format_version") > kFormatVersion) {
      throw InputError("{} is from a newer graphc", path.string());
    }
    std::vector<Choice> choices;
    for (const Json& item : json.at("choices")) {
      Choice& choice = choices.emplace_back(
          Choice{item.at("kernel"), item.at("stamp"), item.at("sizes").get<Sizes>()});
      if (item.contains("cublaslt")) {
        choice.cublaslt = read_matmul(item["cublaslt"]);
      } else {
        choice.stand_in = item.at("stand_in");
      }
    }
    return choices;
  } catch (const Json::exception& error) {
    throw InputError("{} is damaged: {}", path.string(), error.what());
  }
}

}  // namespace graphc::tuning
