// Sorts, finding, suppression, Fourier transforms and region pooling. Sizes lie on either side of
// those at which a routine takes one more tile, launch or thread.
#include <fmt/core.h>

#include <cmath>
#include <limits>
#include <random>

#include "core/support/error.h"
#include "test/codegen/kernels/against_evaluator.h"

namespace graphc {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

template <typename Element>
Tensor made_of(std::vector<int64_t> shape, DType dtype, const Element& element) {
  std::mt19937 random(shape.empty() ? 0 : shape.back());
  Tensor tensor = Tensor::zeros(dtype, std::move(shape));
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    tensor.set(i, Scalar::from_double(dtype, element(i, static_cast<double>(random()) / 0x1p32)));
  }
  return tensor;
}

Tensor uniform(std::vector<int64_t> shape, double low, double high, DType dtype = DType::kF32) {
  return made_of(std::move(shape), dtype,
                 [&](int64_t, double share) { return low + (high - low) * share; });
}

// With many ties, both zeros, infinities and NaN.
Tensor keys(std::vector<int64_t> shape, DType dtype = DType::kF32) {
  return made_of(std::move(shape), dtype, [](int64_t i, double share) {
    constexpr double kAwkward[] = {kNan, -0.0, 0.0, kInfinity, -kInfinity, -kNan};
    return i % 997 < 6 ? kAwkward[i % 997] : std::floor(share * 4000 - 2000) / 16;
  });
}

int64_t bytes_moved(const RunStats& stats) {
  return static_cast<int64_t>(stats.simulated->global_load_bytes +
                              stats.simulated->global_store_bytes);
}

TEST_CASE("sorts and selections of any length are stable") {
  const Module module = parse_module(R"(func main(%x: f32[rows, n], %wide: f64[rows, n]) {
    %all: i64[rows, n] = sort %x descending
    %few: i64[rows, min(n, 50)] = sort %x
    %some: i64[rows, min(n, 1500)] = sort %x descending
    %many: i64[rows, min(n, 5000)] = sort %wide
    return %all, %few, %some, %many })");
  std::vector<Tensors> runs;
  for (const auto& [rows, n] : {std::pair<int64_t, int64_t>{2, 0},
                                {0, 5},
                                {3, 1},
                                {3, 33},
                                {2, 4608},
                                {2, 4609},
                                {3, 14000},
                                {1, 100003}}) {
    runs.push_back({keys({rows, n}), keys({rows, n}, DType::kF64)});
  }
  // Each key is better than all before it; then all are equal.
  for (const double slope : {1, 0}) {
    const auto line = [&](int64_t i, double) { return slope * static_cast<double>(i); };
    runs.push_back({made_of({1, 9300}, DType::kF32, line), made_of({1, 9300}, DType::kF64, line)});
  }
  check_on_both(module, runs);
}

TEST_CASE("the host's threads share a selection from one very long row") {
  check_against_evaluator(parse_module(R"(func main(%x: f32[1, 800001]) {
    %top: i64[1, 999] = sort %x  return %top })"),
                          {{keys({1, 800001})}}, {.target = Device::kHost});
}

TEST_CASE("short rows of every kind of key are sorted") {
  const Module module = parse_module(R"(
    func main(%h: f16[5, 7], %b: bool[3, 300], %u: u64[2, 97], %i: i64[1, 2304], %k: i64[n]) {
      %halves: i64[5, 2] = sort %h descending
      %bools: i64[3, 300] = sort %b
      %unsigned: i64[2, 97] = sort %u descending
      %negated = neg %i
      %signed: i64[1, min(n, 2304)] = sort %negated
      return %halves, %bools, %unsigned, %signed })");
  std::vector<Tensors> runs;
  for (const int64_t n : {0, 9, 3000}) {
    runs.push_back({keys({5, 7}, DType::kF16),
                    made_of({3, 300}, DType::kBool, [](int64_t, double x) { return x < 0.5; }),
                    uniform({2, 97}, 0, 1.8e19, DType::kU64), keys({1, 2304}, DType::kI64),
                    Tensor::zeros(DType::kI64, {n})});
  }
  check_on_both(module, runs);
}

TEST_CASE("a selection reads its keys once, in two launches", "[simulator]") {
  Compiled compiled(parse_module(R"(func main(%x: f32[1, 50000]) {
    %top: i64[1, 50] = sort %x descending  return %top })"),
                    {.target = Device::kCuda});
  compiled.run({keys({1, 50000})});
  CHECK(compiled.stats().kernel_launches == 2);
  CHECK(bytes_moved(compiled.stats()) < 5 * 50000);
}

TEST_CASE("find gives the first true positions, and then -1") {
  const Module module = parse_module(R"(func main(%x: f32[n], %wanted: f32[count]) {
    %zero: f32[n] = fill 0
    %chosen = less %zero, %x
    %found: i64[count] = find %chosen
    return %found })");
  std::vector<Tensors> runs;
  for (const int64_t n : {0, 1, 63, 4096, 4097, 13001}) {
    for (const int64_t count : {int64_t{0}, n / 4, n + 3}) {
      runs.push_back({keys({n}), Tensor::zeros(DType::kF32, {count})});
    }
  }
  check_on_both(module, runs);
}

// Corners on a coarse grid, so that some boxes are equal, some empty, and some overlaps are halves.
Tensor boxes(int64_t images, int64_t count, double field) {
  double corner[2] = {};
  return made_of({images, count, 4}, DType::kF32, [&](int64_t i, double share) {
    if (i % 1009 == 1008) return kNan;
    return i % 4 < 2 ? corner[i % 2] = std::floor(share * field)
                     : corner[i % 2] + std::floor(share * 9);
  });
}

constexpr std::string_view kSuppression = R"(
  func main(%boxes: f32[images, n, 4], %scores: f32[images, classes, n], %least: f32[],
            %most: f32[], %wanted: f32[limit]) {
    %floor: f32[images, classes, n] = view %least [0]
    %low = less %scores, %floor
    %candidates = not %low
    %kept: i64[images, classes, min(limit, n)] = suppress %boxes, %scores, %candidates, %most
    return %kept })";

Tensors suppression_inputs(int64_t images, int64_t classes, int64_t n, double field, double least,
                           int64_t limit) {
  const auto scalar = [](double x) { return Tensor::filled(Scalar::from_double(DType::kF32, x)); };
  return {boxes(images, n, field), keys({images, classes, n}), scalar(least), scalar(0.5),
          Tensor::zeros(DType::kF32, {limit})};
}

TEST_CASE("suppression keeps the boxes that no better one hides") {
  check_on_both(parse_module(kSuppression),
                {suppression_inputs(1, 2, 0, 9, 0, 5), suppression_inputs(1, 2, 5, 9, 0, 0),
                 suppression_inputs(1, 1, 1, 9, 0, 5), suppression_inputs(2, 3, 77, 6, -50, 77),
                 suppression_inputs(2, 2, 1100, 12, -kInfinity, 41),
                 suppression_inputs(1, 2, 9000, 30, 120, 100),
                 // More candidates than a tile holds, and more kept ones than a block has threads.
                 suppression_inputs(1, 1, 7001, 9, -kInfinity, 7001)});
}

TEST_CASE("suppression reads little but the scores", "[simulator]") {
  Compiled compiled(parse_module(kSuppression), {.target = Device::kCuda});
  compiled.run(suppression_inputs(1, 4, 3000, 100, 120, 100));
  CHECK(compiled.stats().kernel_launches == 1);
  CHECK(bytes_moved(compiled.stats()) < 12 * 4 * 3000);
}

TEST_CASE("Fourier transforms of known lengths") {
  // One launch with every radix; two and three launches; small primes, and a large one.
  const Module module = parse_module(R"(
    func main(%one: f32[rows, 1, 2], %real: f32[rows, 800, 1], %long: f64[rows, 4410, 2],
              %longer: f32[1, 9, 1], %prime: f32[rows, 53, 1]) {
      %f: f32[rows, 518, 2] = fourier %real length [1034]
      %a: f32[rows, 1, 2] = fourier %one length [1]
      %b: f32[rows, 840, 2] = fourier %real length [840]
      %c: f64[rows, 4410, 1] = fourier %long length [4410] inverse
      %d: f32[1, 100001, 2] = fourier %longer length [292500]
      %e: f32[rows, 27, 2] = fourier %prime length [53] inverse
      return %a, %b, %c, %d, %e, %f })");
  const auto inputs = [](int64_t rows) {
    return Tensors{uniform({rows, 1, 2}, -1, 1), uniform({rows, 800, 1}, -1, 1),
                   uniform({rows, 4410, 2}, -1, 1, DType::kF64), uniform({1, 9, 1}, -1, 1),
                   uniform({rows, 53, 1}, -1, 1)};
  };
  check_on_both(module, {inputs(3)});
}

TEST_CASE("Fourier transforms of any length") {
  const Module module = parse_module(R"(symbol n [1..]
    func main(%z: f32[rows, n, 2], %x: f32[rows, n, 1]) {
      %back: f32[rows, n, 2] = fourier %z length [n] inverse
      %half: f32[rows, n//2 + 1, 2] = fourier %x length [n]
      return %back, %half })");
  std::vector<Tensors> runs;
  for (const auto& [rows, n] : {std::pair<int64_t, int64_t>{0, 8},
                                {2, 1},
                                {19, 2},
                                {17, 22},
                                {4, 105},
                                {2, 1024},
                                {2, 1021},
                                {1, 1025}}) {
    runs.push_back({uniform({rows, n, 2}, -1, 1), uniform({rows, n, 1}, -1, 1)});
  }
  // It spoils its own row alone.
  runs[3][0].set(2 * 22 * 5, Scalar::from_double(DType::kF32, kNan));
  runs[3][0].set(2 * 22 * 5 + 1, Scalar::from_double(DType::kF32, kNan));
  check_on_both(module, runs);
}

TEST_CASE("a Fourier transform takes n log n operations, and whole sectors", "[simulator]") {
  Compiled compiled(parse_module(R"(func main(%x: f32[4, 1024, 2]) {
    %y: f32[4, 1024, 2] = fourier %x length [1024]  return %y })"),
                    {.target = Device::kCuda});
  compiled.run({uniform({4, 1024, 2}, -1, 1)});
  CHECK(compiled.stats().simulated->scalar_flops < 4 * 10 * 1024 * 10);
  CHECK(compiled.stats().simulated->sector_efficiency() == 1);
  CHECK(bytes_moved(compiled.stats()) == 2 * 4 * 1024 * 8);
}

Module pooling(std::string_view type, int channels, std::string_view how) {
  return parse_module(fmt::format(R"(
    func main(%x: {0}[2, height, 6, {1}], %regions: f32[n, 4], %images: i64[n]) {{
      %y: {0}[n, 2, 3, {1}] = pool_regions %x, %regions, %images {2}
      return %y }})",
                                  type, channels, how));
}

// They reach past every edge. Some are empty, inverted, huge or not numbers.
Tensor regions(int64_t count) {
  return made_of({count, 4}, DType::kF32, [](int64_t i, double share) {
    constexpr double kAwkward[] = {1,  1, 0,    2, 3, 3, -1, 1, -90, 0,
                                   99, 1, kNan, 0, 1, 1, 0,  0, 1,   1e9};
    return i < std::ssize(kAwkward) ? kAwkward[i] : i % 4 < 2 ? 9 * share - 3 : 3 * share;
  });
}

TEST_CASE("regions are pooled, whatever their size and place") {
  const auto [type, channels, how] = GENERATE(std::tuple(DType::kF32, 75, "by add samples 0"),
                                              std::tuple(DType::kF32, 128, "by max samples 0"),
                                              std::tuple(DType::kF16, 24, "by add samples 2"));
  std::vector<Tensors> runs;
  for (const auto& [height, n] : {std::pair<int64_t, int64_t>{5, 21}, {1, 9}, {0, 7}, {5, 0}}) {
    runs.push_back({uniform({2, height, 6, channels}, -2, 1, type), regions(n),
                    uniform({n}, 0, 2, DType::kI64)});
  }
  check_on_both(pooling(to_string(type), channels, how), runs, type == DType::kF16 ? 1e-3 : 1e-5);
}

TEST_CASE("a region of an image that is not there fails the run") {
  for (const Device target : {Device::kCuda, Device::kHost}) {
    Compiled compiled(pooling("f32", 4, "by add samples 1"), {.target = target});
    for (const double image : {-1, 2}) {
      CHECK_THROWS_AS(compiled.run({uniform({2, 3, 6, 4}, 0, 1), regions(1),
                                    uniform({1}, image, image, DType::kI64)}),
                      InputError);
    }
  }
}

TEST_CASE("regions are read in whole sectors", "[simulator]") {
  Compiled compiled(pooling("f32", 256, "by add samples 2"), {.target = Device::kCuda});
  compiled.run(
      {uniform({2, 9, 6, 256}, 0, 1), uniform({8, 4}, 0.5, 1.5), uniform({8}, 0, 2, DType::kI64)});
  CHECK(compiled.stats().simulated->sector_efficiency() > 0.95);
  CHECK(compiled.stats().simulated->warp_instructions < 2 * 8 * 6 * 256);
}

}  // namespace
}  // namespace graphc
