// Prints the kernel IR as C++ that is valid for both the GPU and the host.
#pragma once

#include <functional>
#include <string>

#include "codegen/kernel/forms.h"
#include "codegen/kernel/signature.h"
#include "codegen/kernel/source_writer.h"

namespace graphc::kernel {

// Where a pass adds up: its own total, or one that an emitter later folds into that.
struct Accumulator {
  std::string name;
  DType dtype;
  int lanes = 0;  // 0 for a scalar
};

class Printer {
 public:
  Printer(const Program& program, Signature& signature, SourceWriter& out)
      : program_(program), signature_(signature), out_(out) {}

  // The host's lanes hold an 8-bit or 16-bit value in 32 bits: see its narrow.h.
  DType lane_type(DType dtype) const;

  // The variable's value as `dtype`.
  std::string read(VariableId id, DType dtype) const;

  void print(const std::vector<VariableId>& statements);
  // Arrays for the values that are kept between loops, which count `step` up to `steps`.
  void declare_kept(int64_t steps);
  // The block's loop-level code, then its lanes, each ending in the statement that `use` gives.
  void print_loop_body(const Block& block, const std::function<std::string()>& use);
  // The same, leaving the block's result in the vector `result`.
  void print_into_vector(const Block& block, DType dtype);
  // The same, with the block's stores.
  void print_with_stores(const Block& block);
  // The statement for one element.
  std::string store(const Store& store);
  // The stores of a form's `each_row`, which are scalars. `head` opens each statement.
  void print_row_stores(const RowForm& form, std::string_view head = "");
  // Where a load, or a choice among loads, would read.
  std::string source(VariableId id, std::string_view element);
  // Declares a pass's total, and gives the statement that adds one element to it.
  void declare_total(const RowPass& pass) { declare_total(pass, total_of(pass)); }
  void declare_total(const RowPass& pass, const Accumulator& total);
  std::string accumulate(const RowPass& pass) const {
    return accumulate(pass, total_of(pass), "lane");
  }
  std::string accumulate(const RowPass& pass, const Accumulator& total,
                         std::string_view lane) const;
  // Such as "op::add<float>".
  std::string combiner_of(const RowPass& pass) const { return combiner_of(pass, total_of(pass)); }
  static std::string combiner_of(const RowPass& pass, const Accumulator& total);

 private:
  void print_lanes(const Block& block, const std::function<void()>& print_uses);
  bool widens_lanes() const;
  DType held_type(const Variable& variable) const;
  // The variable's value as `dtype`, in that type's lane_type.
  std::string read_into_lane(VariableId id, DType dtype) const;
  // The same for a vector that is then narrowed, which rounds it.
  std::string read_for_store(const Block& block, VariableId id, DType dtype) const;
  std::string guard_of(const Store& store) const;
  Accumulator total_of(const RowPass& pass) const;
  std::string reference(const Variable& variable) const;
  std::string definition(const Variable& variable);
  std::string load(const Variable& variable, const Load& load);
  std::string compute(const Variable& variable, const Compute& compute);
  std::string inside(const Inside& inside);
  std::string declared_type(const Variable& variable) const;

  const Program& program_;
  Signature& signature_;
  SourceWriter& out_;
  bool widens_ = widens_lanes();
};

}  // namespace graphc::kernel
