// Generated kernels against the reference evaluator, on the simulator and on the host.
// GRAPHC_TEST_SEEDS asks for more random graphs.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "codegen/program/generate.h"
#include "core/support/error.h"
#include "ir/builder/builder.h"
#include "ir/eval/evaluator.h"
#include "ir/ops/reductions.h"
#include "ir/text/text.h"
#include "runtime/session/session.h"
#include "test/codegen/kernels/against_evaluator.h"
#include "test/passes/random_graph.h"
#include "test/support/catch.h"
#include "test/support/device.h"

namespace graphc {
namespace {

// Values in [-2, 2) that repeat, so that sorts and maxima meet ties.
Tensor pattern(std::vector<int64_t> shape, DType dtype = DType::kF32) {
  Tensor tensor = Tensor::zeros(dtype, std::move(shape));
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    tensor.set(i, Scalar::from_double(dtype, static_cast<double>(i * 37 % 101) / 25.25 - 2));
  }
  return tensor;
}

Tensor integers(const std::vector<int64_t>& values) {
  return Tensor::from_vector(DType::kI64, {static_cast<int64_t>(values.size())}, values);
}

// Every elementwise operator that takes the type, on every pair of awkward values.
void check_elementwise(DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::vector<Scalar> values = {Scalar::lowest(dtype), Scalar::highest(dtype)};
  for (const double value : {0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, kInfinity - kInfinity}) {
    values.push_back(Scalar::from_double(dtype, value));
  }
  const auto count = static_cast<int64_t>(values.size());
  Tensors arguments = {Tensor::zeros(dtype, {count * count}),
                       Tensor::zeros(dtype, {count * count})};
  for (int64_t i = 0; i < count * count; ++i) {
    arguments[0].set(i, values[i / count]);
    arguments[1].set(i, values[i % count]);
  }

  Builder b;
  const Value x = b.parameter("x", {dtype, {count * count}});
  const Value y = b.parameter("y", {dtype, {count * count}});
  std::vector<Value> computed;
  std::vector<Value> compared;
  std::vector<Value> converted;
  for (auto op = Op::kNeg; op < Op::kSelect; op = static_cast<Op>(static_cast<int>(op) + 1)) {
    if (!accepts(info(op).domain, dtype)) continue;
    const bool refuses_zero = is_integer(dtype) && (op == Op::kDiv || op == Op::kRem);
    const Value second = refuses_zero ? b.select(b.equal(y, 0), 2, y) : y;
    const Value result = info(op).operands == 1 ? b.unary(op, x) : b.binary(op, x, second);
    (info(op).compares ? compared : computed).push_back(result);
  }
  for (const DType to : {DType::kBool, DType::kI8, DType::kU16, DType::kI32, DType::kU64}) {
    converted.push_back(b.cast(b.cast(x, to), DType::kI64));
  }
  const FunctionRef main =
      b.finish({b.concat(computed, 0), b.concat(compared, 0), b.concat(converted, 0)});
  check_on_both({main, {{"x"}, {"y"}}, {"computed", "compared", "converted"}}, {arguments},
                is_half(dtype) ? 1e-3 : 1e-6);
}

TEST_CASE("elementwise operators mean what the evaluator means") {
  check_elementwise(GENERATE(DType::kBool, DType::kI8, DType::kU32, DType::kI64, DType::kF16,
                             DType::kF32, DType::kF64));
}

TEST_CASE("rows of any length are reduced and normalized") {
  const std::string width = GENERATE("3", "40", "1000", "5000", "w");
  const Module module = parse_module(fmt::format(R"(func main(%x: f32[n, {0}]) {{
    %top: f32[n] = reduce %x by max
    %tops: f32[n, {0}] = view %top [i0]
    %e = sub %x, %tops
    %p = exp %e
    %sum: f32[n] = reduce %p by add
    %sums: f32[n, {0}] = view %sum [i0]
    %softmax = div %p, %sums
    %t: f32[{0}, n] = view %x [i0 + {0}*i1]
    %columns: f32[{0}] = reduce %t by min
    return %softmax, %columns }})",
                                                 width));
  std::vector<Tensors> runs;
  for (const int64_t rows : {0, 1, 7}) {
    runs.push_back({pattern({rows, width == "w" ? 37 * (rows % 2) : std::stoll(width)})});
  }
  runs.push_back({pattern({2, width == "w" ? 0 : std::stoll(width)})});
  check_on_both(module, runs);
}

TEST_CASE("depthwise convolutions and odd-width projections take their packed weights") {
  Builder b;
  const Value x = b.parameter("x", {DType::kF32, {Size::symbol("n"), 5, 6, 128}});
  const Value depthwise =
      b.conv(x, b.constant(pattern({128, 3, 3, 1})), {{2, 1}, {1, 1}, {1, 1}, 128}, {1, 1});
  const Value shifted = b.max(b.add(depthwise, b.constant(pattern({128}))), 0);
  const Value y = b.matmul(shifted, b.constant(pattern({128, 13})));
  check_on_both({b.finish({y}), {{"x"}}, {"y"}}, {{pattern({2, 5, 6, 128})}});
}

TEST_CASE("attention keeps the meaning of masks, with grouped heads and an epilogue") {
  enum class Guard { kNone, kNan, kMasked };
  const Guard guard = GENERATE(Guard::kNone, Guard::kNan, Guard::kMasked);
  const DType dtype = guard == Guard::kNone ? DType::kF16 : DType::kF32;
  constexpr double kMasked = -std::numeric_limits<double>::infinity();
  const Size queries = Size::symbol("queries");
  const Size keys = Size::symbol("keys");
  Builder b;
  const Value q = b.parameter("q", {dtype, {2, 2, queries, 12}});
  const Value k = b.parameter("k", {dtype, {2, 1, keys, 12}});
  const Value v = b.parameter("v", {dtype, {2, 1, keys, 8}});
  const Value scores = b.mul(b.matmul(q, b.move_axis(k, -1, -2), DType::kF32), 0.3);
  // The first query sees no key at all.
  const Value seen = b.less(b.iota({queries, keys}, 1), b.mul(b.iota({queries, keys}, 0), 3));
  const Value logits = b.select(seen, scores, kMasked);
  Value p = ops::softmax(b, logits, -1);
  if (guard == Guard::kNan) p = b.select(b.not_equal(p, p), 0, p);
  if (guard == Guard::kMasked)
    p = b.select(ops::all(b, b.equal(logits, kMasked), {-1}, true), 0, p);
  const Value y = b.add(b.matmul(b.cast(p, dtype), v), 1);
  const Module module{b.finish({y}), {{"q"}, {"k"}, {"v"}}, {"y"}};

  std::vector<Tensors> runs;
  for (const auto& [m, n] : {std::pair{37, 75}, {2, 1}, {3, 0}}) {
    runs.push_back({pattern({2, 2, m, 12}, dtype), pattern({2, 1, n, 12}, dtype),
                    pattern({2, 1, n, 8}, dtype)});
  }
  runs[0][0].set(50, Scalar::from_double(dtype, std::nan("")));
  check_on_both(module, runs, is_half(dtype) ? 2e-3 : 1e-5);
  CHECK(Compiled(module, {}).manifest().kernels.size() == 1);
}

TEST_CASE("softmaxes may alternate with products any number of times") {
  const int softmaxes = GENERATE(2, 3);
  Builder b;
  const Value x = b.parameter("x", {DType::kF32, {16, 16}});
  Value y = b.matmul(x, x);
  for (int i = 0; i < softmaxes; ++i) y = b.matmul(ops::softmax(b, b.mul(y, 0.5), -1), x);
  check_on_both({b.finish({y}), {{"x"}}, {"y"}}, {{pattern({16, 16})}});
}

TEST_CASE("scans and stable sorts handle ragged rows") {
  const Module module = parse_module(R"(func main(%x: f32[2, n], %k: i8[2, n]) {
    %sums = scan %x by add
    %tops = scan %k by max
    %up: i64[2, n] = sort %x
    %down: i64[2, n] = sort %k descending
    return %sums, %tops, %up, %down })");
  std::vector<Tensors> runs;
  for (const int64_t n : {1, 32, 333})
    runs.push_back({pattern({2, n}), pattern({2, n}, DType::kI8)});
  runs[2][0].set(5, Scalar::from_double(DType::kF32, std::nan("")));
  check_on_both(module, runs);
}

TEST_CASE("colliding scatters combine") {
  const Module module = parse_module(R"(
    func main(%x: f32[4], %u: f32[n], %h: f16[4], %v: f16[n], %i: i64[n]) {
      %sum = scatter %x, %u, %i axes [*] by add
      %product = scatter %x, %u, %i axes [*] by mul
      %top = scatter %h, %v, %i axes [*] by max
      return %sum, %product, %top, %x })");
  check_on_both(module, {{pattern({4}), pattern({6}), pattern({4}, DType::kF16),
                          pattern({6}, DType::kF16), integers({0, -1, 3, 0, 2, -4})}});
}

TEST_CASE("an index out of range fails the run") {
  const std::string work =
      GENERATE("%y: f32[2] = gather %x, %i axes [*]",
               "%g: f32[2] = gather %x, %i axes [*]  %y: f32[] = reduce %g by add",
               "%y = scatter %x, %u, %i axes [*]", "%y = scatter %x, %u, %i axes [*] by add",
               "%y = scatter %x, %u, %i axes [*] by max",
               // In a matmul's epilogue.
               R"(%a: f32[2, 2] = view %u [i1]  %p: f32[2, 2] = matmul %a, %a
         %j: i64[2, 2] = view %i [i1]  %g: f32[2, 2] = gather %x, %j axes [*]  %y = add %p, %g)");
  const Device target = GENERATE(Device::kCuda, Device::kHost);
  CAPTURE(work, to_string(target));
  const Module module =
      parse_module("func main(%x: f32[n], %u: f32[2], %i: i64[2]) { " + work + " return %y }");
  Compiled compiled(module, {.target = target});
  const auto arguments = [](int64_t length, int64_t index) {
    return Tensors{pattern({length}), pattern({2}), integers({0, index})};
  };
  // The last three would be in range if they were cut to 32 bits.
  for (const int64_t index : {int64_t{3}, int64_t{-4}, INT64_MAX, INT64_MIN, int64_t{1} << 32}) {
    CHECK_THROWS_WITH(compiled.run(arguments(3, index)), ContainsSubstring("out of range"));
  }
  CHECK_THROWS_WITH(compiled.run(arguments(0, 0)), ContainsSubstring("out of range"));
  const Tensor expected = evaluate(*module.main, arguments(3, -1))[0];
  CHECK(compare_tensors(compiled.run(arguments(3, -1))[0], expected, 1e-6).matches);
}

TEST_CASE("states are updated in place, and swapped safely") {
  Compiled compiled(parse_module(R"(
    func main(%i: i64[1], %u: f32[1], state %cache: f32[3] = f32[3] {0, 0, 0},
              state %a: f32[2] = f32[2] {1, 1}, state %b: f32[2] = f32[2] {2, 2}) {
      %next = scatter %cache, %u, %i axes [*]
      %total: f32[] = reduce %next by add
      return %total, %a, state %next, state %b, state %a })"),
                    {});
  const Tensor five = Tensor::filled(Scalar::from_double(DType::kF32, 5), {1});
  for (const int64_t step : {0, 1, 2}) {
    const Tensors results = compiled.run({integers({step}), five});
    CHECK(results[0].at(0).as_int() == 5 * (step + 1));
    CHECK(results[1].at(0).as_int() == 1 + step % 2);
  }
  const manifest::Function& main = compiled.manifest().functions[0];
  for (const manifest::Step& step : main.steps) {
    const auto* copy = std::get_if<manifest::Copy>(&step.action);
    CHECK((copy == nullptr || main.buffers[copy->from].name != "cache"));
  }
}

TEST_CASE("loops carry, swap and stack their values") {
  Builder b;
  const Value x = b.parameter("x", {DType::kF32, {Size::symbol("n"), 3}});
  const std::vector<Value> start = {b.fill(DType::kF32, 1, {3}), b.fill(DType::kF32, 0, {3})};
  std::vector<Value> results =
      b.for_loop(x.size(0), start, [&](Size step, const std::vector<Value>& v) {
        return std::vector{b.add(v[1], b.take(x, b.size_scalar(step), 0)), v[0], v[1]};
      });
  results.push_back(b.while_loop({b.fill(DType::kBool, 1), b.fill(DType::kF32, 1)},
                                 [&](const std::vector<Value>& v) {
                                   const Value doubled = b.mul(v[1], 2);
                                   return std::vector{b.less(doubled, 100), doubled};
                                 })[1]);
  check_on_both({b.finish(results), {{"x"}}, {"a", "b", "history", "power"}},
                {{pattern({0, 3})}, {pattern({5, 3})}});
}

TEST_CASE("32-bit indices are checked at launch, and widen where sizes call for it") {
  const std::string body = R"(func main(%x: f32[n]) {
    %wide: f32[n, 1048576] = view %x [i0]
    %y = exp %wide
    return %y })";
  const auto is_wide = [](const std::string& text, bool asked) {
    Module module = parse_module(text);
    run_passes(module, {});
    return generate(module, {.wide_index = asked}).manifest.kernels[0].wide_index;
  };
  CHECK_FALSE(is_wide("symbol n [1..64] " + body, false));
  CHECK(is_wide("symbol n [1..4096] " + body, false));
  CHECK(is_wide(body, true));
  CHECK_THROWS_WITH(Compiled(parse_module(body), {}).run({pattern({2048})}),
                    ContainsSubstring("--wide-index"));
}

// 2^31 + 2^20 bytes, all 0 but for the ends of its rows, so that few pages are ever touched.
Tensor past_2_to_31() {
  constexpr int64_t kRows = 2049;
  constexpr int64_t kWidth = 1 << 20;
  Tensor tensor = Tensor::zeros(DType::kU8, {kRows, kWidth});
  auto* bytes = tensor.mutable_data<uint8_t>();
  for (int64_t row = 0; row < kRows; ++row) {
    for (int64_t column = 0; column < 64; ++column) {
      bytes[row * kWidth + column] = 1 + (row * 7 + column) % 199;
    }
  }
  bytes[kRows * kWidth - 1] = 255;
  return tensor;
}

TEST_CASE("kernels address a tensor past 2^31 elements") {
  const std::string rows = GENERATE("2049", "n");
  const Module module = parse_module(fmt::format(R"(symbol n [2049..]
    func main(%x: u8[{0}, 1048576], %r: i64[3], %c: i64[3]) {{
      %heads: u8[{0}, 16] = view %x [1048576*i0 + i1]
      %mapped = not %heads
      %rows: u8[{0}] = reduce %heads by max
      %scanned = scan %heads by add
      %gathered: u8[3] = gather %x, %r, %c axes [*, *]
      %bytes: u8[33, 64] = view %x [67108864*i0 + i1]
      %a: f32[33, 64] = cast %bytes
      %b: f32[64, 33] = view %a [i0 + 64*i1]
      %product: f32[33, 33] = matmul %a, %b
      return %mapped, %rows, %scanned, %gathered, %product }})",
                                                 rows));
  const Tensors arguments = {past_2_to_31(), integers({2048, -1, 5}), integers({3, -1, 9})};
  for (const Device target : {Device::kCuda, Device::kHost}) {
    check_against_evaluator(module, {arguments}, {.target = target, .wide_index = rows == "n"});
  }
}

void check_scatter_past_2_to_31(Device target) {
  const std::string rows = GENERATE("2049", "n");
  const Module module = parse_module(fmt::format(R"(symbol n [2049..]
    func main(%x: u8[{0}, 1048576], %r: i64[3], %c: i64[3], %u: u8[3]) {{
      %updated = scatter %x, %u, %r, %c axes [*, *] by add
      %scattered: u8[{0}, 16] = view %updated [1048576*i0 + i1]
      return %scattered }})",
                                                 rows));
  const Tensors arguments = {past_2_to_31(), integers({2048, -1, 5}), integers({3, -1, 9}),
                             Tensor::from_vector<uint8_t>(DType::kU8, {3}, {10, 20, 30})};
  check_against_evaluator(module, {arguments}, {.target = target, .wide_index = rows == "n"});
}

// The simulator would take minutes over so much memory.
bool is_gpu_with_room_for(size_t gibibytes) {
  if (test::on_simulator()) return false;
  const std::shared_ptr<const Gpu> gpu = Gpu::open(DeviceChoice::kCuda);
  size_t free = 0, total = 0;
  gpu->in_context([&] {
    const auto get_info = gpu->driver().library().get<decltype(cuMemGetInfo)>("cuMemGetInfo_v2");
    gpu->driver().check(get_info(&free, &total), "cuMemGetInfo");
  });
  if (free >> 30 >= gibibytes) return true;
  WARN("skipped: it needs " << gibibytes << " GiB of the GPU's memory, of which " << (free >> 30)
                            << " are free");
  return false;
}

TEST_CASE("the host and a real GPU scatter past 2^31 elements") {
  check_scatter_past_2_to_31(Device::kHost);
  if (is_gpu_with_room_for(11)) check_scatter_past_2_to_31(Device::kCuda);
}

// A scatter copies its operand, which takes the simulator minutes and over 10 GB.
TEST_CASE("CUDA scatters past 2^31 elements", "[.exhaustive]") {
  check_scatter_past_2_to_31(Device::kCuda);
}

TEST_CASE("loops run past 2^31 elements") {
  const Module module = parse_module(R"(func main(%x: u8[2049, 1048576]) {
    %inverted = not %x
    %top: u8[] = reduce %x by max axes 2
    return %inverted, %top })");
  const Device target = GENERATE(Device::kCuda, Device::kHost);
  if (target == Device::kCuda && !is_gpu_with_room_for(5)) return;
  const Tensor x = past_2_to_31();
  const Tensors results = Compiled(module, {.target = target}).run({x});
  const auto is_inverse = [](std::byte a, std::byte b) { return a == ~b; };
  CHECK(std::ranges::equal(results[0].bytes().last(3 << 20), x.bytes().last(3 << 20), is_inverse));
  CHECK(results[1].at(0).as_int() == 255);
}

TEST_CASE("an index tensor's values pass 2^31 within one vector") {
  const Module module = parse_module(R"(symbol n [1..4]
    func main(%x: i64[n, 16]) {
      %steps: i64[n, 16] = index [i0 + 2147483647*i1]
      %y = add %x, %steps
      return %y })");
  check_on_both(module, {{pattern({2, 16}, DType::kI64)}});
}

TEST_CASE("random graphs compile to the same results") {
  const char* given = std::getenv("GRAPHC_TEST_SEEDS");
  for (int seed = 0; seed < (given != nullptr ? std::stoi(given) : 16); ++seed) {
    CAPTURE(seed);
    const Module module = test::random_module(seed, 4 + seed % 9, seed % 4 == 1 ? 20 : 0);
    const GenerateOptions options{.target = seed % 4 == 3 ? Device::kHost : Device::kCuda,
                                  .wide_index = seed % 8 == 2};
    check_against_evaluator(module,
                            {test::random_arguments(module, 1), test::random_arguments(module, 5)},
                            options, 1e-4);
  }
}

}  // namespace
}  // namespace graphc
