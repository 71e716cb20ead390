#include "codegen/kernel/problem.h"

#include "codegen/kernel/problem_printer.h"

namespace graphc::kernel {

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
