#include "codegen/kernel/problem.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "codegen/kernel/host_weights.h"

namespace graphc::kernel {
namespace {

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
  void add_operand(char letter, const OperandForm& operand, bool is_left) {
    // The right operand of an integer product is signed, whatever the left one is.
    const DType dtype = is_left || is_float(element_) ? element_ : DType::kI8;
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

  // A whole weight, in the layout that passes/weights/pack_weights.h describes.
  void add_panels(std::string_view name, int buffer) {
    out_.line("const float* {}() const {{ return {}; }}", name, signature_.input(buffer));
  }

  void add_host_weights(const MatmulForm& form) {
    print_host_weights(form, signature_, constants_, out_);
  }

  void add_visible_keys(Size count) {
    signature_.must_hold(count);
    out_.blank();
    out_.line("{}Index visible_keys(Index batch, Index m) const {{ return {}; }}", qualifier_,
              signature_.index(count));
  }

  void add_score(const EpilogueForm& score) {
    Printer printer = open_function("float score", "mn", ", float product", score.program, 'n', 1);
    printer.print(score.block.loop);
    out_.line("return {};", printer.read(score.block.result, DType::kF32));
    out_.close();
  }

  void add_epilogue(const EpilogueForm& epilogue) {
    add_number("OutVector", epilogue.products);
    const std::string sums = fmt::format(", Vec<{}, kOutVector> product", type_name(epilogue.sums));
    open_function("void finish", "mn", sums, epilogue.program, 'n', epilogue.step)
        .print_with_stores(epilogue.block);
    out_.close();
  }

  std::string finish(std::string_view name, SourceWriter& file) const {
    file.open("struct {}", name);
    file.append(constants_);
    file.blank();
    std::vector<std::string> members;
    std::vector<Parameter> data = signature_.parameters();
    for (Parameter& offset : signature_.offsets()) data.push_back(std::move(offset));
    for (const Parameter& parameter : data) {
      file.line("{} {};", parameter.type, parameter.name);
      members.push_back(parameter.name);
    }
    file.blank();
    file.append(out_);
    file.close(";");
    file.blank();
    return fmt::format("{}{{{}}}", name, fmt::join(members, ", "));
  }

 private:
  // `indices` are two one-letter names, and `vector` counts steps `along` one of them.
  Printer open_function(std::string_view head, std::string_view indices, std::string_view more,
                        const Program& program, char along, int step) {
    out_.blank();
    out_.open("{}{}(Index batch, Index {}, Index {}{}) const", qualifier_, head, indices[0],
              indices[1], more);
    if (signature_.device() == Device::kCuda) {
      out_.line("assume_nonnegative(batch, {}, {});", indices[0], indices[1]);
    }
    if (step > 1) {
      out_.line("const Index vector = {} >> {};", along,
                std::countr_zero(static_cast<unsigned>(step)));
    }
    return {program, signature_, out_};
  }

  DType element_;
  Signature& signature_;
  std::string_view qualifier_;
  SourceWriter constants_{1};
  SourceWriter out_{1};
};

}  // namespace

std::string print_problem(const MatmulForm& form, std::string_view name, Signature& signature,
                          SourceWriter& out) {
  ProblemPrinter printer(form.dtype, signature);
  printer.add_size("rows", form.sizes.rows);
  printer.add_size("columns", form.sizes.columns);
  printer.add_size("depth", form.sizes.depth);
  printer.add_bound("MostDepth", form.sizes.depth);
  printer.add_flag("AAlongK", form.a.along_depth);
  printer.add_operand('A', form.a, true);
  if (signature.device() == Device::kHost && has_host_weights(form)) {
    printer.add_host_weights(form);
  } else {
    printer.add_flag("BAlongK", form.b.along_depth);
    printer.add_operand('B', form.b, false);
  }
  printer.add_epilogue(form.epilogue);
  return printer.finish(name, out);
}

std::string print_problem(const AttentionForm& form, std::string_view name, Signature& signature,
                          SourceWriter& out) {
  ProblemPrinter printer(form.dtype, signature);
  printer.add_number("Depth", form.scores.depth.value());
  printer.add_number("ValueDepth", form.output.columns.value());
  printer.add_bound("MostKeys", form.scores.columns);
  printer.add_flag("NanRowsAreZero", form.nan_rows_are_zero);
  printer.add_flag("MaskedRowsAreZero", form.masked_rows_are_zero);
  printer.add_size("queries", form.scores.rows);
  printer.add_size("keys", form.scores.columns);
  if (signature.device() == Device::kHost) printer.add_size("columns", form.output.columns);
  printer.add_operand('Q', form.q, true);
  printer.add_operand('K', form.k, false);
  printer.add_operand('V', form.v, false);
  printer.add_visible_keys(form.visible_keys);
  printer.add_score(form.score);
  printer.add_epilogue(form.epilogue);
  return printer.finish(name, out);
}

std::string print_problem(const ConvolutionForm& form, std::string_view name, Signature& signature,
                          SourceWriter& out) {
  ProblemPrinter printer(DType::kF32, signature);
  printer.add_size("columns", form.columns);
  printer.add_panels("taps", form.taps);
  printer.add_panels("transformed_taps", form.transformed_taps);
  printer.add_operand('A', form.pixels, true);
  printer.add_epilogue(form.epilogue);
  return printer.finish(name, out);
}

}  // namespace graphc::kernel
