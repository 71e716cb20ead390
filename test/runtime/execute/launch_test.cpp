// Variants, divisors and scratch.
#include <numeric>

#include "core/support/error.h"
#include "runtime/execute/divisor.h"
#include "test/runtime/handmade_artifact.h"
#include "test/support/catch.h"

namespace graphc::test {
namespace {

const Size n = Size::symbol("n", {0, 1000});

TEST_CASE("a launch takes the first variant whose condition holds") {
  HandmadeArtifact artifact(GENERATE(Device::kCuda, Device::kHost));
  const int x = artifact.input("x", n);
  artifact.steps() = {artifact.add_unless_negative(x, artifact.output("y", n), n, 1)};
  std::vector<manifest::Variant>& variants = artifact.manifest.kernels[0].variants;
  variants = {{"refuse_negative", is_less(n, 2), 1, 1},
              {"add", is_less(n, 3), 1, 2},
              {"refuse_negative", 1, 1, 32}};
  Session session(artifact.load());
  CHECK_THROWS_AS(run(session, {-5}), InputError);
  CHECK(run(session, {-5, -6}) == Ints{-4, -5});
  CHECK_THROWS_AS(run(session, {1, 2, -7}), InputError);
}

TEST_CASE("a divisor's multiplication is exact over its whole range") {
  std::vector<int64_t> values = {3, 7, 641, 1000, 6700417, INT32_MAX};
  for (int64_t power = 2; power < INT32_MAX; power *= 2) {
    values.insert(values.end(), {power - 1, power, power + 1});
  }
  for (const int64_t d : values) {
    const Divisor divisor = divisor_for(static_cast<int32_t>(d));
    const int64_t top = INT32_MAX / d * d;
    for (const int64_t number : {int64_t{0}, d - 1, d, top - 1, top, int64_t{INT32_MAX}}) {
      const uint64_t high = static_cast<uint64_t>(2 * number) * divisor.multiplier >> 32;
      REQUIRE(static_cast<int64_t>(high >> divisor.shift) == number / d);
    }
  }
}

TEST_CASE("blocks meet in the scratch, whose counters are zero even after a failed run") {
  HandmadeArtifact artifact;
  const int x = artifact.input("x", n);
  artifact.steps() = {artifact.sum_quotients(x, artifact.output("y", 1), n, n - 1)};
  Session session(artifact.load(), {.threads = 4});
  for (const int count : {1000, 8, 8, 300}) {
    Ints values(count);
    std::iota(values.begin(), values.end(), 5000);
    int sum = 0;
    for (const int value : values) sum += value / (count - 1);
    CHECK(run(session, values) == Ints{sum});
    values[3] = -1;
    CHECK_THROWS_AS(run(session, values), InputError);
  }
  CHECK(run(session, {9}) == Ints{9});
  session.set_threads(0);
}

}  // namespace
}  // namespace graphc::test
