#include "runtime/model/stand_ins.h"

#include <algorithm>

#include "core/artifact/manifest_json.h"
#include "core/support/error.h"

namespace graphc {
namespace {

namespace fs = std::filesystem;
using manifest::Kernel;

int position_of(const std::vector<Kernel>& kernels, const std::string& name) {
  const auto found = std::ranges::find(kernels, name, &Kernel::name);
  if (found == kernels.end() || found->device != Device::kCuda) {
    throw InputError("there is no CUDA kernel {}", name);
  }
  return static_cast<int>(found - kernels.begin());
}

SizeBindings bind(const Kernel& kernel, const tuning::Sizes& sizes) {
  SizeBindings bindings;
  for (const Size symbol : symbols_of(kernel)) {
    const auto found = sizes.find(symbol.name());
    if (found == sizes.end()) throw InputError("{} has no size {}", kernel.name, symbol.name());
    bindings[symbol] = found->second;
  }
  return bindings;
}

Kernel library_call(const Kernel& own) {
  return {.parameters = own.parameters,
          .scratch_bytes = manifest::kScratchCounterBytes + CublasLt::kWorkspaceBytes,
          .variants = {{.blocks = 1, .schedule = "cuBLASLt"}}};
}

Kernel built_kernel(Kernel kernel, const Kernel& own) {
  if (!std::ranges::equal(kernel.parameters, own.parameters, [](const auto& a, const auto& b) {
        return a.name == b.name && a.written == b.written;
      })) {
    throw InputError("{} does not take the buffers of {}", kernel.name, own.name);
  }
  return kernel;
}

}  // namespace

std::vector<Size> symbols_of(const Kernel& kernel) {
  std::vector<Size> sizes = kernel.sizes;
  sizes.insert(sizes.end(), kernel.divisors.begin(), kernel.divisors.end());
  sizes.push_back(kernel.operations);
  std::vector ladders = {&kernel.variants};
  for (const auto& [target, code] : kernel.targets) ladders.push_back(&code.variants);
  for (const auto* variants : ladders) {
    for (const manifest::Variant& variant : *variants) {
      sizes.insert(sizes.end(), {variant.condition, variant.blocks});
    }
  }
  std::vector<Size> symbols;
  for (const Size size : sizes) {
    for (const Size symbol : size.symbols()) {
      if (std::ranges::count(symbols, symbol) == 0) symbols.push_back(symbol);
    }
  }
  return symbols;
}

StandIns::StandIns(manifest::Manifest& manifest, const Checksums& artifact, const fs::path& tuned,
                   const Gpu& gpu) try {
  const std::vector<tuning::Choice> choices = tuning::read_choices(tuned);
  if (choices.empty()) return;
  const std::vector<Kernel> built =
      manifest::from_json(files_.emplace(tuned).map(manifest::kManifestFile).text()).kernels;
  if (std::ranges::any_of(choices,
                          [](const auto& choice) { return choice.cublaslt.has_value(); })) {
    std::string unused;
    cublaslt_ = CublasLt::find(gpu, unused);
  }
  for (size_t position = 0; position < choices.size(); ++position) {
    const tuning::Choice& choice = choices[position];
    const int replaced = position_of(manifest.kernels, choice.kernel);
    const Kernel& own = manifest.kernels[replaced];
    if (choice.stamp != artifact.of(own.ptx)) throw InputError("{} has changed since", own.name);
    if (choice.cublaslt && !cublaslt_) continue;

    Kernel kernel = choice.cublaslt ? library_call(own)
                                    : built_kernel(built[position_of(built, choice.stand_in)], own);
    kernel.name = own.name;
    kernel.nodes = own.nodes;
    kernel.launches = own.launches;
    kernel.operations = own.operations;
    const auto index = static_cast<int>(manifest.kernels.size());
    entries_.emplace(replaced, Entry{bind(own, choice.sizes), index});
    positions_[index] = position;
    if (choice.cublaslt) library_matmuls_[index] = *choice.cublaslt;
    manifest.kernels.push_back(std::move(kernel));
  }
} catch (InputError& error) {
  error.add_context(fmt::format(
      "the tuning in {} cannot be used (delete that folder, and tune again)", tuned.string()));
  throw;
}

std::vector<int> StandIns::all_for(int kernel, const SizeBindings& bindings) const {
  std::vector<int> kernels;
  for (auto [at, end] = entries_.equal_range(kernel); at != end; ++at) {
    const bool fits = std::ranges::all_of(at->second.sizes, [&](const auto& size) {
      return size.first.evaluate(bindings) == size.second;
    });
    if (fits) kernels.push_back(at->second.kernel);
  }
  return kernels;
}

int StandIns::choose(int kernel, const SizeBindings& bindings) const {
  const std::vector<int> kernels = all_for(kernel, bindings);
  return kernels.empty() ? kernel : kernels.front();
}

const tuning::PlainMatmul* StandIns::library_matmul(int kernel) const {
  const auto found = library_matmuls_.find(kernel);
  return found != library_matmuls_.end() ? &found->second : nullptr;
}

}  // namespace graphc
