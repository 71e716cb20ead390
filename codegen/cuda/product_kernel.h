// A kernel that is built around a matmul or attention: a `Problem` struct, and a call of a template
// on it for each schedule.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <variant>

#include "codegen/cuda/attention_schedule.h"
#include "codegen/cuda/emit_cuda.h"
#include "codegen/cuda/matmul_schedule.h"
#include "codegen/kernel/attention_form.h"
#include "codegen/kernel/problem.h"

namespace graphc {

class ProductKernel {
 public:
  struct Call {
    Schedule schedule;
    std::string statement;
    std::map<std::string, manifest::TensorMap> tensor_maps;  // by their parameters' names
    std::vector<std::string> opening;                        // statements before it
  };
  // One for each variant.
  struct Calls {
    std::vector<Call> portable;
    std::vector<std::pair<const Target*, std::vector<Call>>> own;  // where those do not serve best
  };

  ProductKernel(const Function& body, const CudaOptions& options);

  std::vector<Schedule> candidates(const SizeBindings& sizes, const Target& gpu) const;
  // Of each variant that a matmul could have beyond its first.
  std::vector<double> variant_gains() const;
  // Writes the structs to `file`, with `prefix` before their names.
  Calls print(kernel::Signature& signature, kernel::SourceWriter& file,
              const std::string& prefix = "") const;

 private:
  struct Matmul {
    kernel::MatmulForm form;
    std::optional<kernel::OperandForm> wide_b;  // for few rows: what 16 quantized bytes expand to
    MatmulShape shape;
    std::optional<manifest::TensorMap> a_matrix;
    std::optional<manifest::TensorMap> b_matrix;
    std::optional<int> merged_batches;  // see templates/matmul/merged_batches.cuh
  };
  struct Attention {
    kernel::AttentionForm form;
    AttentionShape shape;
    std::optional<std::array<manifest::TensorMap, 2>> buffers;  // of the keys and the values
  };

  static Matmul lower_matmul(const Function& body, bool tf32);
  static Attention lower_attention(const Function& body);
  std::optional<Schedule> find_schedule(const std::string& name, const Target& gpu) const;
  std::vector<Schedule> schedules(const Target& gpu) const;
  // Those that only some GPUs have, and that a schedule of this kernel could need.
  Features useful_features() const;
  // None if it gains nothing by the GPU's own features.
  std::vector<Schedule> own_schedules(const Target& gpu) const;
  void complete(Call& call, kernel::Signature& signature) const;

  const CudaOptions& options_;
  std::variant<Matmul, Attention> product_;
};

}  // namespace graphc
