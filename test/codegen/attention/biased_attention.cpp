#include "test/codegen/attention/biased_attention.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "core/support/files.h"
#include "core/tensor/half.h"

namespace graphc::test {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLowest = std::numeric_limits<float>::lowest();

const char* element_name(DType dtype) {
  if (dtype == DType::kF32) return "float";
  return dtype == DType::kF16 ? "half" : "bfloat16";
}

// Sixteenths from -1 to 1, which every element type holds, and whose products add up exactly.
float random_value(std::minstd_rand& random) {
  return static_cast<float>(random() % 33) / 16 - 1;
}

// Fills `stored`, and returns the values that the kernel should see.
std::vector<double> fill_lines(Tensor& stored, DType dtype, int batch, int lines, int depth,
                               std::minstd_rand& random) {
  stored = Tensor::zeros(dtype, {batch, lines, depth});
  std::vector<double> seen;
  for (int64_t at = 0; at < stored.element_count(); ++at) {
    const float value = random_value(random);
    seen.push_back(at / depth % lines % 29 == 6 ? 0 : value);
    if (dtype == DType::kF32) stored.mutable_data<float>()[at] = value;
    if (dtype == DType::kF16) stored.mutable_data<uint16_t>()[at] = float_to_half(value);
    if (dtype == DType::kBF16) stored.mutable_data<uint16_t>()[at] = float_to_bfloat(value);
  }
  return seen;
}

float awkward_bias(int m, int n, int keys, float ordinary) {
  const bool chosen = n == m * 37 % keys;
  switch (m % 13) {
    case 1: return -kInfinity;
    case 2: return kLowest;
    case 3:  // whole tiles and slices pass before the first finite score
      return n < keys - 2 ? -kInfinity : ordinary;
    case 4: return n > m ? -kInfinity : ordinary;
    case 5: return chosen ? std::nanf("") : ordinary;
    case 6: return chosen ? kInfinity : ordinary;
    case 7: return n % 3 == 1 ? ordinary : kLowest;
    case 8:  // the peak keeps rising, far past where exp overflows
      return 2.0f * static_cast<float>(n);
    case 9: return ordinary - 300;
    case 10: return chosen ? std::nanf("") : -kInfinity;
    case 11: return n % 2 == 0 ? kLowest : -kInfinity;
    default: return ordinary;
  }
}

void softmax(std::vector<double>& row, bool nan_is_zero) {
  double peak = -kInfinity;
  for (const double score : row) peak = std::max(peak, score);
  for (double& score : row) score = std::exp(score - peak);
  const double sum = std::accumulate(row.begin(), row.end(), 0.0);
  for (double& weight : row) weight = nan_is_zero && std::isnan(sum) ? 0 : weight / sum;
}

}  // namespace

std::string AttentionForm::type() const {
  const int widest = std::min(widest_vector, 16 / byte_width(dtype));
  return fmt::format("BiasedAttention<{}, {}, {}, {}, {}, {}, {}, {}>", element_name(dtype),
                     wide_index ? "long long" : "int", depth, value_depth, std::gcd(depth, widest),
                     std::gcd(value_depth, widest), in_memory, nan_rows_are_zero);
}

std::string AttentionForm::kernel_source(const Schedule& schedule) const {
  return fmt::format(
      R"(#include "{0}"
using namespace graphc;
{1}
using Problem = {2};
extern "C" __global__ void __launch_bounds__({3}, 1)
attend(const Problem::Element* q, const Problem::Element* k, const Problem::Element* v,
       const float* bias, float* out, int queries, int keys, int bias_stride, float scale,
       int diagonal, int parts, void* scratch) {{
  {4}(Problem{{{{q, queries}}, {{k, keys}}, {{v, keys}}, bias, bias_stride, scale, diagonal, out}}{5});
}}
)",
      schedule.header, map_file("test/codegen/attention/biased_attention.inc").text(), type(),
      schedule.threads, schedule.function,
      schedule.scratch_bytes > 0 ? ", Split(parts, scratch)" : "");
}

AttentionData::AttentionData(const AttentionForm& form, AttentionExtents extents, Bias kind)
    : extents(extents),
      bias_stride(kind == Bias::kOneRow ? 0 : extents.keys),
      // A power of two leaves the scores exact, and spreads them over a few units.
      scale(form.depth > 32 ? 0.5f : 2.0f),
      // Values are at most 1, so rounding the weights costs at most their relative error.
      tolerance(form.dtype == DType::kF32   ? 2e-6
                : form.dtype == DType::kF16 ? 0x1p-11
                                            : 0x1p-8) {
  const auto [batch, queries, keys, diagonal] = extents;
  std::minstd_rand random(queries + keys);
  const std::vector<double> seen_q = fill_lines(q, form.dtype, batch, queries, form.depth, random);
  const std::vector<double> seen_k = fill_lines(k, form.dtype, batch, keys, form.depth, random);
  const std::vector<double> seen_v =
      fill_lines(v, form.dtype, batch, keys, form.value_depth, random);
  bias = Tensor::zeros(DType::kF32, {kind == Bias::kOneRow ? 1 : queries, keys});
  for (int at = 0; at < bias.element_count(); ++at) {
    bias.mutable_data<float>()[at] = awkward_bias(at / keys, at % keys, keys, random_value(random));
  }
  out = Tensor::zeros(DType::kF32, {batch, queries, form.value_depth});

  std::vector<double> weights(keys);
  for (int64_t row = 0; row < int64_t{batch} * queries; ++row) {
    const int64_t first_key = row / queries * keys;
    const double* query = &seen_q[row * form.depth];
    for (int n = 0; n < keys; ++n) {
      const double* key = &seen_k[(first_key + n) * form.depth];
      const double product = std::inner_product(query, query + form.depth, key, 0.0);
      weights[n] = product * scale + bias.data<float>()[row % queries * bias_stride + n];
      if (n >= row % queries + diagonal) weights[n] = -kInfinity;
    }
    softmax(weights, form.nan_rows_are_zero);
    for (int d = 0; d < form.value_depth; ++d) {
      double& sum = expected.emplace_back(0);
      for (int n = 0; n < keys; ++n) {
        sum += weights[n] * seen_v[(first_key + n) * form.value_depth + d];
      }
    }
  }
}

std::string AttentionData::first_difference() const {
  const int64_t depth = out.element_count() / extents.batch / extents.queries;
  for (int64_t at = 0; at < out.element_count(); ++at) {
    const double got = out.data<float>()[at];
    const double wanted = expected[at];
    if (std::isnan(wanted) ? std::isnan(got) : std::abs(got - wanted) <= tolerance) continue;
    return fmt::format("{} x {} queries x {} keys: row {}, feature {} is {}, not {}", extents.batch,
                       extents.queries, extents.keys, at / depth, at % depth, got, wanted);
  }
  return "";
}

}  // namespace graphc::test
