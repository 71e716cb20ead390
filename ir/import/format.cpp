#include "ir/import/format.h"

#include <algorithm>
#include <cctype>
#include <fstream>
#include <string>
#include <string_view>

#include "core/support/error.h"

namespace graphc {
namespace {

using namespace std::string_view_literals;

constexpr size_t kHeadBytes = 4096;

std::string read_head(const std::filesystem::path& path) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (status.type() == std::filesystem::file_type::not_found) {
    if (std::filesystem::is_symlink(path, error)) throw InputError("the link points to no file");
    throw InputError("no such file");
  }
  if (error) throw InputError("cannot read the file: {}", error.message());
  if (std::filesystem::is_directory(status)) {
    throw InputError("this is a folder; give a model file (.onnx, .pt2 or an FX text dump)");
  }
  if (!std::filesystem::is_regular_file(status)) {
    throw InputError("this is a pipe or a device; save the model to a file");
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) throw InputError("cannot read the file; check its permissions");
  std::string head(kHeadBytes, '\0');
  file.read(head.data(), kHeadBytes);
  head.resize(file.gcount());
  if (head.empty()) throw InputError("the file is empty");
  return head;
}

bool has_at(std::string_view head, size_t offset, std::string_view magic) {
  return head.size() > offset && head.substr(offset).starts_with(magic);
}

bool is_text(std::string_view head) {
  if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff")) return true;  // UTF-16
  return std::ranges::none_of(head, [](unsigned char c) {
    return c < 0x20 && "\t\n\f\r\x1b"sv.find(static_cast<char>(c)) == std::string_view::npos;
  });
}

void refuse_known_text(std::string head) {
  if (head.starts_with("\xef\xbb\xbf")) head.erase(0, 3);
  head.erase(0, head.find_first_not_of(" \t\r\n"));
  for (char& c : head) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (head.starts_with("version https://git-lfs")) {
    throw InputError("this is a Git LFS pointer; fetch the model itself with `git lfs pull`");
  }
  if (head.starts_with("<!doctype html") || head.starts_with("<html") ||
      head.starts_with("<head")) {
    throw InputError(
        "this is an HTML page; download the raw file (on Hugging Face, use a /resolve/ address in "
        "place of /blob/)");
  }
  if (head.starts_with("{")) {
    throw InputError("this is a JSON file; give a model (.onnx, .pt2 or an FX text dump)");
  }
}

void refuse_known_binary(std::string_view head) {
  if (has_at(head, 4, "ORTM")) {
    throw InputError(
        "this is an .ort file, ONNX Runtime's own format; give the .onnx file it was made from");
  }
  if (head[0] == '\x80' && head.size() > 1 && head[1] >= 2 && head[1] <= 5) {
    throw InputError(
        "this is a PyTorch checkpoint or another pickle, which holds no graph; save the model "
        "with torch.export.save(torch.export.export(model, example_inputs), 'model.pt2')");
  }
  if (has_at(head, 4, "\0\0\0\0{"sv)) {
    throw InputError("this is a safetensors file, which holds weights and no graph");
  }
  if (head.starts_with("\x93NUMPY")) throw InputError("this is a NumPy array, not a model");
  if (head.starts_with("GGUF")) throw InputError("this is a GGUF file, which holds no graph");
  if (has_at(head, 4, "TFL3")) {
    throw InputError("this is a TensorFlow Lite model; convert it to ONNX");
  }
  if (head.starts_with("\x1f\x8b")) throw InputError("this is a gzip archive; unpack it first");
}

}  // namespace

ModelFormat detect_format(const std::filesystem::path& path) {
  const std::string head = read_head(path);
  if (head.starts_with("PK\x03\x04")) return ModelFormat::kFxArchive;
  if (is_text(head)) {
    refuse_known_text(head);
    return ModelFormat::kFxText;
  }
  refuse_known_binary(head);
  // A protobuf message has no magic number, so the ONNX reader has the last word.
  return ModelFormat::kOnnx;
}

}  // namespace graphc
