#include "codegen/cuda/forms/elementwise.h"

#include "codegen/cuda/forms/transpose.h"
#include "codegen/kernel/printer.h"

namespace graphc {

constexpr int kMapThreads = 256;

void emit_map(CudaKernel& cuda) {
  if (emit_transpose(cuda)) return;
  kernel::Signature& signature = cuda.signature();
  const kernel::MapForm form =
      kernel::lower_map(cuda.body(), {cuda.most_lanes()}, kernel::kAllAxes);
  CudaKernel::Entry& entry =
      cuda.add_entry(fmt::format("elementwise, {} a thread", form.program.lanes));
  kernel::SourceWriter& out = entry.code;
  cuda.distribute(entry, "item", form.sweep.vectors(), 1, kMapThreads);
  kernel::Printer(form.program, signature, out).print_with_stores(form.block);
}

void emit_scatter(CudaKernel& cuda) {
  const Node& scatter = description_of(cuda.body()).anchor();
  kernel::Signature& signature = cuda.signature();
  const kernel::ScatterForm form = kernel::lower_scatter(scatter);
  CudaKernel::Entry& entry = cuda.add_entry(form.combiner ? "scatter, atomic" : "scatter");
  kernel::SourceWriter& out = entry.code;
  cuda.distribute(entry, "item", form.updates.sweep.run, 1, kMapThreads);
  kernel::Printer printer(form.updates.program, signature, out);
  printer.print(form.updates.block.loop);
  if (form.address.guard != kernel::kNone) {
    out.line("if (!{}) return;", printer.read(form.address.guard, DType::kBool));
  }
  const DType dtype = signature.output_dtype(0);
  const std::string target = fmt::format("out[{}]", signature.index(form.address.position));
  const std::string value = printer.read(form.updates.block.result, dtype);
  if (!form.combiner) {
    out.line("store_relaxed(&{}, {});", target, value);
  } else if (form.combiner == Op::kAdd && dtype == DType::kF32) {
    out.line("atomicAdd(&{}, {});", target, value);
  } else {
    cuda.include("collectives.cuh");
    out.line("combine_atomically<op::{}<{}>>(&{}, {});", info(*form.combiner).name,
             kernel::type_name(dtype), target, value);
  }
}

}  // namespace graphc
