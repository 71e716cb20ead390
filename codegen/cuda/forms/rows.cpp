#include "codegen/cuda/forms/rows.h"

#include <algorithm>
#include <bit>

#include "codegen/cuda/forms/reading.h"
#include "codegen/cuda/forms/spreading.h"
#include "codegen/cuda/forms/windows.h"

namespace graphc {
namespace {

using kernel::RowForm;
using kernel::RowPass;

constexpr int kMostRowThreads = 512;
constexpr int64_t kMostKeptSteps = 4;
constexpr int64_t kShortRow = 64;
// Threads that each take a whole row fill a GPU if there are this many.
constexpr int64_t kManyThreads = 16384;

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

bool stays_in_registers(Size columns) {
  return unrolled_steps(columns, threads_for_row(columns)).has_value();
}

Size rows_or_vectors(const RowForm& form) {
  return form.side_by_side ? form.side_by_side->vectors() : form.rows;
}

// For rows that lie in pieces of `piece` elements, which take `run` threads, beside the pieces of
// the next rows. `pitch` leads from one piece of a row to its next.
Team interleaved_team(const RowForm& form, int64_t piece, int run, Reading::Step pitch) {
  constexpr int kWidestLayer = 64;
  const int64_t piece_bytes = piece * pitch.element_bytes;
  Team team{1, run, 1};
  while (
      team.rows < kWarp && 2 * team.rows * run <= kTeamThreads &&
      (team.rows * piece_bytes < kCacheLineBytes || team.rows * piece_bytes % kSectorBytes != 0)) {
    team.rows *= 2;
  }
  // A layer that takes all the rows there are continues where the one before it ends.
  const int64_t all = pitch.elements / piece;
  if (all >= 1 && all * piece == pitch.elements && all * run <= kWidestLayer &&
      (all < team.rows || all * piece_bytes % kSectorBytes != 0)) {
    team.rows = static_cast<int>(all);
  }
  const int64_t pieces = form.columns.range().max / run;
  while (team.threads() * 2 <= kTeamThreads * 5 / 4 && team.depth * 4 <= pieces) team.depth *= 2;
  return team;
}

class RowsEmitter {
 public:
  explicit RowsEmitter(CudaKernel& cuda)
      : cuda_(cuda),
        body_(cuda.body()),
        signature_(cuda.signature()),
        domain_(kernel::row_domain(body_)),
        reading_(body_, terms_of(body_)) {}

  void run() {
    if (!lie_side_by_side()) return emit_along_rows();
    if (emit_windows(cuda_)) return;
    const RowForm form =
        kernel::lower_side_by_side_rows(body_, {cuda_.most_lanes()}, kernel::kAllAxes);
    const Size needs_team = side_by_side_needs_team(form);
    if (needs_team != 0) {
      const std::vector<Reading::Step> steps = reading_.steps(1);
      const auto pitch = std::ranges::max_element(steps, {}, &Reading::Step::elements);
      const Reading::Step unknown{0, sizeof(float)};
      emit_team(form,
                interleaved_team(form, form.program.lanes, 1,
                                 with_stores(pitch == steps.end() ? unknown : *pitch)),
                needs_team);
    }
    if (needs_team != 1) emit_adjacent_threads(form, 1);
  }

 private:
  static std::vector<Value> terms_of(const Function& body) {
    std::vector<Value> terms;
    for (const auto& node : body.nodes()) {
      if (node->op == Op::kReduce) terms.push_back(node->operands[0]);
    }
    return terms;
  }

  // Rows that are placed as they lie may have narrower elements, whose sectors must be filled too.
  Reading::Step with_stores(Reading::Step pitch) const {
    for (const Value result : body_.results()) {
      if (!result.is(Op::kPlace)) continue;
      pitch.element_bytes = std::min<int>(pitch.element_bytes, byte_width(result.dtype()));
    }
    return pitch;
  }

  // Whether neighbouring threads had better take neighbouring rows, as in pooling.
  bool lie_side_by_side() const {
    if (domain_.rows == 1) return false;
    const int64_t along = reading_.scattered_loads(1);
    const int64_t across = scattered_across_rows();
    const int64_t width = typical_value(domain_.width);
    const bool is_short = domain_.width.is_constant() && width <= kShortRow;
    if (kernel::writes_along_rows(body_)) {
      return across < along && (is_short || (domain_.width.is_constant() &&
                                             typical_value(domain_.rows) >= kManyThreads));
    }
    return across < along || (across == along && is_short);
  }

  // A warp also fills its sectors if it takes turns among a few planes, as with an image's colours.
  int64_t scattered_across_rows() const {
    constexpr int kMostPlanes = 4;
    int64_t fewest = reading_.scattered_loads(domain_.width);
    for (int planes = 2; planes <= kMostPlanes && fewest > 0; ++planes) {
      const auto scatters = [&](Reading::Step step) { return std::abs(step.elements) > planes; };
      fewest =
          std::min(fewest, std::ranges::count_if(reading_.steps(planes * domain_.width), scatters));
    }
    return fewest;
  }

  Size side_by_side_needs_team(const RowForm& form) const {
    constexpr int64_t kLeastSharedRow = 16;
    if (!form.side_by_side) return 0;
    const int64_t enough = form.width.range().max <= kShortRow ? kManyThreads : 4 * kManyThreads;
    if (form.side_by_side->vectors().range().min >= enough) return 0;
    return is_less(kLeastSharedRow, form.width);
  }

  void emit_along_rows() {
    const RowForm form = kernel::lower_rows(body_, {cuda_.most_lanes()}, stays_in_registers);
    const std::optional<Team> team = team_for_pieces(form);
    if (team) {
      return emit_team(kernel::lower_rows(body_, {form.program.lanes}, [](Size) { return false; }),
                       *team, 1);
    }
    if (stays_in_registers(form.columns)) {
      return emit_adjacent_threads(form, threads_for_row(form.columns));
    }
    // A warp is quickest on a short row, and on a longer one if there are many.
    const Size is_long = is_less(min(form.rows + 4 * kWarp, kWarp * kWarp), form.columns);
    if (is_long != 0) emit_team(form, {}, is_long);
    if (is_long != 1) emit_adjacent_threads(form, std::min(threads_for_row(form.columns), kWarp));
  }

  // For long rows that lie in short pieces, as the groups of a channels-last image do.
  std::optional<Team> team_for_pieces(const RowForm& form) const {
    if (form.rows == 1 || form.columns.range().max <= kShortRow) return std::nullopt;
    const std::vector<Reading::Step> along = reading_.steps(1);
    const std::vector<Reading::Step> across = reading_.steps(form.width);
    for (size_t load = 0; load < along.size(); ++load) {
      const int64_t piece = across[load].elements;
      if (along[load].elements != 1 || piece < 2 || piece > kShortRow ||
          piece % form.program.lanes != 0 || !exact_quotient(form.width, piece)) {
        continue;
      }
      const Reading::Step pitch = with_stores(reading_.steps(piece)[load]);
      const int64_t bytes = piece * pitch.element_bytes;
      if (pitch.elements == piece || bytes % kCacheLineBytes == 0) continue;
      return interleaved_team(form, piece, static_cast<int>(piece / form.program.lanes), pitch);
    }
    return std::nullopt;
  }

  void emit_adjacent_threads(const RowForm& form, int threads) {
    CudaKernel::Entry& entry =
        cuda_.add_entry(fmt::format("rows, {} thread{} each", threads, threads > 1 ? "s" : ""));
    kernel::SourceWriter& out = entry.code;
    cuda_.distribute(entry, "row", rows_or_vectors(form), threads,
                     threads > kWarp ? threads : kRowBlockThreads);
    signature_.must_hold(form.width);
    kernel::Printer printer(form.program, signature_, out);
    if (threads > 1) {
      cuda_.include("collectives.cuh");
      out.line("const int member = threadIdx.x % {};", threads);
    }
    const auto steps = form.side_by_side ? std::nullopt : unrolled_steps(form.columns, threads);
    if (steps) printer.declare_kept(*steps);
    ColumnLoop loop{"", signature_.index(form.columns), threads > 1 ? "member" : "", threads,
                    form.columns.range().max / threads};
    // A small window unrolls into constant offsets.
    if (threads == 1 && form.columns.is_constant() && loop.most_turns <= kWarp)
      loop.unrolling = kWarp;
    const auto open_loop = [&] {
      if (!steps) return loop.open(signature_, out);
      out.line("#pragma unroll");
      out.open("for (int step = 0; step < {}; ++step)", *steps);
      out.line("const {} column = step * {} + {};", signature_.index_type(), threads,
               threads > 1 ? "member" : "0");
      if (form.columns != *steps * threads) out.line("if (column >= {}) break;", loop.end);
    };
    for (const RowPass& pass : form.passes) {
      out.blank();
      printer.print(pass.block.outer);
      printer.declare_total(pass);
      if (steps) {
        open_loop();
        printer.print_loop_body(pass.block, [&] { return printer.accumulate(pass); });
        out.close();
      } else {
        loop.print_pass(form, pass, signature_, out);
      }
      if (threads == 1) continue;
      out.line("{0} = reduce_across<{1}, {2}>({0});", form.program.variables[pass.total].name,
               threads, printer.combiner_of(pass));
    }
    out.blank();
    if (form.each_element) {
      printer.print(form.each_element->outer);
      open_loop();
      printer.print_with_stores(*form.each_element);
      out.close();
    }
    print_row_results(form, threads > 1 ? "member == 0" : "", out);
  }

  void emit_team(const RowForm& form, const Team& team, Size condition) {
    const Size rows = rows_or_vectors(form);
    const int phases = static_cast<int>(form.passes.size()) + (form.each_element ? 1 : 0);
    const Spreading spreading = Spreading::of(team, rows, form, phases, cuda_.options().gpu);
    const bool spreads = spreading.parts != 1;
    CudaKernel::Entry& entry = cuda_.add_entry(
        fmt::format("rows, {}{} threads each{}", team.rows > 1 ? "interleaved, " : "",
                    team.members(), spreading.description()),
        condition);
    kernel::SourceWriter& out = entry.code;
    spreading.start(cuda_, entry, spreads ? std::optional(slot_bytes(form, team)) : std::nullopt);
    signature_.must_hold(rows);
    signature_.must_hold(form.width);
    const std::string_view index = signature_.index_type();
    out.line("const {} row = tile{};", index, team.rows > 1 ? " * Rows::kRows + Rows::row()" : "");
    if (!exact_quotient(rows, team.rows))
      out.line("if (row >= {}) return;", signature_.index(rows));
    out.line("assume_nonnegative(row);");
    out.line("const int member = Rows::member();");

    const int64_t most_turns =
        form.columns.range().max / team.members() / spreading.parts.range().min + 1;
    ColumnLoop loop{"", signature_.index(form.columns), "member", team.members(), most_turns, 4};
    if (spreads) {
      out.line("const auto share = spread.share_of<{}>({}({}));", team.members(), index, loop.end);
      loop.begin = "share.begin";
      loop.end = "share.end";
    }
    kernel::Printer printer(form.program, signature_, out);
    for (const RowPass& pass : form.passes) {
      const auto phase = &pass - form.passes.data();
      const std::string& total = form.program.variables[pass.total].name;
      out.blank();
      printer.print(pass.block.outer);
      printer.declare_total(pass);
      if (!spreads) {
        loop.print_pass(form, pass, signature_, out);
        out.line("{0} = Rows::reduce<{1}>({0});", total, printer.combiner_of(pass));
        continue;
      }
      if (phases > 1) out.open("if (spread.works_on({}))", phase);
      loop.print_pass(form, pass, signature_, out);
      if (phases > 1) out.close();
      out.line("if (!spread.complete<{}>({}, {}, {})) return;", printer.combiner_of(pass), phase,
               total, identity_text(form, pass));
    }
    out.blank();
    if (!form.each_element) return print_row_results(form, "member == 0", out);
    if (spreads) out.line("spread.sign_off();");
    printer.print(form.each_element->outer);
    loop.open(signature_, out);
    printer.print_with_stores(*form.each_element);
    out.close();
    print_row_results(form, spreads ? "member == 0 && spread.part() == 0" : "member == 0", out);
  }

  static int slot_bytes(const RowForm& form, const Team& team) {
    int widest = 1;
    for (const RowPass& pass : form.passes) {
      const kernel::Variable& total = form.program.variables[pass.total];
      widest =
          std::max(widest, byte_width(total.dtype) * (total.is_vector ? form.program.lanes : 1));
    }
    return widest * team.rows;
  }

  void print_row_results(const RowForm& form, std::string_view by_whom, kernel::SourceWriter& out) {
    if (!form.each_row) return;
    kernel::Printer printer(form.program, signature_, out);
    if (form.side_by_side && !by_whom.empty()) out.line("if (!({})) return;", by_whom);
    printer.print(form.each_row->outer);
    if (form.side_by_side) return printer.print_with_stores(*form.each_row);
    printer.print_row_stores(form, by_whom.empty() ? "" : fmt::format("if ({}) ", by_whom));
  }

  CudaKernel& cuda_;
  const Function& body_;
  kernel::Signature& signature_;
  RowForm domain_;
  Reading reading_;
};

}  // namespace

void emit_rows(CudaKernel& cuda) {
  RowsEmitter(cuda).run();
}

}  // namespace graphc
