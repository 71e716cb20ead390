// What a kernel takes, and the C++ names and types of it. Printing an index expression adds the
// sizes that it needs, so a kernel's body is printed before its parameter list.
#pragma once

#include <string>
#include <vector>

#include "core/artifact/manifest.h"
#include "core/size/terms.h"
#include "ir/graph.h"

namespace graphc::kernel {

std::string_view type_name(DType dtype);
std::string literal_text(Scalar value);

struct Parameter {
  std::string type;
  std::string name;
  std::string comment;
};

class Signature {
 public:
  Signature(const Function& body, Device device, bool wide_index);

  Device device() const { return device_; }
  std::string_view index_type() const { return wide_index_ ? "i64" : "int"; }
  const std::string& input(int position) const { return inputs_[position]; }
  static std::string output(int result);
  DType output_dtype(int result) const { return body_.results()[result].dtype(); }

  std::string index(Size expression);
  std::string index_operand(Size expression);  // safe beside any operator
  std::string_view fault(std::string_view cause);
  std::string_view scratch(int64_t bytes);
  // One more buffer after the outputs, of any size, which lasts through the kernel's phases.
  std::string_view workspace();

  // Records that an index variable must hold this.
  void must_hold(Size expression);
  // The largest values that index variables take. None stands for one that has no known bound.
  const std::vector<std::optional<Size>>& extremes() const { return extremes_; }

  // Buffers, sizes, divisors, the fault flag, and then the scratch memory.
  std::vector<Parameter> parameters() const;
  // The offsets that the body reads from its operands. The kernel starts with their definitions.
  std::vector<Parameter> offsets() const;
  std::vector<std::string> offset_definitions() const;
  // The sizes that cannot be negative, by name.
  std::vector<std::string> unsigned_sizes() const;
  // The positions of the body's parameters that the kernel reads.
  const std::vector<int>& read_operands() const { return read_operands_; }
  void describe(manifest::Kernel& kernel) const;

 private:
  Size with_offsets_as_indices(Size expression) const;
  AtomText print_atom(const SizeAtom& atom);
  std::string size_name(size_t position) const;
  std::string divisor(Size size);
  std::string divisor_name(size_t position) const;

  const Function& body_;
  Device device_;
  bool wide_index_;
  std::vector<std::string> inputs_;
  std::vector<int> read_operands_;
  std::vector<const Node*> offset_reads_;
  SizeSubstitution offsets_as_indices_;  // since the runtime knows neither
  std::vector<Size> sizes_;
  std::vector<Size> divisors_;
  std::vector<std::optional<Size>> extremes_;
  std::string fault_causes_;
  int64_t scratch_bytes_ = 0;
  bool has_workspace_ = false;
};

}  // namespace graphc::kernel
