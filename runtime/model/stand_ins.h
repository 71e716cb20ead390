// The kernels that tuning put in the place of an artifact's own, ready to launch.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include "core/artifact/checksums.h"
#include "core/artifact/manifest.h"
#include "core/artifact/tuning.h"
#include "runtime/cuda/cublaslt.h"

namespace graphc {

// The symbols that a kernel's launches depend on.
std::vector<Size> symbols_of(const manifest::Kernel& kernel);

class StandIns {
 public:
  StandIns() = default;
  // Appends the kernels that `tuned` chooses to the manifest of `artifact`. A choice of cuBLASLt is
  // passed over if this machine has none.
  StandIns(manifest::Manifest& manifest, const Checksums& artifact,
           const std::filesystem::path& tuned, const Gpu& gpu);

  // Those of `kernel` for these sizes, the best first.
  std::vector<int> all_for(int kernel, const SizeBindings& bindings) const;
  // The best of them, or else `kernel`.
  int choose(int kernel, const SizeBindings& bindings) const;
  bool contains(int kernel) const { return positions_.contains(kernel); }
  // The folder that their paths are inside.
  const Checksums& files() const { return *files_; }
  // Its position among the choices.
  size_t choice_of(int stand_in) const { return positions_.at(stand_in); }

  // Null for a kernel that is code of the artifact's.
  const tuning::PlainMatmul* library_matmul(int kernel) const;
  const CublasLt& cublaslt() const { return *cublaslt_; }

 private:
  struct Entry {
    SizeBindings sizes;
    int kernel;
  };

  std::optional<Checksums> files_;
  std::multimap<int, Entry> entries_;  // by the artifact's own kernel
  std::map<int, size_t> positions_;
  std::map<int, tuning::PlainMatmul> library_matmuls_;
  std::shared_ptr<const CublasLt> cublaslt_;
};

}  // namespace graphc
