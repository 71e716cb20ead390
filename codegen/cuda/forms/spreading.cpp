#include "codegen/cuda/forms/spreading.h"

#include <algorithm>

namespace graphc {
namespace {

// Bounds the scratch memory, of which each tile that has several parts also takes a counter.
constexpr int64_t kMostBlocksInPhase = 1024;
// For fewer elements, meeting in memory takes longer than one block needs.
constexpr int64_t kLeastSpreadElements = 8192;

}  // namespace

Spreading Spreading::of(const Team& team, Size rows, const kernel::RowForm& form, int phases,
                        const Target& gpu) {
  const int64_t blocks = std::min<int64_t>(4 * gpu.multiprocessors, kMostBlocksInPhase);
  const int turns = form.program.lanes > 1 ? 4 : 8;  // that make a part worth a block
  Spreading spreading{team, ceil_div(rows, team.rows), 1, phases};
  if (spreading.tiles.range().min > blocks / 2) return spreading;
  // One block combines the parts in the end.
  const Size useful = min(floor_div(form.columns, team.members() * turns), 8 * team.members());
  const Size is_large = is_less(kLeastSpreadElements, form.rows * form.width);
  spreading.parts = max(1, is_large * min(useful, floor_div(blocks, max(spreading.tiles, 1))));
  return spreading;
}

std::string Spreading::description() const {
  if (parts == 1) return "";
  return parts.is_constant() ? fmt::format(", in {} parts", parts.value()) : ", in parts";
}

void Spreading::start(CudaKernel& cuda, CudaKernel::Entry& entry,
                      std::optional<int> slot_bytes) const {
  kernel::Signature& signature = cuda.signature();
  kernel::SourceWriter& out = entry.code;
  cuda.include("spread.cuh");
  entry.takes_all_registers = true;
  cuda.launch(entry, tiles * parts * (1 + (phases - 1) * min(parts - 1, 1)), team.threads());
  out.line("using Rows = Team<{}, {}, {}>;", team.rows, team.run, team.depth);
  if (!slot_bytes) return out.line("const {} tile = blockIdx.x;", signature.index_type());
  const int64_t slots =
      (tiles * (parts + phases)).constant().value_or(kMostBlocksInPhase / 2 * (2 + phases));
  const std::string_view scratch =
      parts == 1 ? "nullptr"
                 : signature.scratch(manifest::kScratchCounterBytes + slots * *slot_bytes);
  const std::string tile_count = signature.index(tiles);
  out.line("const Spread<Rows, {}, {}> spread({}, {}, {});", phases, *slot_bytes, tile_count,
           signature.index(parts), scratch);
  out.line("const {} tile = spread.tile();", signature.index_type());
}

std::string ColumnLoop::first_column() const {
  if (begin.empty()) return member.empty() ? "0" : member;
  return begin + " + " + member;
}

void ColumnLoop::open(kernel::Signature& signature, kernel::SourceWriter& out) const {
  if (unrolling > 0)
    out.line("#pragma unroll{}", unrolling < most_turns ? fmt::format(" {}", unrolling) : "");
  out.open("for ({} column = {}; column < {}; {})", signature.index_type(), first_column(), end,
           stride == 1 ? "++column" : fmt::format("column += {}", stride));
}

void ColumnLoop::print_pass(const kernel::RowForm& form, const kernel::RowPass& pass,
                            kernel::Signature& signature, kernel::SourceWriter& out) const {
  constexpr int kColumnsInStretch = 256;  // for each thread
  kernel::Printer printer(form.program, signature, out);
  const int terms_in_column = form.side_by_side ? 1 : form.program.lanes;
  if (!kernel::is_float_sum(form, pass) ||
      most_turns <= kernel::kLongestFloatSum / terms_in_column) {
    open(signature, out);
    printer.print_loop_body(pass.block, [&] { return printer.accumulate(pass); });
    return out.close();
  }
  const kernel::Variable& total = form.program.variables[pass.total];
  const std::string_view index = signature.index_type();
  const int stretch = kColumnsInStretch * stride;
  const kernel::Accumulator recent{total.name + "_recent", total.dtype,
                                   total.is_vector ? form.program.lanes : 0};
  printer.declare_total(pass, recent);
  out.line("#pragma unroll 1");
  out.open("for ({} first = {}; first < {}; first += {})", index, first_column(), end, stretch);
  out.line("const {0} end = op::min<{0}>(first + {1}, {2});", index, stretch, end);
  ColumnLoop{"", "end", "first", stride, kColumnsInStretch, unrolling}.open(signature, out);
  printer.print_loop_body(pass.block, [&] { return printer.accumulate(pass, recent, "lane"); });
  out.close();
  for (int lane = 0; lane < std::max(recent.lanes, 1); ++lane) {
    out.line("op::bank({0}{2}, {1}{2});", recent.name, total.name,
             total.is_vector ? fmt::format("[{}]", lane) : "");
  }
  out.close();
}

std::string identity_text(const kernel::RowForm& form, const kernel::RowPass& pass) {
  return kernel::literal_text(identity_of(pass.combiner, form.program.variables[pass.total].dtype));
}

}  // namespace graphc
