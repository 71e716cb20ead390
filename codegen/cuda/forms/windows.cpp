#include "codegen/cuda/forms/windows.h"

#include <algorithm>
#include <bit>

#include "codegen/cuda/forms/window_plan.h"
#include "codegen/kernel/printer.h"
#include "ir/index_map.h"

namespace graphc {
namespace {

using kernel::Level;

// More than this stay in a loop over the lines, which keeps the compile short.
constexpr int64_t kMostUnrolledProducts = 320;

// The index variables: `group` counts the other axes of the result, and `plane` those of the taps.
// `channel` counts vectors. A slide has `result_y`, `tap_y` and `image_y`, or the same with x.
struct WindowForm {
  kernel::Program load_program;
  kernel::Block load;  // one element of a line
  kernel::Program term_program;
  kernel::RowPass term;
  kernel::Program store_program;
  kernel::Block store;
};

class WindowLowering {
 public:
  WindowLowering(const Function& body, const WindowPlan& plan)
      : body_(body), plan_(plan), reduce_(description_of(body).anchor()) {
    Shape others = plan.view.shape();
    others[plan.channel_axis] = 1;
    for (const Slide* slide : {&plan.down, &plan.across}) {
      if (slide->result_axis != Slide::kNoAxis)
        others[slide->result_axis] = others[slide->tap_axis] = 1;
    }
    group_shape_.assign(others.begin(), others.begin() + plan.channel_axis + 1);
    plane_shape_.assign(others.begin() + plan.channel_axis + 1, others.end());
  }

  Size groups() const { return product(group_shape_); }
  Size planes() const { return product(plane_shape_); }

  WindowForm lower() const {
    return kernel::with_widest_vectors({plan_.lanes}, plan_.channels(), false,
                                       [&](kernel::Vectors vectors) -> std::optional<WindowForm> {
                                         WindowForm form;
                                         if (lower_load(form, vectors) &&
                                             lower_term(form, vectors) &&
                                             lower_store(form, vectors)) {
                                           return form;
                                         }
                                         return std::nullopt;
                                       });
  }

 private:
  // In the view, with the slides at 0.
  std::vector<Size> start(kernel::Lowering& lowering) const {
    std::vector<Size> at = delinearize(lowering.outer_index("group", groups()), group_shape_);
    at.back() = lowering.vector_index("channel", plan_.channels(), Level::kOuter);
    for (const Size tap : delinearize(lowering.outer_index("plane", planes()), plane_shape_)) {
      at.push_back(tap);
    }
    return at;
  }

  std::vector<Size> coordinates_of_term(kernel::Lowering& lowering) const {
    std::vector<Size> at = start(lowering);
    if (plan_.down.result_axis != Slide::kNoAxis) {
      at[plan_.down.result_axis] = lowering.outer_index("result_y", plan_.down.results);
      at[plan_.down.tap_axis] = lowering.outer_index("tap_y", plan_.down.taps);
    }
    at[plan_.across.result_axis] = lowering.loop_index("result_x", plan_.across.results);
    at[plan_.across.tap_axis] = lowering.outer_index("tap_x", plan_.across.taps);
    return at;
  }

  bool lower_load(WindowForm& form, kernel::Vectors vectors) const {
    kernel::Lowering lowering(vectors, Level::kOuter);
    const Node& view = *plan_.view.node;
    const Shape& shape = view.type().shape;
    const Size position =
        apply_index_map(view.get<attr::IndexMap>().expression, shape,
                        linearize(start(lowering), shape)) +
        lowering.outer_index("image_y", plan_.down.image_length()) * plan_.down.unit +
        lowering.loop_index("image_x", plan_.across.image_length()) * plan_.across.unit;
    form.load = lowering.finish_block(lowering.element(view.operands[0], position));
    form.load_program = lowering.program();
    return lowering.is_regular();
  }

  bool lower_term(WindowForm& form, kernel::Vectors vectors) const {
    kernel::Lowering lowering(vectors, Level::kOuter);
    const bool has_lanes = vectors.lanes > 1;
    lowering.give(*plan_.view.node, {"element", kernel::arithmetic_type(plan_.view.dtype()),
                                     Level::kLoop, has_lanes});
    const Size position = linearize(coordinates_of_term(lowering), plan_.view.shape());
    kernel::Block block = lowering.finish_block(lowering.element(reduce_.operands[0], position));
    form.term = {std::move(block), reduce_.get<attr::Combine>().combiner,
                 lowering.give(reduce_, total(has_lanes)),
                 kernel::sums_own_products(body_, reduce_)};
    form.term_program = lowering.program();
    return lowering.is_regular();
  }

  bool lower_store(WindowForm& form, kernel::Vectors vectors) const {
    kernel::Lowering lowering(vectors, Level::kOuter);
    lowering.give(reduce_, total(vectors.lanes > 1));
    std::vector<Size> at = coordinates_of_term(lowering);
    at.resize(plan_.channel_axis + 1);
    for (int result = 0; result < std::ssize(body_.results()); ++result) {
      lowering.store(body_, result, linearize(at, reduce_.type().shape));
    }
    form.store = lowering.finish_block();
    form.store_program = lowering.program();
    return lowering.is_regular();
  }

  kernel::Variable total(bool has_lanes) const {
    return {"total", kernel::arithmetic_type(reduce_.type().dtype), Level::kLoop, has_lanes};
  }

  const Function& body_;
  const WindowPlan& plan_;
  const Node& reduce_;
  Shape group_shape_;
  Shape plane_shape_;
};

class WindowEmitter {
 public:
  WindowEmitter(CudaKernel& cuda, const WindowPlan& plan)
      : cuda_(cuda),
        signature_(cuda.signature()),
        index_(signature_.index_type()),
        plan_(plan),
        lowering_(cuda.body(), plan),
        form_(lowering_.lower()),
        lanes_(form_.load_program.lanes),
        entry_(cuda.add_entry(fmt::format("windows, {}x{} results of {} channel{} a thread",
                                          plan.down.tile, plan.across.tile, lanes_,
                                          lanes_ > 1 ? "s" : ""))),
        out_(entry_.code) {}

  void run() {
    const Slide& down = plan_.down;
    const Slide& across = plan_.across;
    entry_.takes_all_registers = true;
    print_start();
    const DType dtype = form_.term_program.variables[form_.term.total].dtype;
    const std::string identity = kernel::literal_text(identity_of(form_.term.combiner, dtype));
    out_.line("{} totals[{}][{}];", held(dtype), down.tile, across.tile);
    open_loop("y", down.tile);
    open_loop("x", across.tile);
    out_.line("totals[y][x] = {};",
              lanes_ > 1 ? fmt::format("splat<{}>({})", lanes_, identity) : identity);
    close(2);

    out_.blank();
    const int64_t stretches = (across.taps - 1) / plan_.taps_in_stretch + 1;
    const int64_t planes = lowering_.planes().value();
    if (planes > 1) open_loop("plane", planes, false);
    if (stretches > 1) open_loop("stretch", stretches, false);
    first_tap_ = Size::index("stretch", stretches) * plan_.taps_in_stretch;
    open_loop("line", down.span(down.taps), plan_.products_in_plane() <= kMostUnrolledProducts);
    const bool overhangs = stretches * plan_.taps_in_stretch > across.taps;
    print_line(overhangs);
    print_terms(overhangs);
    close(1 + (planes > 1 ? 1 : 0) + (stretches > 1 ? 1 : 0));
    out_.blank();
    print_stores();
  }

 private:
  std::string held(DType dtype) const {
    const std::string_view type = kernel::type_name(dtype);
    return lanes_ > 1 ? fmt::format("Vec<{}, {}>", type, lanes_) : std::string(type);
  }

  void open_loop(std::string_view name, int64_t count, bool unrolls = true) {
    if (count > 1) out_.line("#pragma unroll{}", unrolls ? "" : " 1");
    out_.open("for (int {0} = 0; {0} < {1}; ++{0})", name, count);
  }

  void close(int loops) {
    for (; loops > 0; --loops) out_.close();
  }

  void print_start() {
    const Size together = floor_div(plan_.channels_together, lanes_);
    const Size sets = *exact_quotient(plan_.channels(), plan_.channels_together);
    const Shape grid = {lowering_.groups(), sets, plan_.down.tiles(), plan_.across.tiles(),
                        together};
    const Size threads = product(grid);
    // Small blocks let few threads reach many multiprocessors.
    const auto warps_each =
        static_cast<uint64_t>(plan_.results / (plan_.down.tile * plan_.across.tile * lanes_) /
                              kWarp / cuda_.options().gpu.multiprocessors);
    cuda_.distribute(
        entry_, "item", threads, 1,
        kWarp * static_cast<int>(std::bit_floor(std::clamp<uint64_t>(warps_each, 1, 4))));
    const std::vector<Size> at = delinearize(Size::index("item", threads), grid);
    const auto first_of = [](const Slide& slide, Size tile) {
      return floor_div(tile, slide.dilation) * slide.dilation * slide.tile +
             mod(tile, slide.dilation);
    };
    for (const auto& [name, value] : {std::pair{"group", at[0]},
                                      {"channel", at[1] * together + at[4]},
                                      {"first_y", first_of(plan_.down, at[2])},
                                      {"first_x", first_of(plan_.across, at[3])}}) {
      out_.line("const {} {} = {};", index_, name, signature_.index(value));
    }
  }

  // A variable of the kernel, to write expressions with. Its range says nothing.
  static Size named(std::string_view name) { return Size::index(name, 2); }

  // What lies past the last result is computed from the last element there is, and dropped.
  void define(std::string_view name, Size position, Size extent, bool may_be_past) {
    const std::string value = signature_.index(position);
    if (!may_be_past) return out_.line("const {} {} = {};", index_, name, value);
    out_.line("const {0} {1} = op::min<{0}>({2}, {3});", index_, name, value,
              signature_.index(extent - 1));
  }

  void print_line(bool overhangs) {
    const Slide& down = plan_.down;
    const Slide& across = plan_.across;
    const DType dtype = kernel::arithmetic_type(plan_.view.dtype());
    const int64_t span = across.span(plan_.taps_in_stretch);
    kernel::Printer printer(form_.load_program, signature_, out_);
    out_.line("{} elements[{}];", held(dtype), span);
    define("image_y", named("first_y") * down.stride + named("line") * down.dilation,
           down.image_length(), down.is_ragged());
    printer.print(form_.load.outer);
    open_loop("at", span);
    define("image_x",
           named("first_x") * across.stride + (first_tap_ + named("at")) * across.dilation,
           across.image_length(), across.is_ragged() || overhangs);
    printer.print_loop_body(form_.load, [&] {
      return fmt::format("elements[at]{} = {};", lanes_ > 1 ? "[lane]" : "",
                         printer.read(form_.load.result, dtype));
    });
    close(1);
  }

  void print_terms(bool overhangs) {
    const Slide& down = plan_.down;
    const Slide& across = plan_.across;
    kernel::Printer printer(form_.term_program, signature_, out_);
    open_loop("y", down.tile);
    out_.line("const int tap_y = {};", signature_.index(named("line") - named("y") * down.stride));
    if (down.tile > 1) out_.line("if (tap_y < 0 || tap_y >= {}) continue;", down.taps);
    define("result_y", named("first_y") + named("y") * down.dilation, down.results,
           down.is_ragged());
    open_loop("tap", plan_.taps_in_stretch);
    out_.line("const int tap_x = {};", signature_.index(first_tap_ + named("tap")));
    if (overhangs) out_.line("if (tap_x >= {}) continue;", across.taps);
    printer.print(form_.term.block.outer);
    open_loop("x", across.tile);
    define("result_x", named("first_x") + named("x") * across.dilation, across.results,
           across.is_ragged());
    out_.line("const auto& element = elements[{}];",
              signature_.index(named("x") * across.stride + named("tap")));
    out_.line("auto& total = totals[y][x];");
    printer.print_loop_body(form_.term.block, [&] { return printer.accumulate(form_.term); });
    close(3);
  }

  void print_stores() {
    kernel::Printer printer(form_.store_program, signature_, out_);
    const auto open_slide = [&](const Slide& slide, const std::string& axis) {
      open_loop(axis, slide.tile);
      define("result_" + axis, named("first_" + axis) + named(axis) * slide.dilation, slide.results,
             false);
      if (!slide.is_ragged()) return;
      out_.line("if (result_{} >= {}) continue;", axis, signature_.index(slide.results));
    };
    open_slide(plan_.down, "y");
    printer.print(form_.store.outer);
    open_slide(plan_.across, "x");
    out_.line("const auto& total = totals[y][x];");
    printer.print_with_stores(form_.store);
    close(2);
  }

  CudaKernel& cuda_;
  kernel::Signature& signature_;
  std::string_view index_;
  const WindowPlan& plan_;
  WindowLowering lowering_;
  WindowForm form_;
  int lanes_;
  CudaKernel::Entry& entry_;
  kernel::SourceWriter& out_;
  Size first_tap_;  // of the stretch
};

}  // namespace

bool emit_windows(CudaKernel& cuda) {
  const std::optional<WindowPlan> plan =
      plan_windows(cuda.body(), cuda.most_lanes(), cuda.options().gpu);
  if (plan) WindowEmitter(cuda, *plan).run();
  return plan.has_value();
}

}  // namespace graphc
