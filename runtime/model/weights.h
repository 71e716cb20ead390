// One set of a model's weights, each where the kernels that read it need it. It never changes,
// whatever is done to its file.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "core/artifact/checksums.h"
#include "core/artifact/flat_program.h"
#include "core/tensor/tensor.h"
#include "runtime/cuda/gpu.h"
#include "runtime/model/memory.h"

namespace graphc {

class Weights {
 public:
  // Throws InputError if the file does not suit the program.
  Weights(const Checksums& artifact, const manifest::Manifest& manifest,
          const FlatProgram& program);
  // Needs the context to be current. Afterwards tensor() has only those that the host needs.
  void upload(const Gpu& gpu, const FlatProgram& program);

  const Tensor& tensor(const std::string& name) const;
  Address address(int slot) const { return addresses_[slot]; }
  // Throws InputError unless `other` has tensors of the same names and types.
  void require_same_types(const Weights& other) const;

 private:
  void keep_on_host(const std::string& name);

  std::unordered_map<std::string, Tensor> tensors_;
  std::unordered_map<std::string, Tensor> mapped_;  // the others, until they are uploaded
  std::unordered_map<std::string, std::string> types_;
  std::vector<Address> addresses_;  // by slot
  Memory on_device_;
  Gpu::Owned<CUstream> upload_stream_;
};

}  // namespace graphc
