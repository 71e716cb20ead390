// Writes the struct that a template takes its sizes, its addressing and its epilogue from.
#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "codegen/kernel/cuda_weights.h"
#include "codegen/kernel/host_weights.h"
#include "codegen/kernel/printer.h"
#include "codegen/kernel/problem.h"
#include "codegen/kernel/product_forms.h"

namespace graphc::kernel {

// Collects a struct's constants and functions, which decide what data it needs.
class ProblemPrinter {
 public:
  ProblemPrinter(DType element, Signature& signature)
      : element_(element),
        signature_(signature),
        qualifier_(signature.device() == Device::kCuda ? "__device__ " : "GRAPHC_INLINE ") {
    constants_.line("using Element = {};", type_name(element));
    constants_.line("using Index = {};", signature.index_type());
  }

  void add_flag(std::string_view name, bool value) {
    constants_.line("static constexpr bool k{} = {};", name, value);
  }

  void add_number(std::string_view name, int64_t value) {
    constants_.line("static constexpr int k{} = {};", name, value);
  }

  // On the GPU, the bound on a sum's terms decides whether there is any code for a long one.
  void add_bound(std::string_view name, Size terms) {
    if (signature_.device() != Device::kCuda) return;
    add_number(name, std::min(terms.range().max, int64_t{1} << 30));
  }

  void add_size(std::string_view name, Size size) {
    signature_.must_hold(size);
    out_.line("{}Index {}() const {{ return {}; }}", qualifier_, name, signature_.index(size));
  }

  // `letter` is a capital. A left operand is indexed by m and k, and a right one by k and n.
  // Its elements are the Problem's unless `own` says otherwise.
  void add_operand(char letter, const OperandForm& operand, bool is_left,
                   std::optional<DType> own = std::nullopt) {
    const DType dtype = own.value_or(element_);
    const std::string_view type = dtype == element_ ? "Element" : type_name(dtype);
    add_flag(fmt::format("{}InMemory", letter), operand.in_memory);
    add_number(fmt::format("{}Vector", letter), operand.program.lanes);
    if (signature_.device() == Device::kHost) add_number(fmt::format("{}Run", letter), operand.run);
    const auto name = static_cast<char>(letter - 'A' + 'a');
    const std::string head =
        operand.in_memory ? fmt::format("Source<{}> {}_source", type, name)
                          : fmt::format("Vec<{}, {}> load_{}", type, operand.program.lanes, name);
    const char free = is_left ? 'm' : 'n';
    Printer printer = open_function(head, is_left ? "mk" : "kn", "", operand.program,
                                    operand.along_depth ? 'k' : free, operand.program.lanes);
    Block block = operand.block;
    if (operand.in_memory) {
      std::erase_if(block.loop,
                    [&](VariableId id) { return !operand.program.loads_behind(id).empty(); });
      printer.print(block.loop);
      out_.line("return {};", printer.source(block.result, type));
    } else {
      printer.print_into_vector(block, dtype);
      out_.line("return result;");
    }
    out_.close();
  }

  // A whole weight, as the pass that prepared the convolution has stored it.
  void add_panels(std::string_view name, int buffer) {
    out_.line("const float* {}() const {{ return {}; }}", name, signature_.input(buffer));
  }

  void add_factors(const MatmulForm& form) { print_factors(form, constants_); }
  void add_cuda_weights(const MatmulForm& form) {
    print_cuda_weights(form, signature_, constants_, out_);
  }
  void add_host_weights(const MatmulForm& form) {
    print_host_weights(form, signature_, constants_, out_);
  }

  // From here on, the functions are for one run of rows (see cuda/templates/chosen_matrices.cuh).
  void add_choice(const ChoiceForm& choice, const ProductSizes& sizes) {
    add_size("all_rows", sizes.rows);
    out_.line("{}Index rows() const {{ return run_rows; }}", qualifier_);
    out_.blank();
    out_.open("{}Index matrix_of(Index m) const", qualifier_);
    Printer printer(choice.program, signature_, out_);
    printer.print(choice.block.loop);
    out_.line(
        "return op::max<Index>(op::checked_index<Index>({}, {}, {}), 0);",
        printer.read(choice.block.result, choice.program.variables[choice.block.result].dtype),
        signature_.index(sizes.batch), signature_.fault("an index is out of range"));
    out_.close();
    takes_runs_ = true;
  }

  void add_epilogue(const EpilogueForm& epilogue) {
    add_number("OutVector", epilogue.products);
    const std::string sums = fmt::format(", Vec<{}, kOutVector> product", type_name(epilogue.sums));
    open_function("void finish", "mn", sums, epilogue.program, 'n', epilogue.step)
        .print_with_stores(epilogue.block);
    for (const EpilogueForm& range : epilogue.ranges) {
      out_.open("if (n >= {} && n < {})", range.first_column, range.end_column);
      out_.line("const Index vector = (n - {}) >> {};", range.first_column,
                std::countr_zero(static_cast<unsigned>(range.step)));
      Printer(range.program, signature_, out_).print_with_stores(range.block);
      out_.close();
    }
    out_.close();
  }

  // The vectors that `finish` reads or writes for one row alone, and so are seldom in the cache.
  void add_prefetch(const EpilogueForm& epilogue) {
    const auto is_own = [](Size offset) {
      bool has_row = false;
      for (const Size symbol : offset.symbols()) {
        const std::string& name = symbol.name();
        has_row = has_row || name == "m";
        const bool is_known = name == "m" || name == "n" || name == "vector" || name == "batch";
        if (symbol.index_extent() && !is_known) return false;
      }
      return has_row;
    };
    std::vector<std::pair<std::string, Size>> places;
    for (const Variable& variable : epilogue.program.variables) {
      const auto* load = std::get_if<Load>(&variable.definition);
      if (load == nullptr || !variable.is_vector || !is_own(load->offset)) continue;
      places.emplace_back(signature_.input(load->buffer), load->offset);
    }
    for (const Store& store : epilogue.block.stores) {
      if (is_own(store.offset)) places.emplace_back(Signature::output(store.result), store.offset);
    }
    if (places.empty() || epilogue.program.lanes == 1) return;
    open_function("void prefetch", "mn", "", epilogue.program, 'n', epilogue.step);
    for (const auto& [buffer, offset] : places) {
      out_.line("__builtin_prefetch({} + {});", buffer, signature_.index_operand(offset));
    }
    out_.close();
  }

  std::string finish(std::string_view name, SourceWriter& file) const {
    // On the host, a store of bytes could change anything that is not restricted.
    return print_struct(name, signature_, constants_, out_, file,
                        {signature_.device() == Device::kHost,
                         takes_runs_ ? "Index matrix, first_row, run_rows;" : ""});
  }

  SourceWriter& constants() { return constants_; }
  SourceWriter& functions() { return out_; }

  // `indices` are one-letter names after `batch`, and `vector` counts steps `along` one of them.
  Printer open_function(std::string_view head, std::string_view indices, std::string_view more,
                        const Program& program, char along = 'n', int step = 1) {
    out_.blank();
    out_.open("{}{}(Index batch, Index {}{}) const", qualifier_, head,
              fmt::join(indices, ", Index "), more);
    if (takes_runs_) {
      out_.line("batch = matrix;");
      if (indices.starts_with('m')) out_.line("m += first_row;");
    }
    if (signature_.device() == Device::kCuda) {
      out_.line("assume_nonnegative(batch, {});", fmt::join(indices, ", "));
    }
    if (step > 1) {
      out_.line("const Index vector = {} >> {};", along,
                std::countr_zero(static_cast<unsigned>(step)));
    }
    return {program, signature_, out_};
  }

 private:
  DType element_;
  Signature& signature_;
  std::string_view qualifier_;
  bool takes_runs_ = false;
  SourceWriter constants_{1};
  SourceWriter out_{1};
};

}  // namespace graphc::kernel
