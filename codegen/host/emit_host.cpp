#include "codegen/host/emit_host.h"

#include "codegen/kernel/problem.h"

namespace graphc {
namespace {

using kernel::Printer;

constexpr int kLanes = 8;
// Less work than this is done before other threads would wake.
constexpr int64_t kSmallestParallelWork = 1 << 15;
// A longer sum is taken in double, since one running float loses digits as it grows.
constexpr int64_t kLongestFloatSum = 4096;

class HostEmitter {
 public:
  explicit HostEmitter(const Function& body) : body_(body), signature_(body, Device::kHost, true) {
    emitted_.includes = {"graphc/scalar.h", "graphc/vector.h"};
  }

  kernel::Emitted run(const std::vector<std::string>& source_nodes) {
    const Node* anchor = kernel::anchor_of(body_);
    variant_.blocks = min(body_.results()[0].type().element_count(), 1);
    switch (anchor == nullptr ? Op::kView : anchor->op) {
      case Op::kMatMul: emit_matmul(*anchor); break;
      case Op::kReduce: emit_rows(); break;
      case Op::kScatter: emit_scatter(*anchor); break;
      case Op::kScan: emit_scan(*anchor); break;
      case Op::kSort: emit_sort(*anchor); break;
      default: emit_map();
    }
    signature_.describe(emitted_.kernel);
    emitted_.kernel.variants = {variant_};
    emitted_.read_operands = signature_.read_operands();
    emitted_.code = assemble(source_nodes);
    return std::move(emitted_);
  }

 private:
  void open_loop(std::string_view name, Size count) {
    out_.open("for (i64 {0} = 0; {0} < {1}; ++{0})", name, signature_.index(count));
  }

  void open_parallel_loop(std::string_view name, Size count, Size work_each) {
    const Size work = count * work_each;
    if (work.range().min >= kSmallestParallelWork) {
      out_.line("#pragma omp parallel for");
    } else if (work.range().max >= kSmallestParallelWork) {
      out_.line("#pragma omp parallel for if ({} >= {})", signature_.index(work),
                kSmallestParallelWork);
    }
    open_loop(name, count);
  }

  void emit_map() {
    const kernel::MapForm form = kernel::lower_map(body_, kLanes);
    variant_.schedule = "elementwise";
    open_parallel_loop("item", form.items, form.program.lanes);
    Printer(form.program, signature_, out_)
        .print_into_output(form.block, Size::index("item", form.items) * form.program.lanes);
    out_.close();
  }

  void emit_scatter(const Node& scatter) {
    const kernel::ScatterForm form = kernel::lower_scatter(scatter);
    variant_.schedule = "scatter";
    variant_.blocks = min(form.updates.items, 1);
    open_loop("item", form.updates.items);
    Printer printer(form.updates.program, signature_, out_);
    printer.print(form.updates.block.loop);
    if (form.address.guard != kernel::kNone) {
      out_.line("if (!{}) continue;", printer.read(form.address.guard, DType::kBool));
    }
    const std::string target = fmt::format("out[{}]", signature_.index(form.address.position));
    std::string value = printer.read(form.updates.block.result, signature_.output_dtype());
    if (form.combiner)
      value = fmt::format("op::{}({}, {})", info(*form.combiner).name, target, value);
    out_.line("{} = {};", target, value);
    out_.close();
  }

  void emit_rows() {
    kernel::RowForm form = kernel::lower_rows(body_, kLanes, [](Size) { return false; });
    const bool side_by_side = !form.contiguous && form.width.range().max <= kLongestFloatSum;
    if (side_by_side) form = kernel::lower_side_by_side_rows(body_, kLanes);
    variant_.schedule = "rows";
    Printer printer(form.program, signature_, out_);
    open_parallel_loop("row", form.rows, form.width);
    for (const kernel::RowPass& pass : form.passes) {
      const kernel::Variable& total = form.program.variables[pass.total];
      const bool long_sum = pass.combiner == Op::kAdd && total.dtype == DType::kF32 &&
                            form.width.range().max > kLongestFloatSum;
      printer.print(pass.block.outer);
      if (long_sum) {
        out_.line("double wide_{} = 0;", total.name);
      } else {
        printer.declare_total(pass);
      }
      open_loop("column", form.columns);
      printer.print_loop_body(pass.block, [&] {
        if (!long_sum) return printer.accumulate(pass);
        return fmt::format("wide_{} += {};", total.name,
                           printer.read(pass.block.result, total.dtype));
      });
      out_.close();
      if (long_sum) out_.line("const float {0} = float(wide_{0});", total.name);
    }
    printer.print(form.output.outer);
    if (form.writes_whole_rows) {
      open_loop("column", form.columns);
      printer.print_into_output(form.output, form.vector_offset());
      out_.close();
    } else if (side_by_side) {
      printer.print_into_output(form.output, form.vector_offset());
    } else {
      out_.line("out[row] = {};", printer.read(form.output.result, signature_.output_dtype()));
    }
    out_.close();
  }

  void emit_scan(const Node& scan) {
    const kernel::RowForm form = kernel::lower_scan(scan);
    const kernel::RowPass& pass = form.passes[0];
    variant_.schedule = "scan";
    Printer printer(form.program, signature_, out_);
    open_parallel_loop("row", form.rows, form.width);
    printer.declare_total(pass);
    open_loop("column", form.width);
    printer.print_loop_body(pass.block, [&] { return printer.accumulate(pass); });
    out_.line("out[{}] = {};", signature_.index(form.vector_offset()),
              printer.read(pass.total, signature_.output_dtype()));
    out_.close();
    out_.close();
  }

  void emit_sort(const Node& sort) {
    const std::span<const Size> shape = sort.type().shape;
    variant_.schedule = "sort";
    emitted_.includes.insert("graphc/sort.h");
    open_parallel_loop("row", product(shape.first(shape.size() - 1)), shape.back());
    out_.line("{}", kernel::sort_row_call(sort, signature_));
    out_.close();
  }

  void emit_matmul(const Node& matmul) {
    const kernel::MatmulForm form = kernel::lower_matmul(body_, matmul, kLanes, kLanes);
    variant_.schedule = "matmul";
    emitted_.includes.insert("graphc/matmul.h");
    const std::string batches = signature_.index(form.sizes.batch);
    out_.line("matmul({}, {});",
              kernel::print_problem(form, body_.name() + "_Problem", signature_, preamble_),
              batches);
  }

  std::string assemble(const std::vector<std::string>& source_nodes) const {
    kernel::SourceWriter file;
    file.append(preamble_);
    file.list_comment("Source nodes:", source_nodes);
    file.open("extern \"C\" void {}(void* const* buffers, const int64_t* sizes, int* fault)",
              body_.name());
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
    file.append(out_);
    file.close();
    return file.text();
  }

  const Function& body_;
  kernel::Signature signature_;
  kernel::Emitted emitted_;
  manifest::Variant variant_{body_.name()};
  kernel::SourceWriter preamble_;
  kernel::SourceWriter out_{1};
};

}  // namespace

kernel::Emitted emit_host(const Function& body, const std::vector<std::string>& source_nodes) {
  return HostEmitter(body).run(source_nodes);
}

}  // namespace graphc
