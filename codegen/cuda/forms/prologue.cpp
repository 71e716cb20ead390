#include "codegen/cuda/forms/prologue.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "codegen/kernel/printer.h"
#include "core/support/error.h"
#include "ir/copier.h"
#include "ir/dependencies.h"

namespace graphc {
namespace {

constexpr int kStagedAlignment = 128;

const Node& prologue_of(const Function& body) {
  return *description_of(body).part(Role::kPrologue).node;
}

// The most that the rows take while they are few.
int staged_bytes(const Function& body) {
  const Node& prologue = prologue_of(body);
  const kernel::RowForm domain = kernel::row_domain(*prologue.get<attr::Call>().body);
  const int64_t row_bytes = domain.width.value() * byte_width(prologue.type().dtype);
  return static_cast<int>(std::min(domain.rows.range().max, most_staged_rows(row_bytes)) *
                          row_bytes);
}

// With A as a computed operand, since the templates take one in memory to be in global memory.
FunctionRef reading_shared_memory(const Function& body) {
  const Node& staged = *description_of(body).part(Role::kStaged).node;
  FunctionCopier copier(body);
  for (const auto& node : body.nodes()) {
    copier.copy(*node);
    if (node.get() != &staged) continue;
    const Node identity{Op::kCast, copier.copies_of({staged.value()}), staged.types};
    copier.redirect(staged, copier.target().append(identity).value());
  }
  return copier.finish();
}

void print_rows(const Function& rows, int threads, kernel::Signature& signature,
                kernel::SourceWriter& out) {
  constexpr int64_t kMostKeptSteps = 8;
  const auto steps = [&](Size columns) { return ceil_div(columns, threads).value(); };
  const auto keeps = [&](Size columns) { return steps(columns) <= kMostKeptSteps; };
  const int lanes = kVectorBytes / byte_width(DType::kF32);
  const kernel::RowForm form = kernel::lower_rows(rows, {lanes}, keeps);
  kernel::Printer printer(form.program, signature, out);
  const auto open_row = [&] {
    if (keeps(form.columns)) out.line("#pragma unroll");
    out.open("for (int step = 0; step < {}; ++step)", steps(form.columns));
    out.line("const i64 column = step * {} + threadIdx.x;", threads);
    out.line("if (column >= {}) break;", form.columns.value());
  };
  for (const std::string& line : signature.offset_definitions()) out.line("{}", line);
  out.open("for (i64 row = 0; row < {}; ++row)", signature.index(form.rows));
  printer.declare_kept(steps(form.columns));
  for (const kernel::RowPass& pass : form.passes) {
    printer.print(pass.block.outer);
    printer.declare_total(pass);
    open_row();
    printer.print_loop_body(pass.block, [&] { return printer.accumulate(pass); });
    out.close();
    out.line("{0} = reduce_across<{1}, {2}>({0});", form.program.variables[pass.total].name,
             threads, printer.combiner_of(pass));
  }
  printer.print(form.each_element->outer);
  open_row();
  printer.print_with_stores(*form.each_element);
  out.close();
  out.close();
  out.line("__syncthreads();");
}

// Defines `prologue`, and gives its arguments. It has a signature of its own, whose indices are
// wide and so need no divisors.
std::vector<std::string> print_prologue(CudaKernel& cuda, int threads) {
  const Node& call = prologue_of(cuda.body());
  const Function& rows = *call.get<attr::Call>().body;
  kernel::Signature own(rows, Device::kCuda, true);
  kernel::SourceWriter code(1);
  print_rows(rows, threads, own, code);
  std::vector<std::string> parameters;
  for (const kernel::Parameter& parameter : own.parameters()) {
    parameters.push_back(parameter.type + " " + parameter.name);
  }
  kernel::SourceWriter& file = cuda.preamble();
  file.line("__device__ inline void prologue({}) {{", fmt::join(parameters, ", "));
  file.append(code);
  file.line("}}");
  file.blank();

  manifest::Kernel taken;
  own.describe(taken);
  std::vector<std::string> arguments;
  for (const int operand : own.read_operands()) {
    arguments.push_back(
        cuda.signature().input(call.operands[operand].node->get<attr::Parameter>().position));
  }
  arguments.emplace_back("staged");
  for (const Size size : taken.sizes) arguments.push_back(cuda.signature().index(size));
  if (!taken.fault_message.empty())
    arguments.emplace_back(cuda.signature().fault(taken.fault_message));
  return arguments;
}

// The tuner's choice, or else the best for the least sizes.
std::string chosen_schedule(const Function& body, const CudaOptions& options) {
  SizeBindings least;
  for (const Size symbol : free_symbols(description_of(body).anchor())) {
    least[symbol] = std::clamp<int64_t>(1, symbol.range().min, symbol.range().max);
  }
  const std::vector<Schedule> schedules = schedules_after_prologue(body, options, least);
  GRAPHC_CHECK(!schedules.empty(), "no schedule leaves room for a prologue's rows");
  return schedules[0].name;
}

}  // namespace

Size prologue_condition(const Function& body) {
  if (!description_of(body).part(Role::kPrologue)) return 0;
  return idle_condition(*prologue_of(body).get<attr::Call>().body);
}

std::vector<Schedule> schedules_after_prologue(const Function& body, const CudaOptions& options,
                                               const SizeBindings& sizes) {
  const FunctionRef staged = reading_shared_memory(body);
  std::vector<Schedule> schedules = ProductKernel(*staged, options).candidates(sizes, options.gpu);
  std::erase_if(schedules, [&](const Schedule& schedule) {
    return schedule.shared_bytes + staged_bytes(body) + 2048 > kMostSharedBytes;
  });
  return schedules;
}

ProductKernel::Call call_with_prologue(CudaKernel& cuda) {
  const Function& body = cuda.body();
  CudaOptions options = cuda.options();
  options.targets.clear();
  options.forced = {{options.forced_after_prologue.value_or(chosen_schedule(body, options))}};
  const FunctionRef staged = reading_shared_memory(body);
  ProductKernel::Call call = ProductKernel(*staged, options)
                                 .print(cuda.signature(), cuda.preamble(), "Staged")
                                 .portable[0];
  Schedule& schedule = call.schedule;
  const int offset =
      (schedule.shared_bytes + kStagedAlignment - 1) / kStagedAlignment * kStagedAlignment;
  schedule.shared_bytes = offset + staged_bytes(body);
  schedule.condition = prologue_condition(body);

  const Value rows = description_of(body).part(Role::kStaged);
  cuda.include("collectives.cuh");
  call.opening = {
      "await_earlier_kernels();",
      fmt::format("auto* const staged = shared_pointer<{}>({});", kernel::type_name(rows.dtype()),
                  offset),
      fmt::format("prologue({});", fmt::join(print_prologue(cuda, schedule.threads), ", "))};
  call.statement = fmt::format("{{ const auto* {} = staged; {} }}",
                               cuda.signature().input(rows.node->get<attr::Parameter>().position),
                               call.statement);
  return call;
}

}  // namespace graphc
