#include "core/tensor/compare.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/support/error.h"

namespace graphc {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

DType as_saved(DType dtype) {
  return dtype == DType::kBF16 ? DType::kF32 : dtype;
}

// An error is a share of the output's largest magnitude, but of at most kReach times the element's
// own or the typical one. For normally distributed values, that limit is seldom reached.
constexpr double kReach = 4;
// Magnitudes that stand this far above all others and above 1 are masks, or marks for no data.
constexpr double kGap = 32;
// Less than this share of the largest magnitude, or of kLoudest, is what rounding leaves of a zero.
constexpr double kNoise = 1e-6;
constexpr double kLoudest = 100;

double largest_below(std::span<const double> magnitudes, double limit) {
  double largest = 0;
  for (const double magnitude : magnitudes) {
    if (magnitude < limit) largest = std::max(largest, magnitude);
  }
  return largest;
}

// The size that each element's error is a share of. test/support/closeness.py has the same rule.
class Yardsticks {
 public:
  explicit Yardsticks(const Tensor& expected)
      : row_length_(expected.shape().empty() ? 1 : expected.shape().back()),
        magnitudes_(expected.element_count()) {
    for (int64_t position = 0; position < std::ssize(magnitudes_); ++position) {
      magnitudes_[position] = std::abs(expected.at(position).as_double());
    }
    top_ = largest_below(magnitudes_, kInfinity);
    noise_ = kNoise * std::min(top_, kLoudest);
    while (true) {
      const double below = largest_below(magnitudes_, top_ / kReach);
      if (top_ < kGap * std::max(below, 1.0)) break;
      top_ = below < noise_ ? 0 : below;
    }
    typical_ = typical(magnitudes_);
  }

  double at(int64_t position) {
    const double own = magnitudes_[position];
    if (top_ == 0) return std::max(own, 1.0);
    // Rows of one output may differ in kind, as a detector's boxes and its scores do.
    if (const int64_t row = position / row_length_; row != row_) {
      row_ = row;
      typical_of_row_ = typical(std::span(magnitudes_).subspan(row * row_length_, row_length_));
    }
    const double usual = std::max({own < noise_ ? 0 : own, typical_, typical_of_row_});
    return std::max(own, std::min(kReach * usual, top_));
  }

 private:
  // The upper quartile without zeros and masks, and less if zeros prevail.
  double typical(std::span<const double> magnitudes) const {
    std::vector<double> values;
    double unmasked = 0;
    for (const double magnitude : magnitudes) {
      unmasked += magnitude <= top_ ? 1 : 0;
      if (magnitude <= top_ && magnitude >= noise_ && magnitude > 0) values.push_back(magnitude);
    }
    if (values.empty()) return 0;
    const auto quartile = values.begin() + (std::ssize(values) - 1) * 3 / 4;
    std::ranges::nth_element(values, quartile);
    return *quartile * std::sqrt(std::min(2 * static_cast<double>(values.size()) / unmasked, 1.0));
  }

  int64_t row_length_;
  std::vector<double> magnitudes_;
  double top_ = 0;  // the largest magnitude that is no mask
  double noise_ = 0;
  double typical_ = 0;
  int64_t row_ = -1;
  double typical_of_row_ = 0;
};

bool holds_every_value(DType wide, DType narrow) {
  if (byte_width(wide) <= byte_width(narrow)) return false;
  if (is_float(narrow)) return is_float(wide);
  return !is_signed_integer(narrow) || !is_unsigned_integer(wide);
}

double difference(Scalar got, Scalar expected) {
  if (!is_float(expected.dtype())) return got == expected ? 0 : kInfinity;
  const double a = got.as_double();
  const double b = expected.as_double();
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : kInfinity;
}

std::string index_text(int64_t position, const std::vector<int64_t>& shape) {
  std::string text;
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    text.insert(0, (axis > 0 ? ", " : "") + std::to_string(position % shape[axis]));
  }
  return "[" + text + "]";
}

}  // namespace

Comparison compare_tensors(const Tensor& got, const Tensor& expected, double tolerance) {
  if (as_saved(got.dtype()) != as_saved(expected.dtype()) || got.shape() != expected.shape()) {
    return {false, kInfinity,
            fmt::format("{}, expected {}", got.type_string(), expected.type_string())};
  }
  if (got == expected) return {true, 0, "equal"};
  Yardsticks yardsticks(expected);
  const int64_t count = got.element_count();
  double worst = 0;
  int64_t worst_position = 0;
  int64_t off = 0;
  for (int64_t position = 0; position < count; ++position) {
    double error = difference(got.at(position), expected.at(position));
    if (error > 0 && error < kInfinity) error /= yardsticks.at(position);
    if (error > tolerance || error == kInfinity) ++off;
    if (error > worst) {
      worst = error;
      worst_position = position;
    }
  }
  if (worst == 0) return {true, 0, "equal"};
  std::string summary =
      fmt::format("{} at {}: {}, expected {}",
                  worst == kInfinity ? "differs" : fmt::format("error {:.1e}", worst),
                  index_text(worst_position, got.shape()), got.at(worst_position).to_string(),
                  expected.at(worst_position).to_string());
  if (off > 0) summary += fmt::format(" ({} of {} elements are off)", off, count);
  return {off == 0, worst, summary};
}

Comparison compare_with_reference(const Tensor& got, const Tensor& reference, double tolerance) {
  const DType dtype = reference.dtype();
  // NumPy's default type stands for i64 too, exactly as far as counts and indices go.
  const bool widens =
      holds_every_value(dtype, got.dtype()) || (dtype == DType::kF64 && got.dtype() == DType::kI64);
  if (!widens || got.shape() != reference.shape())
    return compare_tensors(got, reference, tolerance);
  Tensor wide = Tensor::zeros(dtype, got.shape());
  for (int64_t position = 0; position < got.element_count(); ++position) {
    wide.set(position, got.at(position));
  }
  return compare_tensors(wide, reference, is_float(got.dtype()) ? tolerance : 0);
}

double default_tolerance(std::string_view precision, DType dtype) {
  if (precision == "bf16" || dtype == DType::kBF16) return 1e-1;
  if (precision == "fp16" || dtype == DType::kF16) return 2e-2;
  return precision == "tf32" ? 1e-2 : 1e-4;
}

}  // namespace graphc
