#include "codegen/cuda/forms/scan.h"

#include "codegen/kernel/printer.h"

namespace graphc {

constexpr int kRowBlockThreads = 128;

void emit_scan(CudaKernel& cuda) {
  kernel::Signature& signature = cuda.signature();
  const kernel::RowForm form = kernel::lower_scan(cuda.body());
  const kernel::RowPass& pass = form.passes[0];
  const kernel::Variable& total = form.program.variables[pass.total];
  CudaKernel::Entry& entry = cuda.add_entry("scan, a warp for each row");
  kernel::SourceWriter& out = entry.code;
  cuda.include("collectives.cuh");
  cuda.distribute(entry, "row", form.rows, kWarp, kRowBlockThreads);
  kernel::Printer printer(form.program, signature, out);
  const std::string width = signature.index(form.width);
  const std::string_view type = kernel::type_name(total.dtype);
  const std::string identity = kernel::literal_text(identity_of(pass.combiner, total.dtype));
  const bool banks = kernel::is_float_sum(form, pass) && form.width.range().max > kWarp * kWarp;
  out.line("{} carry = {};", type, identity);
  if (banks) out.line("float banked = {};", identity);
  out.open("for ({} first = 0; first < {}; first += {})", signature.index_type(), width, kWarp);
  out.line("const {} column = first + threadIdx.x % {};", signature.index_type(), kWarp);
  printer.declare_total(pass);
  out.open("if (column < {})", width);
  printer.print_loop_body(pass.block, [&] { return printer.accumulate(pass); });
  out.close();
  out.line("{0} = scan_warp<{1}>({0}, carry);", total.name, printer.combiner_of(pass));
  if (banks) {
    out.line("{} += banked;", total.name);
    out.line("op::bank(carry, banked);");
  }
  out.line("if (column < {}) {}", width, printer.store(form.each_element->stores[0]));
  out.close();
}

}  // namespace graphc
