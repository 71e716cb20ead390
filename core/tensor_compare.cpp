#include "core/tensor_compare.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/error.h"

namespace graphc {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

DType as_saved(DType dtype) {
  return dtype == DType::kBF16 ? DType::kF32 : dtype;
}

double largest_magnitude(const Tensor& tensor) {
  double largest = 0;
  for (int64_t position = 0; position < tensor.element_count(); ++position) {
    const double value = tensor.at(position).as_double();
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest > 0 ? largest : 1;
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
  const double scale = largest_magnitude(expected);
  const int64_t count = got.element_count();
  double worst = 0;
  int64_t worst_position = 0;
  int64_t off = 0;
  for (int64_t position = 0; position < count; ++position) {
    const double error = difference(got.at(position), expected.at(position)) / scale;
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

double default_tolerance(std::string_view precision, DType dtype) {
  if (precision == "bf16" || dtype == DType::kBF16) return 1e-1;
  if (precision == "fp16" || dtype == DType::kF16) return 2e-2;
  return precision == "tf32" ? 1e-2 : 1e-4;
}

}  // namespace graphc
