#include "ir/import/fx/archive/archive.h"

#include "core/support/error.h"
#include "ir/import/fx/archive/checkpoint.h"
#include "ir/import/fx/archive/program_json.h"

namespace graphc::fx {
namespace {

constexpr std::string_view kFlatProgram = "serialized_exported_program.json";

StateDict read_nested_checkpoint(const ZipArchive& archive, const std::string& entry) {
  return archive.is_empty(entry) ? StateDict() : read_checkpoint(archive.open(entry));
}

// `stem` is such as "archive/data/weights/model".
StateDict read_tensor_folder(const ZipArchive& archive, const std::string& stem,
                             std::string_view kind) {
  const std::string config = fmt::format("{}_{}_config.json", stem, kind);
  if (!archive.contains(config)) return read_nested_checkpoint(archive, stem + ".pt");

  const std::string folder = stem.substr(0, stem.rfind('/') + 1);
  std::map<std::string, SharedBytes> storages;
  StateDict tensors;
  for (PayloadEntry& entry : parse_payload_config(archive.read(config).text())) {
    if (entry.is_pickled) {
      entry.tensor.problem = "it is a tensor subclass or a custom object; export plain tensors";
    } else {
      const auto [storage, is_new] = storages.try_emplace(entry.path);
      if (is_new) storage->second = archive.read(folder + entry.path);
      entry.tensor.storage = storage->second;
    }
    tensors.emplace(std::move(entry.name), std::move(entry.tensor));
  }
  return tensors;
}

// torch.export.save names its program "model"; package_pt2 allows any name.
std::string find_model_name(const ZipArchive& archive, const std::string& root) {
  const std::string folder = root + "models/";
  constexpr std::string_view kExtension = ".json";
  std::vector<std::string> models;
  for (const std::string& name : archive.names()) {
    if (!name.starts_with(folder) || !name.ends_with(kExtension)) continue;
    models.push_back(name.substr(folder.size(), name.size() - folder.size() - kExtension.size()));
    if (models.back() == "model") return models.back();
  }
  if (models.size() == 1) return models.front();
  if (models.empty()) {
    throw InputError(
        "the archive holds no exported program (an AOTInductor package has only compiled code); "
        "write one with torch.export.save");
  }
  throw InputError("the archive holds {} programs; save the one you want with torch.export.save",
                   models.size());
}

[[noreturn]] void refuse_other_zip(const ZipArchive& archive) {
  constexpr std::string_view kAdvice =
      "save the model with torch.export.save(torch.export.export(model, example_inputs), "
      "'model.pt2')";
  if (find_root(archive, "constants.pkl")) {
    throw InputError("this is a TorchScript archive; {}", kAdvice);
  }
  if (is_checkpoint(archive)) {
    throw InputError("this is a PyTorch checkpoint, which holds no graph; {}", kAdvice);
  }
  if (!archive.names().empty() && archive.names().front().ends_with(".npy")) {
    throw InputError("this is a NumPy .npz file, which holds tensors and no graph");
  }
  throw InputError("this zip archive is no .pt2 file; unpack it, or {}", kAdvice);
}

void attach(Program& program, const StateDict& tensors) {
  for (ProgramInput& input : program.inputs) {
    if (input.role != ProgramInput::Role::kWeight || input.stored) continue;
    const auto found = tensors.find(input.target);
    if (found != tensors.end()) input.stored = found->second;
  }
}

}  // namespace

Program read_archive(const std::filesystem::path& path) {
  const ZipArchive archive(map_file(path), "the archive");
  Program program;
  if (const auto flat_root = find_root(archive, kFlatProgram)) {
    program = parse_program_json(archive.read(*flat_root + std::string(kFlatProgram)).text());
    attach(program, read_nested_checkpoint(archive, *flat_root + "serialized_state_dict.pt"));
    attach(program, read_nested_checkpoint(archive, *flat_root + "serialized_constants.pt"));
  } else if (const auto root = find_root(archive, "archive_format")) {
    if (archive.contains(*root + "byteorder") &&
        archive.read(*root + "byteorder").text() != "little") {
      throw InputError("the archive is big-endian; export it on a little-endian machine");
    }
    const std::string model = find_model_name(archive, *root);
    program = parse_program_json(archive.read(*root + "models/" + model + ".json").text());
    attach(program, read_tensor_folder(archive, *root + "data/weights/" + model, "weights"));
    attach(program, read_tensor_folder(archive, *root + "data/constants/" + model, "constants"));
  } else {
    refuse_other_zip(archive);
  }
  for (ProgramInput& input : program.inputs) {
    if (input.role != ProgramInput::Role::kWeight || input.stored) continue;
    input.stored = {.problem = "the archive lacks it; give it with --weights"};
  }
  return program;
}

}  // namespace graphc::fx
