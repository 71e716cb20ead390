#include "codegen/cuda/forms/rows.h"

#include <algorithm>
#include <bit>

#include "codegen/kernel/printer.h"

namespace graphc {

namespace {

constexpr int kRowBlockThreads = 128;
constexpr int kMostRowThreads = 512;
constexpr int64_t kMostKeptSteps = 4;

// A warp for each row, or part of one for a short row. A row too long for a warp to hold in
// registers gets a block.
int threads_for_row(Size columns) {
  const auto vectors = static_cast<uint64_t>(std::max<int64_t>(typical_value(columns), 1));
  const uint64_t threads =
      std::max(std::min<uint64_t>(vectors, kWarp), (vectors + kMostKeptSteps - 1) / kMostKeptSteps);
  return static_cast<int>(std::bit_ceil(std::min<uint64_t>(threads, kMostRowThreads)));
}

// How many vectors each thread takes, if they are few and their number is known.
std::optional<int64_t> unrolled_steps(Size columns, int threads) {
  const auto count = columns.constant();
  if (!count || *count < 1 || *count > kMostKeptSteps * threads) return std::nullopt;
  return (*count + threads - 1) / threads;
}

void print_long_sum(const kernel::RowForm& form, const kernel::RowPass& pass, int threads,
                    kernel::Printer& printer, kernel::Signature& signature,
                    kernel::SourceWriter& out) {
  constexpr int kColumnsInStretch = 256;  // for each thread
  const kernel::Variable& total = form.program.variables[pass.total];
  const std::string_view index = signature.index_type();
  const std::string columns = signature.index(form.columns);
  const int stretch = kColumnsInStretch * threads;
  const kernel::Accumulator recent{total.name + "_recent", total.dtype,
                                   total.is_vector ? form.program.lanes : 0};
  printer.declare_total(pass, recent);
  out.line("#pragma unroll 1");
  out.open("for ({} first = {}; first < {}; first += {})", index, threads > 1 ? "member" : "0",
           columns, stretch);
  out.line("const {0} end = op::min<{0}>(first + {1}, {2});", index, stretch, columns);
  out.open("for ({} column = first; column < end; column += {})", index, threads);
  printer.print_loop_body(pass.block, [&] { return printer.accumulate(pass, recent, "lane"); });
  out.close();
  for (int lane = 0; lane < std::max(recent.lanes, 1); ++lane) {
    out.line("op::bank({0}{2}, {1}{2});", recent.name, total.name,
             total.is_vector ? fmt::format("[{}]", lane) : "");
  }
  out.close();
}

void open_row_loop(Size columns, int threads, std::optional<int64_t> steps,
                   kernel::Signature& signature, kernel::SourceWriter& out) {
  const std::string_view index = signature.index_type();
  if (steps) {
    out.line("#pragma unroll");
    out.open("for (int step = 0; step < {}; ++step)", *steps);
    out.line("const {} column = step * {} + {};", index, threads, threads > 1 ? "member" : "0");
    if (columns != *steps * threads) out.line("if (column >= {}) break;", columns.value());
  } else if (threads > 1) {
    out.open("for ({} column = member; column < {}; column += {})", index, signature.index(columns),
             threads);
  } else {
    // A small window unrolls into constant offsets.
    constexpr int64_t kLargestWindow = 32;
    if (columns.range().max <= kLargestWindow && columns.is_constant()) out.line("#pragma unroll");
    out.open("for ({} column = 0; column < {}; ++column)", index, signature.index(columns));
  }
}

}  // namespace

void emit_rows(CudaKernel& cuda) {
  kernel::Signature& signature = cuda.signature();
  const auto keeps = [](Size columns) {
    return unrolled_steps(columns, threads_for_row(columns)).has_value();
  };
  kernel::RowForm form = kernel::lower_rows(cuda.body(), {cuda.most_lanes()}, keeps);
  // Where neighbouring rows are neighbours in memory, as in pooling, a thread takes a whole row,
  // unless that would leave most of the GPU idle through long rows.
  const int64_t width = typical_value(form.width);
  const bool alone = !form.contiguous && (width <= 64 || typical_value(form.rows) >= 16 * width);
  if (alone)
    form = kernel::lower_side_by_side_rows(cuda.body(), {cuda.most_lanes()}, kernel::kAllAxes);
  const int threads = alone ? 1 : threads_for_row(form.columns);
  const auto steps = alone ? std::nullopt : unrolled_steps(form.columns, threads);
  CudaKernel::Entry& entry =
      cuda.add_entry(fmt::format("rows, {} thread{} each", threads, threads > 1 ? "s" : ""));
  kernel::SourceWriter& out = entry.code;

  const Size rows = form.side_by_side ? form.side_by_side->vectors() : form.rows;
  cuda.distribute(entry, "row", rows, threads, threads > kWarp ? threads : kRowBlockThreads);
  signature.must_hold(form.width);
  kernel::Printer printer(form.program, signature, out);
  if (threads > 1) {
    cuda.include("collectives.cuh");
    out.line("const int member = threadIdx.x % {};", threads);
  }
  if (steps) printer.declare_kept(*steps);
  for (const kernel::RowPass& pass : form.passes) {
    out.blank();
    printer.print(pass.block.outer);
    printer.declare_total(pass);
    const int terms_in_column = form.side_by_side ? 1 : form.program.lanes;
    if (kernel::is_float_sum(form, pass) &&
        form.columns.range().max / threads > kernel::kLongestFloatSum / terms_in_column) {
      print_long_sum(form, pass, threads, printer, signature, out);
    } else {
      open_row_loop(form.columns, threads, steps, signature, out);
      printer.print_loop_body(pass.block, [&] { return printer.accumulate(pass); });
      out.close();
    }
    if (threads == 1) continue;
    out.line("{0} = reduce_across<{1}, {2}>({0});", form.program.variables[pass.total].name,
             threads, printer.combiner_of(pass));
  }
  out.blank();
  if (form.each_element) {
    printer.print(form.each_element->outer);
    open_row_loop(form.columns, threads, steps, signature, out);
    printer.print_with_stores(*form.each_element);
    out.close();
  }
  if (!form.each_row) return;
  printer.print(form.each_row->outer);
  if (form.side_by_side) return printer.print_with_stores(*form.each_row);
  printer.print_row_stores(form, threads > 1 ? "if (member == 0) " : "");
}

}  // namespace graphc
