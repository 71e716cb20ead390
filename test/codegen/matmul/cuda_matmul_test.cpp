// The CUDA matmul templates, built by NVRTC and run on the simulator.
#include <cuda.h>
#include <fmt/core.h>

#include <cmath>
#include <cstdio>
#include <map>

#include "codegen/artifact.h"
#include "codegen/cuda/matmul_schedule.h"
#include "core/files.h"
#include "runtime/sim/sim_api.h"
#include "test/codegen/matmul/dense_problem.h"
#include "test/support/catch.h"
#include "test/support/temporary_folder.h"

namespace graphc::test {
namespace {

struct Variant {
  ProblemForm form;
  MatmulSchedule schedule;
};

// The block's part of the problem, from the schedule's description.
Extents tile_of(const MatmulSchedule& schedule) {
  long rows = 0, columns = 0, depth = 0;
  REQUIRE(std::sscanf(schedule.description.c_str(), "matmul %ldx%ldx%ld", &rows, &columns,
                      &depth) == 3);
  return {1, rows, columns, depth};
}

// One schedule for each tile that some shape gets. With `every_depth`, for each depth of it too.
std::vector<MatmulSchedule> schedules_in_use(DType dtype, bool tf32, bool every_depth = false) {
  std::map<std::string, MatmulSchedule> schedules;
  for (const int depth : {2048, 64, 32, 16, 8}) {
    for (const int batch : {1, 128}) {
      for (int rows = 4; rows <= 4096; rows *= 2) {
        for (int columns = 8; columns <= 4096; columns *= 2) {
          const MatmulSchedule schedule =
              choose_matmul_schedule({dtype, tf32, batch, rows, columns, depth});
          const Extents tile = tile_of(schedule);
          schedules.emplace(
              every_depth ? schedule.function : fmt::format("{}x{}", tile.rows, tile.columns),
              schedule);
        }
      }
    }
  }
  std::vector<MatmulSchedule> list;
  list.reserve(schedules.size());
  for (const auto& [name, schedule] : schedules) list.push_back(schedule);
  return list;
}

// The sizes are arguments, so one kernel serves many shapes.
std::string kernel_source(const std::string& name, const Variant& variant) {
  return fmt::format(
      R"(#include "{header}"
using namespace graphc;
#define STOP() __trap()
{problem}
extern "C" __global__ void __launch_bounds__({threads}, 1)
{name}(const {element}* a, const {element}* b, float* out, int rows, int columns, int depth) {{
  {function}({type}{{{{a, rows, depth}}, {{b, columns, depth}}, out}});
}}
)",
      fmt::arg("header", variant.schedule.header), fmt::arg("problem", dense_problem_source()),
      fmt::arg("threads", variant.schedule.threads), fmt::arg("name", name),
      fmt::arg("element", variant.form.element()), fmt::arg("function", variant.schedule.function),
      fmt::arg("type", variant.form.type()));
}

void check(CUresult result) {
  if (result != CUDA_SUCCESS) FAIL("error " << result << ": " << graphcSimLastError());
}

class Kernels {
 public:
  explicit Kernels(std::vector<Variant> variants,
                   std::vector<std::string> architectures = {"sm_80"})
      : variants_(std::move(variants)) {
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
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxPushCurrent(context));
  }
  ~Kernels() {
    graphcSimClearFault();
    CUcontext context = nullptr;
    cuCtxPopCurrent(&context);
    cuDevicePrimaryCtxRelease(0);
  }

  int spill_bytes(size_t index) const { return manifest_.kernels[index].spill_bytes; }

  // Updates data.out.
  void run(size_t index, ProblemData& data) const {
    const manifest::Kernel& kernel = manifest_.kernels[index];
    const MatmulSchedule& schedule = variants_[index].schedule;
    const std::string ptx(map_file(folder_.path() / kernel.ptx).text());
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    check(cuModuleLoadData(&module, ptx.c_str()));
    check(cuModuleGetFunction(&function, module, kernel.name.c_str()));
    check(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                             schedule.shared_bytes));

    CUdeviceptr buffers[] = {upload(data.a), upload(data.b), upload(data.out)};
    int rows = data.extents.rows, columns = data.extents.columns, depth = data.extents.depth;
    void* arguments[] = {&buffers[0], &buffers[1], &buffers[2], &rows, &columns, &depth};
    const Extents tile = tile_of(schedule);
    const Size blocks =
        data.extents.batch * ceil_div(rows, tile.rows) * ceil_div(columns, tile.columns);
    check(cuLaunchKernel(function, blocks.value(), 1, 1, schedule.threads, 1, 1,
                         schedule.shared_bytes, nullptr, arguments, nullptr));
    check(cuMemcpyDtoH(data.out.mutable_data(), buffers[2], data.out.bytes().size()));
    for (const CUdeviceptr buffer : buffers) {
      if (buffer != 0) check(cuMemFree(buffer));
    }
    check(cuModuleUnload(module));
  }

 private:
  static CUdeviceptr upload(const Tensor& tensor) {
    CUdeviceptr address = 0;
    if (tensor.bytes().empty()) return address;
    check(cuMemAlloc(&address, tensor.bytes().size()));
    check(cuMemcpyHtoD(address, tensor.bytes().data(), tensor.bytes().size()));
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
             Extents{1, rows - 1, columns - 1, 5 * depth + 1},  // the ring of stages wraps
             Extents{1, 9 * rows + 1, columns + 1, 3},          // a second, shorter band of tiles
         }) {
      ProblemData data(variants[index].form, extents);
      kernels.run(index, data);
      CHECK(data.first_difference() == "");
    }
  }
}

struct Arithmetic {
  DType dtype;
  bool tf32;
};
constexpr Arithmetic kArithmetics[] = {
    {DType::kF32, false}, {DType::kF32, true}, {DType::kF16, false}, {DType::kBF16, false}};

}  // namespace

TEST_CASE("every FMA tile is exact on ragged shapes") {
  std::vector<Variant> variants;
  for (const MatmulSchedule& schedule : schedules_in_use(DType::kF32, false)) {
    variants.push_back({numbered_form(DType::kF32, variants.size()), schedule});
  }
  check_variants(variants);
}

TEST_CASE("every tensor-core tile is exact on ragged shapes") {
  const std::vector<MatmulSchedule> narrow = schedules_in_use(DType::kF16, false);
  const std::vector<MatmulSchedule> wide = schedules_in_use(DType::kF32, true);
  std::vector<Variant> variants;
  for (unsigned index = 0; index < narrow.size(); ++index) {
    const DType dtype = index % 3 == 0 ? DType::kBF16 : DType::kF16;
    variants.push_back({numbered_form(dtype, 100 + index), narrow[index]});
  }
  for (unsigned index = 0; index < wide.size(); index += 3) {
    variants.push_back({numbered_form(DType::kF32, 200 + index), wide[index]});
  }
  check_variants(variants);
}

// Takes minutes: run it by its tag after changing a template or the tiles.
TEST_CASE("every schedule is exact and spills nothing in every layout", "[.exhaustive]") {
  unsigned number = 0;
  for (const auto [dtype, tf32] : kArithmetics) {
    std::vector<Variant> variants;
    for (const MatmulSchedule& schedule : schedules_in_use(dtype, tf32, true)) {
      for (int layout = 0; layout < 4; ++layout) {
        variants.push_back({numbered_form(dtype, number++), schedule});
      }
    }
    check_variants(variants, {"sm_80", "sm_90"});
  }
}

TEST_CASE("whole tiles use whole sectors and every bank") {
  std::vector<Variant> variants;
  for (const auto [dtype, tf32] : std::span(kArithmetics).first(3)) {
    for (const bool b_along_k : {false, true}) {
      const int width = 16 / byte_width(dtype);
      const int extent = b_along_k ? 256 : 4096;
      variants.push_back({{dtype, {true, width}, {b_along_k, width}, 4},
                          choose_matmul_schedule({dtype, tf32, 1, extent, extent, 1024})});
    }
  }
  const Kernels kernels(variants, {"sm_90"});
  for (size_t index = 0; index < variants.size(); ++index) {
    const MatmulSchedule& schedule = variants[index].schedule;
    INFO(schedule.function << " on " << variants[index].form.type());
    ProblemData data(variants[index].form, {1, 128, 128, 256});
    GraphcSimCounters before, after;
    graphcSimReadCounters(&before);
    kernels.run(index, data);
    graphcSimReadCounters(&after);
    const auto count = [&](auto counter) { return after.*counter - before.*counter; };
    CHECK(data.first_difference() == "");
    CHECK(kernels.spill_bytes(index) == 0);
    CHECK(count(&GraphcSimCounters::global_sectors) ==
          count(&GraphcSimCounters::global_ideal_sectors));
    CHECK(count(&GraphcSimCounters::shared_wavefronts) ==
          count(&GraphcSimCounters::shared_ideal_wavefronts));
    CHECK(count(&GraphcSimCounters::tensor_core_flops) ==
          (schedule.tensor_cores ? 2 * 128 * 128 * 256 : 0));
  }
}

TEST_CASE("tf32 rounds its operands to nearest, and fp32 keeps every bit") {
  const bool tf32 = GENERATE(false, true);
  const ProblemForm form;
  const Kernels kernels({{form, choose_matmul_schedule({DType::kF32, tf32, 1, 1, 1, 1})}});
  ProblemData data(form, {1, 1, 1, 1});
  const float nearly_two = std::nextafter(2.0f, 0.0f);
  *data.a.mutable_data<float>() = nearly_two;
  *data.b.mutable_data<float>() = 1;
  kernels.run(0, data);
  CHECK(*data.out.data<float>() == (tf32 ? 2.0f : nearly_two));
}

TEST_CASE("a transformer's matmuls fill the device at batch 1") {
  for (const auto [dtype, tf32] : kArithmetics) {
    for (const auto& [columns, depth] : {std::pair(768, 768), {2304, 768}, {768, 3072}}) {
      const MatmulSchedule schedule = choose_matmul_schedule({dtype, tf32, 1, 128, columns, depth});
      CHECK(schedule.blocks.value() >= 96);
    }
  }
}

TEST_CASE("tiles follow the shape") {
  const auto tile = [](DType dtype, int rows, int columns, int depth) {
    return tile_of(choose_matmul_schedule({dtype, false, 1, rows, columns, depth}));
  };
  CHECK(tile(DType::kF16, 4096, 4096, 4096).rows == 128);
  CHECK(tile(DType::kF16, 4096, 4096, 4096).columns == 128);
  CHECK(tile(DType::kF16, 1, 50000, 768).rows == 16);
  CHECK(tile(DType::kF32, 1, 50000, 768).rows == 4);
  CHECK(tile(DType::kF32, 50000, 3, 768).columns == 8);
  CHECK(tile(DType::kF16, 4096, 4096, 9).depth == 16);
}

TEST_CASE("blocks cover symbolic sizes, and shared memory fits every device") {
  const Size rows = Size::symbol("rows");
  const MatmulSchedule schedule = choose_matmul_schedule({DType::kF16, false, 3, rows, 1000, 64});
  const Extents tile = tile_of(schedule);
  const int64_t across = ceil_div(1000, tile.columns).value();
  CHECK(schedule.blocks.evaluate({{rows, 0}}) == 0);
  CHECK(schedule.blocks.evaluate({{rows, tile.rows + 1}}) == 3 * 2 * across);
  for (const auto [dtype, tf32] : kArithmetics) {
    for (const MatmulSchedule& each : schedules_in_use(dtype, tf32, true)) {
      CHECK(each.shared_bytes <= 99 * 1024);
    }
  }
}

}  // namespace graphc::test
