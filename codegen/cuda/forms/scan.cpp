#include "codegen/cuda/forms/scan.h"

#include <algorithm>

#include "codegen/cuda/forms/spreading.h"

namespace graphc {
namespace {

constexpr int64_t kMostSteps = 4;  // that a warp loads before it scans them
constexpr int64_t kLongestRowOfThread = 8;
constexpr int64_t kLongestRowOfWarp = 1024;

class ScanEmitter {
 public:
  explicit ScanEmitter(CudaKernel& cuda)
      : cuda_(cuda),
        signature_(cuda.signature()),
        form_(kernel::lower_scan(cuda.body())),
        pass_(form_.passes[0]),
        total_(form_.program.variables[pass_.total]),
        type_(kernel::type_name(total_.dtype)),
        identity_(identity_text(form_, pass_)) {}

  void run() {
    signature_.must_hold(form_.width);
    if (form_.width.range().max <= kLongestRowOfThread) return emit_thread_for_each_row();
    cuda_.include("collectives.cuh");
    // Warps that have a row each read it only once, so they are best if they can fill the GPU.
    const Size spreads = is_less(kLongestRowOfWarp, form_.width) *
                         is_less(form_.rows, 8 * cuda_.options().gpu.multiprocessors);
    if (spreads != 0) emit_blocks(spreads);
    if (spreads != 1) emit_warp_for_each_row();
  }

 private:
  void emit_thread_for_each_row() {
    CudaKernel::Entry& entry = cuda_.add_entry("scan, a thread for each row");
    kernel::SourceWriter& out = entry.code;
    cuda_.distribute(entry, "row", form_.rows, 1, kRowBlockThreads);
    kernel::Printer printer(form_.program, signature_, out);
    printer.declare_total(pass_);
    ColumnLoop{.end = signature_.index(form_.width)}.open(signature_, out);
    printer.print_loop_body(pass_.block, [&] { return printer.accumulate(pass_); });
    print_store(out);
    out.close();
  }

  void emit_warp_for_each_row() {
    CudaKernel::Entry& entry = cuda_.add_entry("scan, a warp for each row");
    cuda_.distribute(entry, "row", form_.rows, kWarp, kRowBlockThreads);
    entry.code.line("{} carry = {};", type_, identity_);
    print_warp_scan("0", signature_.index(form_.width), entry.code);
  }

  // Each warp has a piece of the row, which it adds up first and scans later.
  void emit_blocks(Size condition) {
    constexpr int kWarps = kTeamThreads / kWarp;
    const Spreading spreading = Spreading::of({}, form_.rows, form_, 2, cuda_.options().gpu);
    CudaKernel::Entry& entry =
        cuda_.add_entry("scan, a block for each row" + spreading.description(), condition);
    kernel::SourceWriter& out = entry.code;
    spreading.start(cuda_, entry, (1 + kWarps) * byte_width(total_.dtype));
    const std::string_view index = signature_.index_type();
    out.line("const {} row = tile;", index);
    out.line("const auto share = spread.share_of<{0}, {1}>({2}({3}), threadIdx.x / {0});", kWarp,
             kWarps, index, signature_.index(form_.width));
    out.line("{} carry = {};", type_, identity_);
    kernel::Printer printer(form_.program, signature_, out);
    out.open("if (spread.works_on(0))");
    printer.declare_total(pass_);
    const ColumnLoop loop{"share.begin",
                          "share.end",
                          fmt::format("threadIdx.x % {}", kWarp),
                          kWarp,
                          form_.width.range().max / kTeamThreads + 1,
                          kMostSteps};
    loop.print_pass(form_, pass_, signature_, out);
    out.line("carry = {};", total_.name);
    out.close();
    out.line("if (!spread.look_back<{}>(carry, {})) return;", printer.combiner_of(pass_),
             identity_);
    out.line("spread.sign_off();");
    print_warp_scan(loop.begin, loop.end, out);
  }

  // Continues from `carry`.
  void print_warp_scan(const std::string& begin, const std::string& end,
                       kernel::SourceWriter& out) {
    kernel::Printer printer(form_.program, signature_, out);
    const int64_t longest = form_.width.range().max;
    const int64_t steps = std::min((longest - 1) / kWarp + 1, kMostSteps);
    const bool banks = kernel::is_float_sum(form_, pass_) && longest > kLongestRowOfWarp;
    if (banks) {
      out.line("float banked = {};", identity_);
      out.line("op::bank(carry, banked);");
    }
    const std::string_view index = signature_.index_type();
    const auto open_steps = [&] {
      out.line("#pragma unroll");
      out.open("for (int step = 0; step < {}; ++step)", steps);
      out.line("const {0} column = first + step * {1} + threadIdx.x % {1};", index, kWarp);
    };
    out.open("for ({} first = {}; first < {}; first += {})", index, begin, end, steps * kWarp);
    out.line("{} terms[{}];", type_, steps);
    open_steps();
    printer.declare_total(pass_);
    out.open("if (column < {})", end);
    printer.print_loop_body(pass_.block, [&] { return printer.accumulate(pass_); });
    out.close();
    out.line("terms[step] = {};", total_.name);
    out.close();
    open_steps();
    out.line("const {} {} = scan_warp<{}>(terms[step], carry){};", type_, total_.name,
             printer.combiner_of(pass_), banks ? " + banked" : "");
    out.open("if (column < {})", end);
    print_store(out);
    out.close();
    out.close();
    if (banks) out.line("op::bank(carry, banked);");
    out.close();
  }

  void print_store(kernel::SourceWriter& out) {
    kernel::Printer(form_.program, signature_, out).print_with_stores(*form_.each_element);
  }

  CudaKernel& cuda_;
  kernel::Signature& signature_;
  kernel::RowForm form_;
  const kernel::RowPass& pass_;
  const kernel::Variable& total_;
  std::string_view type_;
  std::string identity_;
};

}  // namespace

void emit_scan(CudaKernel& cuda) {
  ScanEmitter(cuda).run();
}

}  // namespace graphc
