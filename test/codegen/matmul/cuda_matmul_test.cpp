// The CUDA matmul templates, built by NVRTC and run on the simulator.
#include <cuda.h>
#include <fmt/core.h>

#include <cmath>
#include <cstdio>
#include <map>
#include <set>

#include "codegen/artifact/artifact.h"
#include "codegen/cuda/matmul_schedule.h"
#include "core/support/files.h"
#include "test/codegen/device_calls.h"
#include "test/codegen/matmul/dense_problem.h"
#include "test/codegen/scratch.h"
#include "test/support/catch.h"
#include "test/support/temporary_folder.h"

namespace graphc::test {
namespace {

struct Variant {
  ProblemForm form;
  Schedule schedule;
  bool splits = false;
};

// The block's part of the problem, from the schedule's name.
Extents tile_of(const Schedule& schedule) {
  long rows = 0, columns = 0, depth = 0;
  REQUIRE(std::sscanf(schedule.name.c_str(), "matmul %ldx%ldx%ld", &rows, &columns, &depth) == 3);
  return {1, rows, columns, depth};
}

Schedule schedule_for(const MatmulShape& shape, const Target& gpu = common_gpu_target()) {
  const std::vector<Schedule> schedules = choose_matmul_schedules(shape, gpu);
  REQUIRE(schedules.size() == 1);
  return schedules[0];
}

// What a launch at these sizes takes.
const Schedule& launched(const std::vector<Schedule>& schedules, const SizeBindings& sizes) {
  return *std::ranges::find_if(
      schedules, [&](const Schedule& each) { return each.condition.evaluate(sizes) != 0; });
}

// Every schedule that a problem of any size may get. With a `b_run`, those for few rows.
std::vector<Schedule> every_schedule(DType dtype, bool tf32, int b_run = 0) {
  std::vector<Schedule> schedules = all_matmul_schedules(
      {dtype, tf32, 1, Size::symbol("m"), Size::symbol("n"), Size::symbol("k"), b_run},
      common_gpu_target());
  std::erase_if(schedules, [&](const Schedule& each) { return each.streams_b != (b_run > 0); });
  return schedules;
}

// One schedule for each tile, which splits if any of them does. With `every_depth`, one for each
// depth of it too.
std::vector<Schedule> schedules_in_use(DType dtype, bool tf32, bool every_depth = false,
                                       int b_run = 0) {
  std::map<std::string, Schedule> schedules;
  for (const Schedule& schedule : every_schedule(dtype, tf32, b_run)) {
    const Extents tile = tile_of(schedule);
    const std::string key =
        every_depth ? schedule.function : fmt::format("{}x{}", tile.rows, tile.columns);
    Schedule& known = schedules.emplace(key, schedule).first->second;
    if (known.function == schedule.function) known = schedule;
  }
  std::vector<Schedule> list;
  list.reserve(schedules.size());
  for (const auto& [name, schedule] : schedules) list.push_back(schedule);
  return list;
}

Variant numbered_variant(DType dtype, unsigned number, const Schedule& schedule) {
  return {numbered_form(dtype, number), schedule, schedule.scratch_bytes > 0 && number % 3 != 1};
}

// B is computed if its run is longer than one vector.
Variant few_rows_variant(DType dtype, int b_run, unsigned number, const Schedule& schedule) {
  Variant variant = numbered_variant(dtype, number, schedule);
  variant.form.a.along_k = true;
  variant.form.b = {true, b_run, b_run * byte_width(dtype) == 16 && variant.form.b.in_memory};
  return variant;
}

// The sizes are arguments, so one kernel serves many shapes.
std::string kernel_source(const std::string& name, const Variant& variant) {
  return fmt::format(
      R"(#include "{header}"
using namespace graphc;
#define STOP() __trap()
{problem}
extern "C" __global__ void __launch_bounds__({threads}, 1)
{name}(const {element}* a, const {element}* b, float* out, int rows, int columns, int depth,
       int parts, void* scratch) {{
  {function}({type}{{{{a, rows, depth}}, {{b, columns, depth}}, out}}{split});
}}
)",
      fmt::arg("header", variant.schedule.header), fmt::arg("problem", dense_problem_source()),
      fmt::arg("threads", variant.schedule.threads), fmt::arg("name", name),
      fmt::arg("element", variant.form.element()), fmt::arg("function", variant.schedule.function),
      fmt::arg("type", variant.form.type()),
      fmt::arg("split", variant.splits ? ", Split(parts, scratch)" : ""));
}

class Kernels {
 public:
  explicit Kernels(std::vector<Variant> variants, std::vector<std::string> architectures = {})
      : variants_(std::move(variants)) {
    architectures.push_back(device_architecture());
    Artifact artifact;
    for (const Variant& variant : variants_) {
      manifest::Kernel kernel;
      kernel.name = fmt::format("matmul_{}", artifact.files.size());
      kernel.variants = {{kernel.name}};
      kernel.source = fmt::format("kernels/{}.cu", kernel.name);
      artifact.files.push_back({kernel.source, kernel_source(kernel.name, variant)});
      artifact.manifest.kernels.push_back(kernel);
    }
    manifest_ = write_artifact(artifact, {std::move(architectures)}, folder_.path());
    CUcontext context = nullptr;
    succeeds(cuInit(0));
    succeeds(cuDevicePrimaryCtxRetain(&context, 0));
    succeeds(cuCtxPushCurrent(context));
  }
  ~Kernels() {
    graphcSimClearFault();
    CUcontext context = nullptr;
    cuCtxPopCurrent(&context);
    cuDevicePrimaryCtxRelease(0);
  }

  int spill_bytes(size_t index) const { return manifest_.kernels[index].spill_bytes; }

  // Updates data.out. `parts` counts only for a variant that splits.
  void run(size_t index, ProblemData& data, int parts = 1) const {
    if (!variants_[index].splits) parts = 1;
    const manifest::Kernel& kernel = manifest_.kernels[index];
    const Schedule& schedule = variants_[index].schedule;
    CUmodule module = load_module(folder_.path() / kernel.ptx,
                                  folder_.path() / kernel.targets.at(device_architecture()).cubin);
    CUfunction function = nullptr;
    succeeds(cuModuleGetFunction(&function, module, kernel.name.c_str()));
    succeeds(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                schedule.shared_bytes));

    int rows = data.extents.rows, columns = data.extents.columns, depth = data.extents.depth;
    const Extents tile = tile_of(schedule);
    const Size blocks =
        data.extents.batch * ceil_div(rows, tile.rows) * ceil_div(columns, tile.columns) * parts;
    const Scratch scratch(parts > 1 ? blocks.value() * tile.rows * tile.columns * 4 : 0);
    CUdeviceptr buffers[] = {upload(data.a), upload(data.b), upload(data.out)};
    CUdeviceptr scratch_address = scratch.address();
    void* arguments[] = {&buffers[0], &buffers[1], &buffers[2], &rows,
                         &columns,    &depth,      &parts,      &scratch_address};
    succeeds(cuLaunchKernel(function, blocks.value(), 1, 1, schedule.threads, 1, 1,
                            schedule.shared_bytes, nullptr, arguments, nullptr));
    succeeds(cuMemcpyDtoH(data.out.mutable_data(), buffers[2], data.out.bytes().size()));
    CHECK(scratch.counters_are_zero());
    for (const CUdeviceptr buffer : buffers) {
      if (buffer != 0) succeeds(cuMemFree(buffer));
    }
    succeeds(cuModuleUnload(module));
  }

 private:
  static CUdeviceptr upload(const Tensor& tensor) {
    CUdeviceptr address = 0;
    if (tensor.bytes().empty()) return address;
    succeeds(cuMemAlloc(&address, tensor.bytes().size()));
    succeeds(cuMemcpyHtoD(address, tensor.bytes().data(), tensor.bytes().size()));
    return address;
  }

  std::vector<Variant> variants_;
  TemporaryFolder folder_;
  manifest::Manifest manifest_;
};

void check_variants(const std::vector<Variant>& variants,
                    std::vector<std::string> architectures = {"sm_80"}) {
  const Kernels kernels(variants, std::move(architectures));
  for (size_t index = 0; index < variants.size(); ++index) {
    INFO(variants[index].schedule.function << " on " << variants[index].form.type());
    CHECK(kernels.spill_bytes(index) == 0);
    const auto [one, rows, columns, depth] = tile_of(variants[index].schedule);
    for (const Extents extents : {
             Extents{1, 1, 1, 1}, Extents{2, 3, 5, 0}, Extents{1, rows, columns, depth},
             Extents{2, rows + 3, columns + 9, 2 * depth - 9},
             Extents{1, 2 * rows - 1, columns - 1, 5 * depth + 1},  // the ring of stages wraps
             Extents{1, 9 * rows + 1, columns + 1, 3},  // a second, shorter band of tiles
         }) {
      ProblemData data(variants[index].form, extents);
      kernels.run(index, data, 1 + extents.rows % 2 * 2);
      CHECK_THAT(data.first_difference(), Catch::Matchers::Equals(""));
    }
  }
}

struct Arithmetic {
  DType dtype;
  bool tf32;
};
constexpr Arithmetic kArithmetics[] = {
    {DType::kF32, false}, {DType::kF32, true}, {DType::kF16, false}, {DType::kBF16, false}};

// The elements that 16 bytes of plain, 8-bit and 4-bit weights give.
constexpr std::pair<DType, int> kRuns[] = {
    {DType::kF16, 8}, {DType::kBF16, 16}, {DType::kF16, 32}, {DType::kF32, 4}, {DType::kF32, 16}};

}  // namespace

TEST_CASE("every FMA tile is exact on ragged shapes", "[device]") {
  std::vector<Variant> variants;
  for (const Schedule& schedule : schedules_in_use(DType::kF32, false)) {
    variants.push_back(numbered_variant(DType::kF32, variants.size(), schedule));
  }
  check_variants(variants);
}

TEST_CASE("every tensor-core tile is exact on ragged shapes", "[device]") {
  const std::vector<Schedule> narrow = schedules_in_use(DType::kF16, false);
  const std::vector<Schedule> wide = schedules_in_use(DType::kF32, true);
  std::vector<Variant> variants;
  for (unsigned index = 0; index < narrow.size(); ++index) {
    const DType dtype = index % 3 == 0 ? DType::kBF16 : DType::kF16;
    variants.push_back(numbered_variant(dtype, 100 + index, narrow[index]));
  }
  for (unsigned index = 0; index < wide.size(); index += 3) {
    variants.push_back(numbered_variant(DType::kF32, 200 + index / 3 * 5, wide[index]));
  }
  check_variants(variants);
}

TEST_CASE("the template for few rows is exact on ragged shapes", "[device]") {
  std::vector<Variant> variants;
  for (const auto& [dtype, b_run] : kRuns) {
    const std::vector<Schedule> schedules = schedules_in_use(dtype, false, true, b_run);
    const size_t count = b_run * byte_width(dtype) == 16 ? 3 : 1;
    for (size_t sample = 1; sample <= count; ++sample) {
      const Schedule& schedule = schedules[(sample * schedules.size() - 1) / count];
      variants.push_back(few_rows_variant(dtype, b_run, 300 + variants.size(), schedule));
    }
  }
  check_variants(variants);
}

// Takes minutes: run it by its tag after changing a template or the tiles.
TEST_CASE("every schedule is exact and spills nothing in every layout", "[.exhaustive]") {
  unsigned number = 0;
  for (const auto [dtype, tf32] : kArithmetics) {
    std::vector<Variant> variants;
    for (const Schedule& schedule : schedules_in_use(dtype, tf32, true)) {
      for (int layout = 0; layout < 4; ++layout) {
        variants.push_back(numbered_variant(dtype, number++, schedule));
      }
    }
    check_variants(variants, {"sm_80", "sm_90"});
  }
}

TEST_CASE("every schedule for few rows is exact and spills nothing", "[.exhaustive]") {
  std::vector<Variant> variants;
  for (const auto& [dtype, b_run] : kRuns) {
    for (const Schedule& schedule : schedules_in_use(dtype, false, true, b_run)) {
      variants.push_back(few_rows_variant(dtype, b_run, variants.size(), schedule));
    }
  }
  check_variants(variants, {"sm_80", "sm_90"});
}

TEST_CASE("whole tiles use whole sectors and every bank") {
  std::vector<Variant> variants;
  for (const auto [dtype, tf32] : std::span(kArithmetics).first(3)) {
    for (const bool b_along_k : {false, true}) {
      const int width = 16 / byte_width(dtype);
      const int extent = b_along_k ? 256 : 4096;
      variants.push_back({{dtype, {true, width}, {b_along_k, width}, 4},
                          schedule_for({dtype, tf32, 1, extent, extent, 1024})});
    }
  }
  const Kernels kernels(variants, {"sm_90"});
  for (size_t index = 0; index < variants.size(); ++index) {
    const Schedule& schedule = variants[index].schedule;
    INFO(schedule.function << " on " << variants[index].form.type());
    ProblemData data(variants[index].form, {1, 128, 128, 256});
    GraphcSimCounters before, after;
    graphcSimReadCounters(&before);
    kernels.run(index, data);
    graphcSimReadCounters(&after);
    const auto count = [&](auto counter) { return after.*counter - before.*counter; };
    CHECK_THAT(data.first_difference(), Catch::Matchers::Equals(""));
    CHECK(kernels.spill_bytes(index) == 0);
    CHECK(count(&GraphcSimCounters::global_sectors) ==
          count(&GraphcSimCounters::global_ideal_sectors));
    CHECK(count(&GraphcSimCounters::shared_wavefronts) ==
          count(&GraphcSimCounters::shared_ideal_wavefronts));
    CHECK(count(&GraphcSimCounters::tensor_core_flops) ==
          (schedule.tensor_cores ? 2 * 128 * 128 * 256 : 0));
  }
}

TEST_CASE("tf32 rounds its operands to nearest, and fp32 keeps every bit", "[device]") {
  const bool tf32 = GENERATE(false, true);
  const ProblemForm form;
  const Kernels kernels({{form, schedule_for({DType::kF32, tf32, 1, 1, 1, 1})}});
  ProblemData data(form, {1, 1, 1, 1});
  const float nearly_two = std::nextafter(2.0f, 0.0f);
  *data.a.mutable_data<float>() = nearly_two;
  *data.b.mutable_data<float>() = 1;
  kernels.run(0, data);
  CHECK(*data.out.data<float>() == (tf32 ? 2.0f : nearly_two));
}

TEST_CASE("few rows read each weight once, in whole sectors") {
  const Schedule schedule = schedule_for({DType::kF16, false, 1, 1, 4096, 1024, 8});
  REQUIRE(schedule.streams_b);
  const ProblemForm form{DType::kF16, {true, 8}, {true, 8}, 4};
  const Kernels kernels({{form, schedule}});
  ProblemData data(form, {1, 1, 256, 1024});
  GraphcSimCounters before, after;
  graphcSimReadCounters(&before);
  kernels.run(0, data);
  graphcSimReadCounters(&after);
  CHECK_THAT(data.first_difference(), Catch::Matchers::Equals(""));
  CHECK(after.global_sectors - before.global_sectors ==
        after.global_ideal_sectors - before.global_ideal_sectors);
  CHECK(after.global_load_bytes - before.global_load_bytes < data.b.bytes().size() * 11 / 10);
}

TEST_CASE("a transformer's matmuls fill the device at batch 1, whether or not sizes are fixed") {
  const Size n = Size::symbol("n", {1, 256});
  const Size length = Size::symbol("length", {1, 512});
  for (const auto& architectures : std::vector<std::vector<std::string>>{{}, {"sm_90"}}) {
    const Target gpu = common_gpu_target(architectures);
    for (const auto [dtype, tf32] : kArithmetics) {
      for (const auto& [rows, columns, depth] : {std::tuple(n * length, 768, 768),
                                                 {n * length, 2304, 768},
                                                 {n * length, 3072, 768},
                                                 {n * length, 768, 3072},
                                                 {n, 768, 768}}) {
        const SizeBindings sizes = {{n, 1}, {length, 128}};
        for (const Size given : {rows, rows.substitute({{n, 1}}), Size(rows.evaluate(sizes))}) {
          const auto schedules = choose_matmul_schedules(
              {dtype, tf32, 1, given, columns, depth, 16 / byte_width(dtype)}, gpu);
          const Schedule& schedule = launched(schedules, sizes);
          INFO(given.to_string() << " x " << columns << " x " << depth << ": " << schedule.name);
          CHECK(schedule.blocks().evaluate(sizes) >= 96);
        }
      }
    }
  }
}

TEST_CASE("tiles follow the shape") {
  const auto tile = [](DType dtype, int rows, int columns, int depth) {
    return tile_of(schedule_for({dtype, false, 1, rows, columns, depth}));
  };
  CHECK(tile(DType::kF16, 4096, 4096, 4096).rows == 128);
  CHECK(tile(DType::kF16, 4096, 4096, 4096).columns == 128);
  CHECK(tile(DType::kF16, 1, 50000, 768).rows == 16);
  CHECK(tile(DType::kF32, 1, 50000, 768).rows == 4);
  CHECK(tile(DType::kF32, 50000, 3, 768).columns == 8);
  CHECK(tile(DType::kF16, 4096, 4096, 9).depth == 16);
  CHECK(schedule_for({DType::kF16, false, 1, 49, 512, 4608}).parts.value() > 1);
  CHECK(schedule_for({DType::kF16, false, 1, 4096, 4096, 4096}).scratch_bytes == 0);
}

TEST_CASE("tiles follow the architecture") {
  const MatmulShape shape{DType::kF16, false, 1, 256, 1024, 1024};
  const Schedule large = schedule_for(shape, common_gpu_target({"sm_90"}));
  const Schedule small = schedule_for(shape, common_gpu_target({"sm_87"}));
  CHECK(large.blocks().value() >= 96);
  CHECK(small.blocks().value() <= 32);
  CHECK(schedule_for(shape, common_gpu_target({"sm_86", "sm_90"})).shared_bytes <= 50 * 1024);
}

TEST_CASE("varying rows get a short ladder, whatever their names") {
  const auto names = [](const char* name) {
    const Size rows = Size::symbol(name);
    const auto ladder =
        choose_matmul_schedules({DType::kF16, false, 1, rows, 4096, 4096, 8}, common_gpu_target());
    CHECK(ladder.size() <= 3);
    CHECK(ladder.back().condition == 1);
    CHECK(launched(ladder, {{rows, 1}}).streams_b);
    CHECK(tile_of(launched(ladder, {{rows, 8192}})).rows == 128);
    std::string text;
    for (const Schedule& schedule : ladder) text += schedule.name;
    return text;
  };
  CHECK(names("batch") == names("s0"));
  const Size many = Size::symbol("many", {4096, 8192});
  CHECK(choose_matmul_schedules({DType::kF16, false, 1, many, 4096, 4096, 8}, common_gpu_target())
            .size() == 1);
}

TEST_CASE("every schedule covers symbolic sizes, within its scratch and any device's memory") {
  const Size rows = Size::symbol("rows");
  for (const auto [dtype, tf32] : kArithmetics) {
    const MatmulShape shape{dtype, tf32, 3, rows, 100, 8192, 16 / byte_width(dtype)};
    std::set<std::string> names;
    for (const Schedule& schedule : all_matmul_schedules(shape, common_gpu_target({"sm_90"}))) {
      INFO(schedule.name);
      names.insert(schedule.name);
      const Extents tile = tile_of(schedule);
      CHECK(schedule.shared_bytes <= kMostSharedBytes);
      CHECK(schedule.blocks().evaluate({{rows, 0}}) == 0);
      for (const int count : {1, 40, 300}) {
        const int64_t tiles =
            (3 * ceil_div(count, tile.rows) * ceil_div(100, tile.columns)).value();
        const int64_t parts = schedule.parts.evaluate({{rows, count}});
        CHECK(schedule.blocks().evaluate({{rows, count}}) == tiles * parts);
        const int64_t needed =
            manifest::kScratchCounterBytes + tiles * parts * tile.rows * tile.columns * 4;
        CHECK((parts == 1 || needed <= schedule.scratch_bytes));
      }
    }
    for (const Schedule& ranked :
         rank_matmul_schedules(shape, common_gpu_target({"sm_90"}), {{rows, 2}})) {
      CHECK(names.contains(ranked.name));
    }
  }
}

}  // namespace graphc::test
