#include "codegen/kernel/problem.h"

#include <bit>

namespace graphc::kernel {
namespace {

// Collects a struct's constants and functions, which decide what data it needs.
class ProblemPrinter {
 public:
  ProblemPrinter(DType element, Signature& signature)
      : element_(element),
        signature_(signature),
        qualifier_(signature.device() == Device::kCuda ? "__device__ " : "") {
    constants_.line("using Element = {};", type_name(element));
    constants_.line("using Index = {};", signature.index_type());
  }

  void add_flag(std::string_view name, bool value) {
    constants_.line("static constexpr bool k{} = {};", name, value);
  }

  void add_number(std::string_view name, int64_t value) {
    constants_.line("static constexpr int k{} = {};", name, value);
  }

  void add_size(std::string_view name, Size size) {
    signature_.must_hold(size);
    out_.line("{}Index {}() const {{ return {}; }}", qualifier_, name, signature_.index(size));
  }

  // `letter` is a capital. A left operand is indexed by m and k, and a right one by k and n.
  void add_operand(char letter, const OperandForm& operand, bool is_left) {
    add_flag(fmt::format("{}InMemory", letter), operand.in_memory);
    add_number(fmt::format("{}Vector", letter), operand.program.lanes);
    const auto name = static_cast<char>(letter - 'A' + 'a');
    const std::string head =
        operand.in_memory ? fmt::format("Source<Element> {}_source", name)
                          : fmt::format("Vec<Element, {}> load_{}", operand.program.lanes, name);
    const char free = is_left ? 'm' : 'n';
    Printer printer = open_function(head, is_left ? "mk" : "kn", "", operand.program,
                                    operand.along_depth ? 'k' : free);
    Block block = operand.block;
    if (operand.in_memory) {
      std::erase(block.loop, block.result);
      printer.print(block.loop);
      const auto& load = std::get<Load>(operand.program.variables[block.result].definition);
      out_.line("return {{{} + {}, {}}};", signature_.input(load.buffer),
                signature_.index_operand(load.offset),
                load.guard == kNone ? "true" : printer.read(load.guard, DType::kBool));
    } else {
      printer.print_into_vector(block, element_);
      out_.line("return result;");
    }
    out_.close();
  }

  void add_score(const EpilogueForm& score) {
    Printer printer = open_function("float score", "mn", ", float product", score.program, 'n');
    printer.print(score.block.loop);
    out_.line("return {};", printer.read(score.block.result, DType::kF32));
    out_.close();
  }

  void add_epilogue(const EpilogueForm& epilogue) {
    add_number("OutVector", epilogue.program.lanes);
    open_function("void finish", "mn", ", Vec<float, kOutVector> product", epilogue.program, 'n')
        .print_into_output(epilogue.block, epilogue.output_offset);
    out_.close();
  }

  std::string finish(std::string_view name, SourceWriter& file) const {
    file.open("struct {}", name);
    file.append(constants_);
    file.blank();
    std::vector<std::string> members;
    for (const Parameter& parameter : signature_.parameters()) {
      file.line("{} {};", parameter.type, parameter.name);
      members.push_back(parameter.name);
    }
    file.blank();
    file.append(out_);
    file.close(";");
    file.blank();
    return fmt::format("{}{{{}}}", name, join(members, ", "));
  }

 private:
  // `indices` are two one-letter names, and vectors run `along` one of them.
  Printer open_function(std::string_view head, std::string_view indices, std::string_view more,
                        const Program& program, char along) {
    out_.blank();
    out_.open("{}{}(Index batch, Index {}, Index {}{}) const", qualifier_, head, indices[0],
              indices[1], more);
    if (signature_.device() == Device::kCuda) {
      out_.line("assume_nonnegative(batch, {}, {});", indices[0], indices[1]);
    }
    if (program.lanes > 1) {
      out_.line("const Index vector = {} >> {};", along,
                std::countr_zero(static_cast<unsigned>(program.lanes)));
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
  printer.add_flag("AAlongK", form.a.along_depth);
  printer.add_operand('A', form.a, true);
  printer.add_flag("BAlongK", form.b.along_depth);
  printer.add_operand('B', form.b, false);
  printer.add_epilogue(form.epilogue);
  return printer.finish(name, out);
}

std::string print_problem(const AttentionForm& form, std::string_view name, Signature& signature,
                          SourceWriter& out) {
  ProblemPrinter printer(form.dtype, signature);
  printer.add_number("Depth", form.scores.depth.value());
  printer.add_number("ValueDepth", form.output.columns.value());
  printer.add_flag("NanRowsAreZero", form.nan_rows_are_zero);
  printer.add_flag("MaskedRowsAreZero", form.masked_rows_are_zero);
  printer.add_size("queries", form.scores.rows);
  printer.add_size("keys", form.scores.columns);
  printer.add_operand('Q', form.q, true);
  printer.add_operand('K', form.k, false);
  printer.add_operand('V', form.v, false);
  printer.add_score(form.score);
  printer.add_epilogue(form.epilogue);
  return printer.finish(name, out);
}

}  // namespace graphc::kernel
