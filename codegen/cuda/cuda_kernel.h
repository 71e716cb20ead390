// A CUDA kernel while it is being written: what it takes, and an entry for each of its variants.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "codegen/cuda/emit_cuda.h"
#include "codegen/kernel/signature.h"
#include "codegen/kernel/source_writer.h"

namespace graphc {

inline constexpr int kWarp = 32;

class CudaKernel {
 public:
  struct Entry {
    manifest::Variant variant;  // finish() names it
    kernel::SourceWriter code{1};
    bool takes_all_registers = false;      // rather than spill to fit more blocks
    std::vector<std::string> tensor_maps;  // the names of the variant's
  };

  CudaKernel(const Function& body, const CudaOptions& options);

  const Function& body() const { return body_; }
  const CudaOptions& options() const { return options_; }
  kernel::Signature& signature() { return signature_; }
  // What comes before the entries.
  kernel::SourceWriter& preamble() { return preamble_; }
  // A template, such as "collectives.cuh".
  void include(std::string_view name);
  kernel::Emitted& emitted() { return emitted_; }

  // The first entry whose condition holds is launched. With a `gpu`, it is among those that this
  // one has in place of the others.
  Entry& add_entry(std::string schedule, Size condition = 1, const Target* gpu = nullptr);
  // Sets the entry's grid, and starts its code.
  void launch(Entry& entry, Size blocks, int threads);
  // The same, giving each of `count` things to `threads_each` adjacent threads, as the variable
  // `name`.
  void distribute(Entry& entry, std::string_view name, Size count, int threads_each,
                  int block_threads);

  // Four lanes of f32, or eight if every tensor of the result's size is narrower.
  int most_lanes() const;

  kernel::Emitted finish(const std::vector<std::string>& source_nodes);

 private:
  using Entries = std::deque<Entry>;

  void print_entry(const Entry& entry, kernel::SourceWriter& file) const;
  void print_entries(const Entries& entries, const std::vector<std::string>& source_nodes,
                     kernel::SourceWriter& file) const;
  std::string assemble(const std::vector<std::string>& source_nodes) const;

  const Function& body_;
  const CudaOptions& options_;
  kernel::Signature signature_;
  kernel::Emitted emitted_;
  kernel::SourceWriter preamble_;
  Entries entries_;
  std::deque<std::pair<const Target*, Entries>> own_entries_;
};

}  // namespace graphc
