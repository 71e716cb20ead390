// Every warpgroup schedule, on the simulator as an H100 or on a real Hopper GPU. Operands are small
// integers, so the results are exact in any order of summing.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "codegen/cuda/matmul_schedule.h"
#include "core/tensor/compare.h"
#include "ir/text/text.h"
#include "runtime/session/session.h"
#include "test/codegen/kernels/forced_schedules.h"
#include "test/support/device.h"
#include "test/support/simulated_architecture.h"
#include "test/support/temporary_folder.h"

namespace graphc {
namespace {

// The elements between an operand's lines. The copy engine needs a multiple of 8; otherwise threads
// gather the operand, in vectors as wide as this allows.
struct Operands {
  DType dtype;
  int a_gap;
  int b_gap;
  bool is_deep = false;  // enough for banked sums, and for wide indices
  bool rounds = false;   // both from f32
  bool b_along_columns = false;

  DType stored() const { return rounds ? DType::kF32 : dtype; }
  bool maps_a() const { return a_gap % 8 == 0 && !rounds; }
  bool maps_b() const { return b_gap % 8 == 0 && !rounds && !b_along_columns; }
};

// The length of `choice` picks the schedule, so that one artifact holds them all.
Module product_of(const Operands& operands) {
  const auto [lines, length] = operands.b_along_columns ? std::pair{'k', 'n'} : std::pair{'n', 'k'};
  const std::string pitch = fmt::format("(8*{} + {})", length, operands.b_gap);
  const std::string position =
      fmt::format(fmt::runtime(operands.b_along_columns ? "{}*i0 + i1" : "i0 + {}*i1"), pitch);
  Module module = parse_module(fmt::format(R"(
    symbol m [1..65536] symbol n [1..64] symbol k [1..{2}] symbol choice [1..64]
    func main(%a: {1}[m, 8*k + {3}], %b: {1}[8*{4}, {5}], %choice: f32[choice]) {{
      %narrow_a: {0}[m, 8*k + {3}] = cast %a
      %narrow_b: {0}[8*{4}, {5}] = cast %b
      %left: {0}[m, 8*k] = view %{7}a [(8*k + {3})*i0 + i1]
      %right: {0}[8*k, 8*n] = view %{7}b [{6}]
      %y: f32[m, 8*n] = matmul %left, %right
      return %y }})",
                                           to_string(operands.dtype), to_string(operands.stored()),
                                           operands.is_deep ? 32768 : 256, operands.a_gap, lines,
                                           pitch, position, operands.rounds ? "narrow_" : ""));
  run_passes(module, {});
  return module;
}

std::vector<Schedule> warpgroup_schedules(const Operands& operands) {
  std::vector<Schedule> all = all_matmul_schedules({.dtype = operands.dtype,
                                                    .rows = Size::symbol("m"),
                                                    .columns = Size::symbol("n"),
                                                    .depth = Size::symbol("k"),
                                                    .suits_warpgroups = true,
                                                    .a_is_matrix = operands.maps_a(),
                                                    .b_is_matrix = operands.maps_b(),
                                                    .b_along_columns = operands.b_along_columns},
                                                   gpu_target("sm_90a"));
  std::erase_if(all, [](const Schedule& schedule) { return !schedule.warpgroups; });
  return all;
}

// NaNs fill the gaps, so a read past a line's end shows.
struct Lines {
  // A turned tensor has a line for each step of the depth.
  Lines(DType dtype, int64_t count, int64_t depth, int gap, bool turned = false)
      : values(count * depth),
        tensor(Tensor::filled(
            Scalar::from_double(dtype, std::nan("")),
            turned ? std::vector{depth, count + gap} : std::vector{count, depth + gap})) {
    std::minstd_rand random(count);
    for (int64_t i = 0; i < count * depth; ++i) {
      values[i] = static_cast<int>(random() % 9) - 4;
      const int64_t at =
          turned ? i % depth * (count + gap) + i / depth : i / depth * (depth + gap) + i % depth;
      tensor.set(at, Scalar::from_double(dtype, values[i]));
    }
  }

  std::vector<int> values;
  Tensor tensor;
};

Tensor multiply(const Lines& a, const Lines& b, int64_t rows, int64_t columns, int64_t depth) {
  std::vector<float> sums;
  for (int64_t i = 0; i < rows * columns; ++i) {
    const int* row = &a.values[i / columns * depth];
    const int* column = &b.values[i % columns * depth];
    int sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += row[k] * column[k];
    sums.push_back(static_cast<float>(sum));
  }
  return Tensor::from_vector(DType::kF32, {rows, columns}, sums);
}

TEST_CASE("every warpgroup schedule multiplies mapped and gathered operands") {
  const test::SimulatedArchitecture hopper("sm_90");
  const std::shared_ptr<const Gpu> gpu = Gpu::open(test::device_under_test(), 0);
  if (!gpu->driver().is_simulator() && gpu->capability() != 90) {
    WARN("skipped: warpgroup schedules need a Hopper GPU");
    return;
  }
  const Operands operands = GENERATE(
      Operands{DType::kF16, 8, 0}, Operands{DType::kBF16, 4, 8, true}, Operands{DType::kF16, 2, 4},
      Operands{
          .dtype = DType::kBF16, .a_gap = 8, .b_gap = 8, .rounds = true, .b_along_columns = true},
      Operands{.dtype = DType::kF16, .a_gap = 0, .b_gap = 4, .b_along_columns = true});
  CAPTURE(to_string(operands.dtype), operands.a_gap, operands.b_gap, operands.b_along_columns);
  const std::vector<Schedule> schedules = warpgroup_schedules(operands);
  REQUIRE(!schedules.empty());
  const test::TemporaryFolder folder;
  std::vector<std::string> names(schedules.size());
  std::ranges::transform(schedules, names.begin(), &Schedule::name);
  write_artifact(test::with_schedules(product_of(operands), names, {.architectures = {"sm_90a"}}),
                 {.architectures = {"sm_90a"}}, folder.path() / "out");
  Session session(Model::load(folder.path() / "out", {test::device_under_test()}));

  const auto check_all = [&](int64_t rows, int64_t columns, int64_t depth,
                             int64_t most = kUnbounded) {
    const Lines a(operands.stored(), rows, depth, operands.a_gap);
    const Lines b(operands.stored(), columns, depth, operands.b_gap, operands.b_along_columns);
    const Tensor expected = multiply(a, b, rows, columns, depth);
    session.set_input("a", a.tensor);
    session.set_input("b", b.tensor);
    for (int64_t i = 0; i < std::min(std::ssize(schedules), most); ++i) {
      CAPTURE(schedules[i].name, rows, columns, depth);
      session.set_input("choice", Tensor::zeros(DType::kF32, {i + 1}));
      const std::vector<LaunchProfile> launches = session.profile();
      REQUIRE(launches.size() == 1);
      const manifest::Variant& launched =
          session.model().manifest().kernels[0].variants[launches[0].variant];
      CHECK(launched.schedule == schedules[i].name);
      CHECK(std::ssize(launched.tensor_maps) == operands.maps_a() + operands.maps_b());
      const Comparison comparison = compare_tensors(session.outputs()[0].tensor, expected, 0);
      INFO(comparison.summary);
      CHECK(comparison.matches);
    }
  };
  int64_t tallest = 0;
  int64_t widest = 0;
  for (const Schedule& schedule : schedules) {
    tallest = std::max<int64_t>(tallest, schedule.warpgroups->rows);
    widest = std::max<int64_t>(widest, schedule.warpgroups->columns);
  }
  // Less than one tile and one step.
  check_all(1, 8, 8);
  // Whole and ragged tiles, and more steps than any ring has stages.
  check_all(tallest + 21, widest + 24, 13 * 64 + 40);
  // Some blocks take three tiles, so that the first of two teams has a second turn.
  check_all(tallest * (2 * gpu->multiprocessors() + 2) + 5, 8, 72);
  // One schedule will do, since this is slow.
  if (operands.is_deep) check_all(1, 8, 132'000, 1);
}

}  // namespace
}  // namespace graphc
