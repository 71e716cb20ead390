#include "codegen/kernel/problem.h"

#include <bit>

namespace graphc::kernel {
namespace {

class ProblemPrinter {
 public:
  ProblemPrinter(const MatmulForm& form, Signature& signature)
      : form_(form),
        signature_(signature),
        qualifier_(signature.device() == Device::kCuda ? "__device__ " : "") {}

  SourceWriter print_functions() {
    for (const auto& [name, size] :
         {std::pair{"rows", form_.rows}, {"columns", form_.columns}, {"depth", form_.depth}}) {
      signature_.must_hold(size);
      out_.line("{}Index {}() const {{ return {}; }}", qualifier_, name, signature_.index(size));
    }
    print_operand(form_.a, "a", "m", "k", form_.a.along_depth ? "k" : "m");
    print_operand(form_.b, "b", "k", "n", form_.b.along_depth ? "k" : "n");
    out_.blank();
    out_.open("{}void finish(Index batch, Index m, Index n, Vec<float, kOutVector> product) const",
              qualifier_);
    Printer printer = open_body(form_.epilogue_program, "m", "n", "n");
    printer.print_into_output(form_.epilogue, form_.output_offset);
    out_.close();
    return out_;
  }

 private:
  Printer open_body(const Program& program, std::string_view first, std::string_view second,
                    std::string_view along) {
    if (signature_.device() == Device::kCuda) {
      out_.line("assume_nonnegative(batch, {}, {});", first, second);
    }
    if (program.lanes > 1) {
      out_.line("const Index vector = {} >> {};", along,
                std::countr_zero(static_cast<unsigned>(program.lanes)));
    }
    return {program, signature_, out_};
  }

  void print_operand(const OperandForm& operand, std::string_view name, std::string_view first,
                     std::string_view second, std::string_view along) {
    const std::string indices = fmt::format("Index batch, Index {}, Index {}", first, second);
    out_.blank();
    if (operand.in_memory) {
      out_.open("{}Source<Element> {}_source({}) const", qualifier_, name, indices);
    } else {
      out_.open("{}Vec<Element, {}> load_{}({}) const", qualifier_, operand.program.lanes, name,
                indices);
    }
    Printer printer = open_body(operand.program, first, second, along);
    Block block = operand.block;
    if (operand.in_memory) {
      std::erase(block.loop, block.result);
      printer.print(block.loop);
      const auto& load = std::get<Load>(operand.program.variables[block.result].definition);
      out_.line("return {{{} + {}, {}}};", signature_.input(load.buffer),
                signature_.index_operand(load.offset),
                load.guard == kNone ? "true" : printer.read(load.guard, DType::kBool));
    } else {
      printer.print_into_vector(block, form_.dtype);
      out_.line("return result;");
    }
    out_.close();
  }

  const MatmulForm& form_;
  Signature& signature_;
  std::string_view qualifier_;
  SourceWriter out_{1};
};

}  // namespace

std::string print_problem(const MatmulForm& form, std::string_view name, Signature& signature,
                          SourceWriter& out) {
  const SourceWriter functions = ProblemPrinter(form, signature).print_functions();
  out.open("struct {}", name);
  out.line("using Element = {};", type_name(form.dtype));
  out.line("using Index = {};", signature.index_type());
  for (const auto& [letter, operand] : {std::pair{'A', &form.a}, {'B', &form.b}}) {
    out.line("static constexpr bool k{}AlongK = {};", letter, operand->along_depth);
    out.line("static constexpr bool k{}InMemory = {};", letter, operand->in_memory);
    out.line("static constexpr int k{}Vector = {};", letter, operand->program.lanes);
  }
  out.line("static constexpr int kOutVector = {};", form.epilogue_program.lanes);
  out.blank();
  std::vector<std::string> members;
  for (const Parameter& parameter : signature.parameters()) {
    out.line("{} {};", parameter.type, parameter.name);
    members.push_back(parameter.name);
  }
  out.blank();
  out.append(functions);
  out.close(";");
  out.blank();
  return fmt::format("{}{{{}}}", name, join(members, ", "));
}

}  // namespace graphc::kernel
