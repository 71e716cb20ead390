#include "codegen/host/emit_host.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/host/emit_chain.h"
#include "codegen/host/emit_product.h"
#include "codegen/kernel/forms.h"
#include "codegen/kernel/printer.h"
#include "codegen/routines/routine.h"
#include "ir/lines.h"

namespace graphc {
namespace {

using kernel::Printer;

constexpr int64_t kLongestKeptRow = 1024;
constexpr int64_t kFewGroups = 16;  // to share among threads

const kernel::Block& stores_of(const kernel::MapForm& form) {
  return form.block;
}

const kernel::Block& stores_of(const kernel::RowForm& form) {
  return *form.each_row;
}

// Whether the index only steps through memory, with no division and no test for padding.
bool is_linear_in(const kernel::Program& program, const kernel::Block& block,
                  std::string_view index) {
  const auto is_linear = [&](Size expression, bool may_step) {
    return std::ranges::all_of(expression.symbols(), [&](Size symbol) {
      return symbol.name() != index || (may_step && linear_in(expression, symbol));
    });
  };
  for (const kernel::Store& store : block.stores) {
    if (!is_linear(store.offset, true)) return false;
  }
  return std::ranges::all_of(program.variables, [&](const kernel::Variable& variable) {
    const auto* load = std::get_if<kernel::Load>(&variable.definition);
    const auto* coordinate = std::get_if<kernel::Coordinate>(&variable.definition);
    return (load == nullptr || is_linear(load->offset, true)) &&
           (coordinate == nullptr || is_linear(coordinate->expression, false));
  });
}

// Picks the number of last axes that make the inner loop. The widest vectors win, and then the
// longest run in which addresses only step, or else the shortest run. Each of `lines` is whole
// runs.
template <typename Lower>
auto with_best_sweep(const Shape& shape, Size lines, int most_lanes, std::string_view index,
                     const Lower& lower) {
  const auto merit = [&](const auto& form) {
    return std::pair(form.program.lanes, is_linear_in(form.program, stores_of(form), index));
  };
  const int rank = static_cast<int>(shape.size());
  int most = rank;
  while (most > 0 && !exact_quotient(product(std::span(shape).first(rank - most)), lines)) --most;
  auto best = lower(most);
  for (int axes = most - 1; axes >= 1 && merit(best) != std::pair(most_lanes, true); --axes) {
    if (shape[rank - 1 - axes] == 1) continue;  // the same runs as before
    auto form = lower(axes);
    const bool gains =
        merit(form) > merit(best) || (merit(form) == merit(best) && !merit(form).second);
    if (gains) best = std::move(form);
  }
  return best;
}

class HostEmitter {
 public:
  HostEmitter(const Function& body, const Target& cpu, bool is_stage)
      : body_(body),
        cpu_(cpu),
        is_stage_(is_stage),
        vectors_{cpu.lanes, false},
        signature_(body, Device::kHost, true) {
    emitted_.includes = {"graphc/scalar.h", "graphc/narrow.h"};
  }

  kernel::Emitted run(const std::vector<std::string>& source_nodes) {
    Size stored;
    for (const Value result : body_.results())
      stored += stored_value(result).type().element_count();
    variant_.blocks = min(stored, 1);
    const KernelDescription& description = description_of(body_);
    switch (description.kind) {
      case KernelKind::kMap: emit_map(); break;
      case KernelKind::kRows: emit_rows(description.anchor()); break;
      case KernelKind::kMatMul:
      case KernelKind::kAttention:
      case KernelKind::kConvolution: emit_product(); break;
      case KernelKind::kScatter: emit_scatter(description.anchor()); break;
      case KernelKind::kScan: emit_scan(); break;
      case KernelKind::kRoutine: emit_routine(description.anchor()); break;
      case KernelKind::kChain:
        variant_.schedule = print_chain(body_, cpu_, signature_, preamble_, out_, emitted_);
        break;
    }
    signature_.describe(emitted_.kernel);
    emitted_.kernel.variants = {variant_};
    emitted_.read_operands = signature_.read_operands();
    emitted_.code = assemble(source_nodes);
    return std::move(emitted_);
  }

  int64_t granule() const { return granule_; }

 private:
  Size banded_lines() const { return is_stage_ ? lines_of(body_).total() : 1; }
  std::string_view band_argument() const { return is_stage_ ? ", band" : ""; }

  void open_loop(std::string_view name, Size count) {
    out_.open("for (i64 {0} = 0; {0} < {1}; ++{0})", name, signature_.index(count));
  }

  // Defines `first` and `end`, a part of `count`, for what follows.
  void open_shared(Size count, Size work) {
    emitted_.includes.insert("graphc/parallel.h");
    out_.open("share_among_threads({}, {}, [=](i64 first, i64 end) GRAPHC_LOOP",
              signature_.index(count), signature_.index(work));
  }

  void close_shared() { out_.close(fmt::format("{});", band_argument())); }

  void open_parallel_loop(std::string_view name, Size count, Size work_each) {
    open_shared(count, count * work_each);
    out_.open("for (i64 {0} = first; {0} < end; ++{0})", name);
  }

  void close_parallel_loop() {
    out_.close();
    close_shared();
  }

  // `first` and `end` count vectors.
  void open_run(const kernel::Sweep& sweep, std::string_view name, std::string_view first,
                std::string_view end) {
    out_.open("for (i64 {0} = {1}; {0} < {2}; ++{0})", sweep.overlaps() ? "next" : name, first,
              end);
    if (sweep.overlaps()) {
      out_.line("const i64 {} = op::min<i64>({} * next, {});", name, sweep.lanes,
                signature_.index(sweep.run - sweep.lanes));
    }
  }

  // Defines `group` and `name` for what `print` writes.
  void print_sweep(const kernel::Sweep& sweep, std::string_view name, Size work_each,
                   const std::function<void()>& print) {
    const bool nests = sweep.groups != 1;
    const bool has_few =
        nests && !is_stage_ && sweep.groups.range().min < kFewGroups &&
        typical_value(sweep.run) > typical_value(sweep.groups) * kFewGroups * kFewGroups;
    const Size vectors = ceil_div(sweep.run, sweep.lanes);
    const Size work = sweep.groups * sweep.run * work_each;
    std::string first = "first", end = "end";
    if (has_few) {
      open_shared(sweep.groups * vectors, work);
      out_.line("const i64 vectors = {};", signature_.index(vectors));
      out_.open("for (i64 group = first / vectors; group * vectors < end; ++group)");
      first = "op::max<i64>(first - group * vectors, 0)";
      end = "op::min(end - group * vectors, vectors)";
    } else if (nests) {
      open_parallel_loop("group", sweep.groups, sweep.run * work_each);
      first = "0";
      end = signature_.index(vectors);
    } else {
      open_shared(vectors, work);
    }
    open_run(sweep, name, first, end);
    print();
    if (nests) out_.close();
    close_parallel_loop();
  }

  void emit_pieces(const std::vector<kernel::MapForm>& pieces) {
    variant_.schedule = fmt::format("elementwise, in {} pieces", pieces.size());
    Size run;
    for (const kernel::MapForm& piece : pieces) run += piece.sweep.run;
    open_parallel_loop("group", pieces[0].sweep.groups, run);
    for (const kernel::MapForm& piece : pieces) {
      const kernel::Sweep& sweep = piece.sweep;
      open_run(sweep, "item", "0", signature_.index(ceil_div(sweep.run, sweep.lanes)));
      Printer(piece.program, signature_, out_).print_with_stores(piece.block);
      out_.close();
    }
    close_parallel_loop();
  }

  void emit_map() {
    const std::vector<kernel::MapForm> pieces = kernel::lower_map_by_pieces(body_, vectors_);
    if (pieces.size() > 1 && typical_value(pieces[0].sweep.groups) >= kFewGroups &&
        exact_quotient(pieces[0].sweep.groups, banded_lines())) {
      return emit_pieces(pieces);
    }
    const kernel::MapForm form =
        with_best_sweep(stored_value(body_.results()[0]).shape(), banded_lines(), vectors_.lanes,
                        "item", [&](int axes) { return kernel::lower_map(body_, vectors_, axes); });
    variant_.schedule = fmt::format("elementwise, {} at a time", form.program.lanes);
    print_sweep(form.sweep, "item", 1,
                [&] { Printer(form.program, signature_, out_).print_with_stores(form.block); });
  }

  void emit_scatter(const Node& scatter) {
    const kernel::ScatterForm form = kernel::lower_scatter(scatter);
    variant_.schedule = "scatter";
    variant_.blocks = min(form.updates.sweep.run, 1);
    open_loop("item", form.updates.sweep.run);
    Printer printer(form.updates.program, signature_, out_);
    printer.print(form.updates.block.loop);
    if (form.address.guard != kernel::kNone) {
      out_.line("if (!{}) continue;", printer.read(form.address.guard, DType::kBool));
    }
    const std::string target = fmt::format("out[{}]", signature_.index(form.address.position));
    std::string value = printer.read(form.updates.block.result, signature_.output_dtype(0));
    if (form.combiner)
      value = fmt::format("op::{}({}, {})", info(*form.combiner).name, target, value);
    out_.line("{} = {};", target, value);
    out_.close();
  }

  void emit_rows(const Node& anchor) {
    // What is slow to compute, such as softmax's exp, waits on the stack for the next pass.
    const bool is_costly = std::ranges::any_of(body_.nodes(), [&](const auto& node) {
      return info(node->op).expensive && node->id < anchor.id &&
             node->type().element_count() == anchor.operands[0].type().element_count();
    });
    const Size width = kernel::row_domain(body_).width;
    keeps_values_ = is_costly && width.range().min > 0 && width.range().max <= kLongestKeptRow &&
                    kernel::writes_whole_rows(body_);
    const kernel::RowForm form =
        kernel::lower_rows(body_, vectors_, [&](Size) { return keeps_values_; });
    if (!form.contiguous && !form.each_element) return emit_side_by_side_rows(anchor);
    variant_.schedule = "rows";
    Printer printer(form.program, signature_, out_);
    open_parallel_loop("row", form.rows, form.width);
    printer.declare_kept(form.columns.range().max);
    for (const kernel::RowPass& pass : form.passes) print_pass(form, pass, printer);
    if (form.each_element) {
      printer.print(form.each_element->outer);
      open_loop("column", form.columns);
      name_step();
      printer.print_with_stores(*form.each_element);
      out_.close();
    }
    if (form.each_row) {
      printer.print(form.each_row->outer);
      printer.print_row_stores(form);
    }
    close_parallel_loop();
  }

  void emit_side_by_side_rows(const Node& anchor) {
    const kernel::RowForm form = with_best_sweep(
        anchor.type().shape, banded_lines(), vectors_.lanes, "row",
        [&](int axes) { return kernel::lower_side_by_side_rows(body_, vectors_, axes); });
    variant_.schedule = fmt::format("rows, {} side by side", form.program.lanes);
    Printer printer(form.program, signature_, out_);
    print_sweep(*form.side_by_side, "row", form.width, [&] {
      for (const kernel::RowPass& pass : form.passes) print_pass(form, pass, printer);
      printer.print(form.each_row->outer);
      printer.print_with_stores(*form.each_row);
    });
  }

  void name_step() {
    if (keeps_values_) out_.line("const i64 step = column;");
  }

  // Each lane keeps a total of its own.
  void print_pass(const kernel::RowForm& form, const kernel::RowPass& pass, Printer& printer) {
    // A small window unrolls into constant offsets.
    constexpr int64_t kLargestWindow = 49;
    const kernel::Variable& total = form.program.variables[pass.total];
    // A row that is not whole vectors is still taken in strips, with a scalar loop for its end.
    const bool in_strips =
        form.program.lanes == 1 && form.contiguous && form.width.range().max >= vectors_.lanes;
    const int lanes = in_strips ? vectors_.lanes : form.program.lanes;
    const bool long_sum =
        kernel::is_float_sum(form, pass) && form.columns.range().max > kernel::kLongestFloatSum;
    const DType held = printer.lane_type(total.dtype);
    const kernel::Accumulator partial{total.name + "_lanes", long_sum ? DType::kF64 : held, lanes};
    printer.print(pass.block.outer);
    printer.declare_total(pass, partial);
    if (form.side_by_side && form.columns.is_constant() && form.columns.value() <= kLargestWindow) {
      out_.line("#pragma GCC unroll {}", kLargestWindow);
    }
    const auto accumulate = [&](std::string_view lane) {
      name_step();
      printer.print_loop_body(pass.block, [&] { return printer.accumulate(pass, partial, lane); });
      out_.close();
    };
    if (in_strips) {
      const Size strips = floor_div(form.width, lanes);
      open_loop("strip", strips);
      out_.line("#pragma omp simd");
      out_.open("for (int lane = 0; lane < {}; ++lane)", lanes);
      out_.line("const i64 column = {} * strip + lane;", lanes);
      accumulate("lane");
      out_.close();
      out_.open("for (i64 column = {}; column < {}; ++column)", signature_.index(strips * lanes),
                signature_.index(form.width));
      accumulate("0");
    } else {
      open_loop("column", form.columns);
      accumulate(lanes > 1 ? "lane" : "0");
    }
    const std::string_view type = kernel::type_name(total.dtype);
    if (total.is_vector) {
      out_.line("const auto {} = {}<{}>({});", total.name,
                held == total.dtype ? "converted" : "wrapped", type, partial.name);
    } else {
      out_.line("const {} {} = reduce_lanes<{}>({});", type, total.name,
                Printer::combiner_of(pass, partial), partial.name);
    }
  }

  void emit_scan() {
    const kernel::RowForm form = kernel::lower_scan(body_);
    const kernel::RowPass& pass = form.passes[0];
    variant_.schedule = "scan";
    Printer printer(form.program, signature_, out_);
    open_parallel_loop("row", form.rows, form.width);
    // One sum follows another here, so double is as fast as float.
    const kernel::Variable& total = form.program.variables[pass.total];
    const kernel::Accumulator running{total.name + "_running",
                                      kernel::is_float_sum(form, pass) ? DType::kF64 : total.dtype};
    printer.declare_total(pass, running);
    open_loop("column", form.width);
    printer.print_loop_body(pass.block, [&] { return printer.accumulate(pass, running, "0"); });
    out_.line("const {} {} = {};", kernel::type_name(total.dtype), total.name, running.name);
    out_.line("{}", printer.store(form.each_element->stores[0]));
    out_.close();
    close_parallel_loop();
  }

  void emit_routine(const Node& routine) {
    const kernel::RoutinePlan plan = kernel::plan_host_routine(routine);
    variant_.schedule = plan.schedule;
    out_.line("{}", kernel::print_routine(body_, plan, signature_, preamble_, emitted_));
  }

  void emit_product() {
    ProductCall call = print_product(body_, vectors_, signature_, preamble_);
    variant_.schedule = call.schedule;
    emitted_.includes.merge(call.includes);
    granule_ = call.granule;
    out_.line("{}({}{});", call.function, call.arguments, band_argument());
  }

  std::string assemble(const std::vector<std::string>& source_nodes) const {
    kernel::SourceWriter file;
    file.append(preamble_);
    file.line("// Schedule: {}", variant_.schedule);
    if (!is_stage_) file.list_comment("Source nodes:", source_nodes);
    file.open("{} void {}(void* const* buffers, const int64_t* sizes, int* fault{})",
              is_stage_ ? "static" : "extern \"C\"", body_.name(), is_stage_ ? ", Band band" : "");
    const size_t buffers = emitted_.kernel.parameters.size();
    const std::vector<kernel::Parameter> parameters = signature_.parameters();
    for (size_t position = 0; position < buffers + emitted_.kernel.sizes.size(); ++position) {
      const auto& [type, name, comment] = parameters[position];
      const std::string note = comment.empty() ? "" : "  // " + comment;
      if (position < buffers) {
        file.line("auto* __restrict {} = static_cast<{}>(buffers[{}]);{}", name, type, position,
                  note);
      } else {
        file.line("const {} {} = sizes[{}];{}", type, name, position - buffers, note);
      }
    }
    for (const std::string& line : signature_.offset_definitions()) file.line("{}", line);
    file.append(out_);
    file.close();
    return file.text();
  }

  const Function& body_;
  const Target& cpu_;
  bool is_stage_;
  kernel::Vectors vectors_;
  kernel::Signature signature_;
  kernel::Emitted emitted_;
  manifest::Variant variant_{body_.name()};
  kernel::SourceWriter preamble_;
  kernel::SourceWriter out_{1};
  bool keeps_values_ = false;
  int64_t granule_ = 1;
};

}  // namespace

kernel::Emitted emit_host(const Function& body, const std::vector<std::string>& source_nodes,
                          const Target& cpu) {
  return HostEmitter(body, cpu, false).run(source_nodes);
}

HostStage emit_host_stage(const Function& body, const Target& cpu) {
  HostEmitter emitter(body, cpu, true);
  return {emitter.run({}), emitter.granule()};
}

}  // namespace graphc
