#include "runtime/model/batch_axis.h"

#include <algorithm>

#include "core/support/error.h"

namespace graphc {
namespace {

using manifest::TensorSpec;

[[noreturn]] void refuse(std::string_view role, const TensorSpec& spec, std::string_view reason) {
  throw InputError("{} '{}' has shape {}, {}", role, spec.name, to_string(spec.shape), reason);
}

// Exporters may give each input's first axis a name of its own.
class Batch {
 public:
  void add_input(const TensorSpec& spec) {
    if (spec.shape.empty()) refuse("input", spec, "which has no first axis");
    const Size first = spec.shape[0];
    if (!first.is_symbol() && !first.is_constant()) {
      refuse("input", spec, "whose first axis follows from other sizes");
    }
    if (first.is_symbol()) symbols_.push_back(first);
    range_ = {std::max(range_.min, first.range().min), std::min(range_.max, first.range().max)};
    if (range_.min > range_.max) refuse("input", spec, "whose first axis differs from the others'");
  }

  void require_only_first(std::string_view role, const TensorSpec& spec) const {
    for (size_t axis = 1; axis < spec.shape.size(); ++axis) {
      if (range_.min == range_.max || !is_mentioned_by(spec.shape[axis])) continue;
      refuse(role, spec, fmt::format("whose axis {} depends on the batch too", axis));
    }
  }

  // A reshape may leave the batch as a quotient that does not cancel, so values are tried.
  void require_first(const TensorSpec& output) const {
    if (output.shape.empty()) refuse("output", output, "which has no first axis");
    for (const int64_t step : {1, 2, 7}) {
      const int64_t rows = std::min(range_.min + step, range_.max);
      SizeBindings values;
      for (const Size symbol : output.shape[0].symbols()) {
        const Range range = symbol.range();
        values[symbol] =
            is_mentioned_by(symbol) ? rows : std::clamp(rows + 11, range.min, range.max);
      }
      if (output.shape[0].evaluate(values) == rows) continue;
      refuse("output", output, "whose first axis is not that of the inputs");
    }
  }

  Range range() const { return range_; }

 private:
  bool is_mentioned_by(Size size) const {
    return std::ranges::any_of(symbols_, [&](Size symbol) { return size.mentions(symbol); });
  }

  std::vector<Size> symbols_;
  Range range_ = {0, kUnbounded};
};

}  // namespace

Range batch_range(const manifest::Manifest& manifest) {
  std::vector<const TensorSpec*> inputs;
  for (const TensorSpec& spec : manifest.inputs) {
    if (spec.initial.empty()) inputs.push_back(&spec);
  }
  if (inputs.empty()) throw InputError("the model has no input that must be given");
  Batch batch;
  for (const TensorSpec* spec : inputs) batch.add_input(*spec);
  for (const TensorSpec* spec : inputs) batch.require_only_first("input", *spec);
  for (const TensorSpec& spec : manifest.outputs) {
    batch.require_first(spec);
    batch.require_only_first("output", spec);
  }
  return batch.range();
}

}  // namespace graphc
