// Imports each case and checks it with the reference evaluator, all in one process. A case that
// passes here and fails once compiled points at a pass or an emitter, not at an importer.
//
//   evaluate_cases [--print] FOLDER...
//
// A case is a folder with case.json, inN.npz (by input name) and outN.npz (by position). If
// case.json has "each", an rtol and an atol, those judge every element, as in ONNX's test runner.
#include <algorithm>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/support/error.h"
#include "core/tensor/compare.h"
#include "core/tensor/tensor_files.h"
#include "ir/eval/evaluator.h"
#include "ir/import/import.h"
#include "ir/text/text.h"
#include "ir/verifier.h"

namespace graphc {
namespace {

namespace fs = std::filesystem;
using Strings = std::vector<std::string>;

ImportOptions options_of(const fs::path& folder, const nlohmann::json& description) {
  ImportOptions options;
  const nlohmann::json& model = description.at("model");
  for (const std::string& name : model.is_array() ? model.get<Strings>() : Strings{model}) {
    options.models.push_back(folder / name);
  }
  if (description.contains("weights")) {
    options.weights.push_back(folder / description["weights"].get<std::string>());
  }
  options.links = description.value("links", Strings());
  const Strings flags = description.value("flags", Strings());
  for (size_t i = 0; i + 1 < flags.size(); ++i) {
    if (flags[i] == "--shape") options.shapes.push_back(flags[i + 1]);
    if (flags[i] == "--dim") options.dims.push_back(flags[i + 1]);
  }
  return options;
}

std::vector<Tensor> inputs_of(const Module& module, const fs::path& file) {
  const std::vector<NamedTensor> given = read_tensors(file);
  std::vector<Tensor> tensors;
  for (const Input& input : module.inputs) {
    const auto found = std::find_if(given.begin(), given.end(),
                                    [&](const NamedTensor& t) { return t.name == input.name; });
    if (found == given.end() && !input.default_value) throw InputError("no input '{}'", input.name);
    tensors.push_back(found == given.end() ? *input.default_value : found->tensor);
  }
  return tensors;
}

Comparison compare_each(const Tensor& got, const Tensor& expected, double rtol, double atol) {
  Comparison exact = compare_tensors(got, expected, 0);
  // An infinite error is a difference in type, shape, an integer, a NaN or an infinity.
  if (exact.matches || std::isinf(exact.error)) return exact;
  for (int64_t i = 0; i < got.element_count(); ++i) {
    const double value = got.at(i).as_double();
    const double wanted = expected.at(i).as_double();
    if (std::abs(value - wanted) > atol + rtol * std::abs(wanted)) {
      return {false, exact.error, fmt::format("element {} is {}, expected {}", i, value, wanted)};
    }
  }
  return {};
}

Comparison compare(const Tensor& got, const Tensor& expected, const nlohmann::json& description) {
  if (description.contains("each")) {
    return compare_each(got, expected, description["each"].at(0), description["each"].at(1));
  }
  return compare_tensors(got, expected, description.value("tolerance", 1e-4));
}

void check(const fs::path& folder, bool prints) {
  const auto description = nlohmann::json::parse(std::ifstream(folder / "case.json"));
  const Module module = import_models(options_of(folder, description));
  if (prints) fmt::print("{}", print(module));
  verify(module);
  std::vector<Tensor> states;
  for (const State& state : module.states) states.push_back(state.initial);

  for (int run = 0; run == 0 || fs::exists(folder / fmt::format("in{}.npz", run)); ++run) {
    std::vector<Tensor> arguments = inputs_of(module, folder / fmt::format("in{}.npz", run));
    arguments.insert(arguments.end(), states.begin(), states.end());
    const std::vector<Tensor> results = evaluate(*module.main, arguments);
    const auto expected = read_tensors(folder / fmt::format("out{}.npz", run));
    if (expected.size() != module.outputs.size()) {
      throw InputError("WRONG: {} outputs, expected {}", module.outputs.size(), expected.size());
    }
    for (const NamedTensor& wanted : expected) {
      const Tensor& got = results.at(std::stoul(wanted.name));
      const Comparison comparison = compare(got, wanted.tensor, description);
      if (!comparison.matches) {
        throw InputError("WRONG out{}[{}]: {}", run, wanted.name, comparison.summary);
      }
    }
    if (description.value("stateful", false)) {
      states.assign(results.begin() + std::ssize(expected), results.end());
    }
  }
}

int check_all(const Strings& arguments) {
  std::vector<fs::path> cases;
  bool prints = false;
  for (const std::string& argument : arguments) {
    if (argument == "--print") {
      prints = true;
      continue;
    }
    for (const auto& entry : fs::recursive_directory_iterator(argument)) {
      if (entry.path().filename() == "case.json") cases.push_back(entry.path().parent_path());
    }
  }
  std::sort(cases.begin(), cases.end());
  size_t failed = 0;
  for (const fs::path& folder : cases) {
    try {
      check(folder, prints);
    } catch (const std::exception& error) {
      ++failed;
      std::string message = error.what();
      std::replace(message.begin(), message.end(), '\n', ' ');
      fmt::print("FAIL {}: {}\n", folder.filename().string(), message);
      std::fflush(stdout);
    }
  }
  fmt::print("{} passed, {} failed\n", cases.size() - failed, failed);
  return failed == 0 && !cases.empty() ? 0 : 1;
}

}  // namespace
}  // namespace graphc

int main(int argc, char** argv) {
  try {
    return graphc::check_all({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
