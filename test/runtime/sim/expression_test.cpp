// The same source, run by the simulator and by the host.
#include <limits>

#include "test/runtime/sim/harness.h"
#include "test/runtime/sim/kernels/expressions.h"

namespace graphc::sim_test {
namespace {

template <typename T>
std::vector<T> interesting_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {0, 1, 2, 3, 7, 100, Limits::max(), Limits::min(), Limits::lowest()};
  values.push_back(static_cast<T>(-1));
  if constexpr (std::is_integral_v<T>) {
    for (const uint64_t bits : random_bits(30, 1)) values.push_back(static_cast<T>(bits));
    for (const uint64_t bits : random_bits(9, 2))
      values.push_back(static_cast<T>(bits) >> bits % 7);
  } else {
    values.insert(values.end(), {-0.0, 0.5, -2.5, 3.5, 65504, 65520, 2049, 1e-7, 3e-5, 1e10, -1e30,
                                 Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN(),
                                 Limits::denorm_min()});
    for (const uint64_t bits : random_bits(40, 1)) {
      values.push_back(std::ldexp(static_cast<T>(static_cast<int64_t>(bits)), -56 - bits % 14));
    }
  }
  return values;
}

// Counts the floats in between, so infinity is one step past the largest number.
template <typename T>
bool agrees(T actual, T expected, int ulps) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(expected) || std::isnan(actual))
      return std::isnan(expected) && std::isnan(actual);
    if (std::signbit(actual) != std::signbit(expected)) return false;
    for (; ulps > 0; --ulps) actual = std::nextafter(actual, expected);
  }
  return actual == expected;
}

// On every pair of interesting values. Their number leaves the last warp partly idle.
template <typename In, typename Out>
void compare(const Module& module, const char* kernel, void (*on_host)(In, In, Out*),
             int ulps = 0) {
  std::vector<In> a, b;
  const std::vector<In> values = interesting_values<In>();
  for (const In first : values) {
    a.insert(a.end(), values.size(), first);
    b.insert(b.end(), values.begin(), values.end());
  }
  std::vector<Out> expected(a.size() * kMaxResults);
  const CUdeviceptr out = upload(expected);
  module.run(kernel, {.blocks = static_cast<unsigned>(a.size() / 64 + 1), .threads = 64}, upload(a),
             upload(b), out, static_cast<int>(a.size()));
  const std::vector<Out> actual = download<Out>(out, expected.size());

  for (size_t i = 0; i < a.size(); ++i) on_host(a[i], b[i], &expected[i * kMaxResults]);
  int wrong = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (agrees(actual[i], expected[i], ulps) || ++wrong > 10) continue;
    UNSCOPED_INFO(kernel << " result " << i % kMaxResults << " of " << +a[i / kMaxResults] << ", "
                         << +b[i / kMaxResults] << " is " << actual[i] << ", not " << expected[i]);
  }
  CHECK(wrong == 0);
}

}  // namespace

TEST_CASE("integer expressions of every width match the host") {
  const Context context;
  const Module module(ptx_of("kernels/expressions.cu"));
  compare(module, "s8", integer_expressions<int8_t, uint8_t>);
  compare(module, "u8", integer_expressions<uint8_t, uint8_t>);
  compare(module, "s16", integer_expressions<int16_t, uint16_t>);
  compare(module, "u16", integer_expressions<uint16_t, uint16_t>);
  compare(module, "s32", integer_expressions<int32_t, uint32_t>);
  compare(module, "u32", integer_expressions<uint32_t, uint32_t>);
  compare(module, "s64", integer_expressions<int64_t, uint64_t>);
  compare(module, "u64", integer_expressions<uint64_t, uint64_t>);
}

TEST_CASE("float expressions match the host") {
  const Context context;
  const Module module(ptx_of("kernels/expressions.cu"));
  compare(module, "exact_f32", exact_expressions<float, double>);
  compare(module, "exact_f64", exact_expressions<double, float>);
  compare(module, "halves", half_expressions);
  // Each side's library is allowed a few units in the last place.
  compare(module, "library_f32", library_expressions<float>, 6);
  compare(module, "library_f64", library_expressions<double>, 6);
}

}  // namespace graphc::sim_test
