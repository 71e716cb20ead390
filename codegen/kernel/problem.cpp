#include "codegen/kernel/problem.h"

#include "codegen/kernel/problem_printer.h"

namespace graphc::kernel {

std::string print_struct(std::string_view name, const Signature& signature,
                         const SourceWriter& constants, const SourceWriter& functions,
                         SourceWriter& file, const StructExtras& extras) {
  file.open("struct {}", name);
  file.append(constants);
  file.blank();
  std::vector<std::string> members;
  std::vector<Parameter> data = signature.parameters();
  for (Parameter& offset : signature.offsets()) data.push_back(std::move(offset));
  for (const Parameter& parameter : data) {
    const bool restricts = extras.restricts && parameter.type.ends_with('*');
    file.line("{}{} {};", parameter.type, restricts ? " __restrict" : "", parameter.name);
    members.push_back(parameter.name);
  }
  if (!extras.members.empty()) file.line("{}", extras.members);
  file.blank();
  file.append(functions);
  file.close(";");
  file.blank();
  return fmt::format("{}{{{}}}", name, fmt::join(members, ", "));
}

std::string print_problem(const MatmulForm& form, std::string_view name, Signature& signature,
                          SourceWriter& out) {
  ProblemPrinter printer(form.dtype, signature);
  if (form.choice) {
    printer.add_choice(*form.choice, form.sizes);
  } else {
    printer.add_size("rows", form.sizes.rows);
  }
  printer.add_size("columns", form.sizes.columns);
  printer.add_size("depth", form.sizes.depth);
  printer.add_bound("MostDepth", form.sizes.depth);
  printer.add_flag("AAlongK", form.a.along_depth);
  printer.add_operand('A', form.a, true);
  if (signature.device() == Device::kHost && has_host_weights(form)) {
    printer.add_host_weights(form);
  } else if (signature.device() == Device::kCuda && cuda_encoding(form)) {
    printer.add_cuda_weights(form);
  } else {
    printer.add_flag("BAlongK", form.b.along_depth);
    printer.add_operand('B', form.b, false,
                        form.factors ? info(form.factors->b).codes : form.dtype);
  }
  if (form.factors && signature.device() == Device::kCuda) printer.add_factors(form);
  printer.add_epilogue(form.epilogue);
  if (signature.device() == Device::kHost && is_float(form.dtype)) {
    printer.add_prefetch(form.epilogue);
  }
  return printer.finish(name, out);
}

std::string print_problem(const ConvolutionForm& form, std::string_view name, Signature& signature,
                          SourceWriter& out) {
  ProblemPrinter printer(form.dtype, signature);
  printer.add_size("columns", form.columns);
  if (form.taps) printer.add_panels("taps", *form.taps);
  printer.add_panels("transformed_taps", form.transformed_taps);
  printer.add_operand('A', form.pixels, true);
  printer.add_epilogue(form.epilogue);
  return printer.finish(name, out);
}

}  // namespace graphc::kernel
