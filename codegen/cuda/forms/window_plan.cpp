#include "codegen/cuda/forms/window_plan.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "codegen/cuda/cuda_kernel.h"
#include "codegen/cuda/forms/reading.h"
#include "codegen/kernel/forms.h"
#include "ir/index_map.h"

namespace graphc {
namespace {

constexpr int64_t kFewestChannels = 8;
constexpr int64_t kLongestStretch = 16;
// Registers.
constexpr int64_t kMostTotals = 64;
constexpr int64_t kMostInLine = 64;
// A smaller tile gives more threads, but its loads and its addressing are spread over fewer
// results. Each result may have this many loads, and instructions besides two for each tap.
constexpr double kMostLoads = 13;
constexpr double kMostOverhead = 28;
constexpr double kLeastSectorEfficiency = 0.93;

std::optional<Size> stride_along(Value view, int axis) {
  if (view.size(axis).range().max <= 1) return std::nullopt;
  const auto form =
      linear_in(view.node->get<attr::IndexMap>().expression, coordinates(view.shape())[axis]);
  const auto is_index = [](Size symbol) { return symbol.index_extent().has_value(); };
  if (!form || form->coefficient.range().min < 0 || typical_value(form->coefficient) <= 0 ||
      std::ranges::any_of(form->coefficient.symbols(), is_index)) {
    return std::nullopt;
  }
  return form->coefficient;
}

std::optional<Slide> slide_of(Value view, int result_axis, int tap_axis) {
  const std::optional<Size> by_result = stride_along(view, result_axis);
  const std::optional<Size> by_tap = stride_along(view, tap_axis);
  if (!by_result || !by_tap) return std::nullopt;
  const int64_t common = std::gcd(typical_value(*by_result), typical_value(*by_tap));
  Slide slide{result_axis,
              tap_axis,
              view.size(result_axis),
              view.size(tap_axis).value(),
              typical_value(*by_result) / common,
              typical_value(*by_tap) / common};
  const std::optional<Size> unit = exact_quotient(*by_result, slide.stride);
  if (slide.stride >= slide.taps || !unit || *unit * slide.dilation != *by_tap) return std::nullopt;
  slide.unit = *unit;
  return slide;
}

// The innermost two, if there are that many.
std::vector<Slide> find_slides(Value view, int channel_axis) {
  std::vector<Slide> slides;
  for (int tap_axis = view.rank() - 1; tap_axis > channel_axis && slides.size() < 2; --tap_axis) {
    std::optional<Slide> best;
    for (int axis = 0; axis < channel_axis; ++axis) {
      if (!slides.empty() && slides[0].result_axis == axis) continue;
      const std::optional<Slide> slide = slide_of(view, axis, tap_axis);
      if (slide && (!best || slide->dilation < best->dilation)) best = slide;
    }
    if (best) slides.push_back(*best);
  }
  return slides;
}

Size channels_together(Size channels, int element_bytes) {
  for (const int sectors : {2, 1}) {
    const int count = sectors * kSectorBytes / std::min(element_bytes, 2);
    if (exact_quotient(channels, count)) return count;
  }
  return channels;
}

int64_t results_of_one_batch(const WindowPlan& plan) {
  Size results = plan.channels() * plan.down.results * plan.across.results;
  for (int axis = 0; axis < plan.channel_axis; ++axis) {
    if (axis == plan.down.result_axis || axis == plan.across.result_axis) continue;
    results *= std::max<int64_t>(plan.view.size(axis).range().min, 1);
  }
  return typical_value(results);
}

// A pixel that ends inside a sector wastes the rest, unless the next thread takes the next pixel.
double sector_efficiency(const WindowPlan& plan) {
  const int64_t bytes = typical_value(plan.channels()) * byte_width(plan.view.dtype());
  if (bytes % kSectorBytes == 0 || plan.across.tile * plan.across.stride == 1) return 1;
  return static_cast<double>(bytes) / (static_cast<double>(bytes) + kSectorBytes / 2.0);
}

struct Estimate {
  double excess = 1;  // of the loads, instructions or sectors over what they may be
  double time = 0;    // in a thread's instructions

  bool operator<(const Estimate& other) const {
    return std::tie(excess, time) < std::tie(other.excess, other.time);
  }
};

Estimate estimate(const WindowPlan& plan, bool has_weights, const Target& gpu) {
  const auto with_overhang = [](const Slide& slide) {
    return static_cast<double>(typical_value(slide.tiles()) * slide.tile) /
           static_cast<double>(std::max<int64_t>(typical_value(slide.results), 1));
  };
  const double waste = with_overhang(plan.down) * with_overhang(plan.across);
  const auto tile = static_cast<double>(plan.down.tile * plan.across.tile);
  const int64_t stretches = (plan.across.taps - 1) / plan.taps_in_stretch + 1;
  const auto elements = static_cast<double>(plan.down.span(plan.down.taps) * stretches *
                                            plan.across.span(plan.taps_in_stretch));
  const auto weights =
      static_cast<double>(has_weights ? plan.down.tile * plan.down.taps * plan.across.taps : 0);
  const double sharing = std::max(
      1.0, kWarp * plan.lanes / static_cast<double>(typical_value(plan.channels_together)));
  const double instructions = static_cast<double>(plan.products_in_plane()) +
                              elements * (4 + plan.lanes) + weights * (1 + plan.lanes) +
                              tile * (4 + 8 * plan.lanes) + 60;
  const double threads = static_cast<double>(plan.results) * waste / (tile * plan.lanes);
  const double loads = (elements + weights / sharing) / kMostLoads;
  const double work = instructions / plan.lanes /
                      (2 * static_cast<double>(plan.down.taps * plan.across.taps) + kMostOverhead);
  return {std::max({1.0, std::max(loads, work) / tile * waste,
                    kLeastSectorEfficiency / sector_efficiency(plan)}),
          instructions * std::max(1.0, threads / (8.0 * kWarp * gpu.multiprocessors))};
}

WindowPlan with_best_tile(WindowPlan plan, int most_lanes, bool has_weights, const Target& gpu) {
  const int fewest_lanes = std::min(most_lanes, byte_width(plan.view.dtype()) == 1 ? 4 : 2);
  WindowPlan best = plan;
  std::optional<Estimate> least;
  for (plan.lanes = most_lanes; plan.lanes >= fewest_lanes; plan.lanes /= 2) {
    for (const int64_t height : {1, 2, 4}) {
      for (const int64_t width : {1, 2, 4, 7, 8, 14, 16}) {
        plan.down.tile = height;
        plan.across.tile = width;
        const bool fits = height * width * plan.lanes <= kMostTotals &&
                          plan.across.span(plan.taps_in_stretch) * plan.lanes <= kMostInLine;
        if (!fits && (height * width > 1 || plan.lanes > fewest_lanes)) continue;
        const Estimate cost = estimate(plan, has_weights, gpu);
        if (least && !(cost < *least)) continue;
        least = cost;
        best = plan;
      }
    }
  }
  return best;
}

}  // namespace

std::optional<WindowPlan> plan_windows(const Function& body, int most_lanes, const Target& gpu) {
  const Node& reduce = description_of(body).anchor();
  const Value terms = reduce.operands[0];
  const kernel::RowForm domain = kernel::row_domain(body);
  const auto reduces = [](const auto& node) { return node->op == Op::kReduce; };
  const int channel_axis = reduce.type().rank() - 1;
  if (channel_axis < 1 || typical_value(terms.size(channel_axis)) < kFewestChannels ||
      !constant_sizes(std::span(terms.shape()).subspan(channel_axis + 1)) ||
      domain.width.value() > kernel::kLongestFloatSum || domain.rows == 0 ||
      std::ranges::count_if(body.nodes(), reduces) != 1 || kernel::writes_whole_rows(body)) {
    return std::nullopt;
  }
  while (!exact_quotient(terms.size(channel_axis), most_lanes)) most_lanes /= 2;
  for (const Value view : sources_in_order(body, {&terms, 1})) {
    if (!view.is(Op::kView) || view.shape() != terms.shape()) continue;
    const std::vector<Slide> slides = find_slides(view, channel_axis);
    if (slides.empty()) continue;
    WindowPlan plan{view, slides.size() > 1 ? slides[1] : Slide(), slides[0], channel_axis};
    const int64_t stretches = (plan.across.taps - 1) / kLongestStretch + 1;
    plan.taps_in_stretch = (plan.across.taps - 1) / stretches + 1;
    plan.channels_together = channels_together(plan.channels(), byte_width(view.dtype()));
    plan.results = results_of_one_batch(plan);
    return with_best_tile(plan, most_lanes, kernel::sums_own_products(body, reduce), gpu);
  }
  return std::nullopt;
}

}  // namespace graphc
