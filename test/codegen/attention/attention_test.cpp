// The attention templates, built by NVRTC and run on the simulator.
#include <cuda.h>

#include <cstdio>
#include <set>

#include "codegen/build/nvrtc.h"
#include "runtime/sim/sim_api.h"
#include "test/codegen/attention/biased_attention.h"
#include "test/support/catch.h"

namespace graphc::test {
namespace {

constexpr DType kF32 = DType::kF32, kF16 = DType::kF16, kBF16 = DType::kBF16;

// Shapes that lead to tiles of each height.
constexpr AttentionExtents kLarge{96, 1024, 1024};
constexpr AttentionExtents kMedium{48, 128, 128};
constexpr AttentionExtents kSmall{24, 128, 128};
constexpr AttentionExtents kOneSentence{12, 128, 128};
constexpr AttentionExtents kDecoding{32, 1, 1024};
constexpr AttentionExtents kAllShapes[] = {kLarge, kMedium, kSmall, kOneSentence, kDecoding};

MatmulSchedule schedule_for(const AttentionForm& form, AttentionExtents shape) {
  return choose_attention_schedule(
      {form.dtype, shape.batch, shape.queries, shape.keys, form.depth, form.value_depth});
}

AttentionExtents tile_of(const MatmulSchedule& schedule) {
  AttentionExtents tile{1, 0, 0};
  REQUIRE(std::sscanf(schedule.description.c_str(), "attention %dx%d", &tile.queries, &tile.keys) ==
          2);
  return tile;
}

void succeeds(CUresult result) {
  if (result != CUDA_SUCCESS) FAIL(graphcSimLastError());
}

// The PTX, of a kernel that spills nothing.
std::string build(const AttentionForm& form, const MatmulSchedule& schedule, const char* target) {
  const Nvrtc& nvrtc = Nvrtc::instance();
  const Nvrtc::Output output =
      nvrtc.compile("attend.cu", form.kernel_source(schedule), nvrtc.options_for(target));
  INFO(output.log);
  CHECK(output.log.find(" 0 bytes stack frame, 0 bytes spill stores") != std::string::npos);
  return output.ptx;
}

// Releasing the context frees the module and the buffers.
class AttentionKernel {
 public:
  AttentionKernel(const AttentionForm& form, const MatmulSchedule& schedule) : schedule_(schedule) {
    CUcontext context = nullptr;
    CUmodule module = nullptr;
    succeeds(cuInit(0));
    succeeds(cuDevicePrimaryCtxRetain(&context, 0));
    succeeds(cuCtxSetCurrent(context));
    succeeds(cuModuleLoadData(&module, build(form, schedule, "sm_80").c_str()));
    succeeds(cuModuleGetFunction(&function_, module, "attend"));
    succeeds(cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                schedule.shared_bytes));
  }
  ~AttentionKernel() {
    graphcSimClearFault();
    cuDevicePrimaryCtxRelease(0);
  }

  // Updates data.out.
  void run(AttentionData& data) const {
    CUdeviceptr q = on_device(data.q), k = on_device(data.k), v = on_device(data.v);
    CUdeviceptr bias = on_device(data.bias), out = on_device(data.out);
    auto [batch, queries, keys] = data.extents;
    void* arguments[] = {&q, &k, &v, &bias, &out, &queries, &keys, &data.bias_stride, &data.scale};
    const Size blocks = batch * ceil_div(queries, tile_of(schedule_).queries);
    succeeds(cuLaunchKernel(function_, blocks.value(), 1, 1, schedule_.threads, 1, 1,
                            schedule_.shared_bytes, nullptr, arguments, nullptr));
    succeeds(cuMemcpyDtoH(data.out.mutable_data(), out, data.out.bytes().size()));
  }

 private:
  static CUdeviceptr on_device(const Tensor& tensor) {
    const auto bytes = tensor.bytes();
    CUdeviceptr copy = 0;
    if (!bytes.empty()) {
      succeeds(cuMemAlloc(&copy, bytes.size()));
      succeeds(cuMemcpyHtoD(copy, bytes.data(), bytes.size()));
    }
    return copy;
  }

  MatmulSchedule schedule_;
  CUfunction function_ = nullptr;
};

void check_ragged_shapes(const AttentionKernel& kernel, const AttentionForm& form,
                         AttentionExtents tile) {
  for (const AttentionExtents extents : {
           AttentionExtents{1, 1, 1}, AttentionExtents{2, 3, 0}, AttentionExtents{3, 14, 5},
           AttentionExtents{1, tile.queries, tile.keys},
           AttentionExtents{2, tile.queries + 13, tile.keys + 1},
           AttentionExtents{1, 15, 4 * tile.keys - 3},  // both stages are used again
       }) {
    AttentionData data(form, extents, Bias::kAwkwardRows);
    kernel.run(data);
    CHECK(data.first_difference() == "");
  }
}

void check_traffic(const AttentionKernel& kernel, const AttentionForm& form,
                   AttentionExtents tile) {
  const int keys = 2 * tile.keys;
  AttentionData data(form, {1, tile.queries, keys}, Bias::kOneRow);
  GraphcSimCounters start, end;
  graphcSimReadCounters(&start);
  kernel.run(data);
  graphcSimReadCounters(&end);
  CHECK(data.first_difference() == "");
  CHECK(end.global_sectors - start.global_sectors ==
        end.global_ideal_sectors - start.global_ideal_sectors);
  CHECK(end.shared_wavefronts - start.shared_wavefronts ==
        end.shared_ideal_wavefronts - start.shared_ideal_wavefronts);
  CHECK(end.global_store_bytes - start.global_store_bytes == data.out.bytes().size());
  const uint64_t flops = uint64_t{2} * tile.queries * keys * (form.depth + form.value_depth);
  CHECK(end.tensor_core_flops - start.tensor_core_flops == (form.dtype == kF32 ? 0 : flops));
}

void check_kernel(const AttentionForm& form, AttentionExtents tuned_for, bool on_sm_90 = false) {
  const MatmulSchedule schedule = schedule_for(form, tuned_for);
  INFO(schedule.function << " on " << form.type());
  const AttentionKernel kernel(form, schedule);
  check_ragged_shapes(kernel, form, tile_of(schedule));
  // Other heads straddle sectors, or are padded.
  if (form.depth % 16 == 0 && form.value_depth % 16 == 0) {
    check_traffic(kernel, form, tile_of(schedule));
  }
  if (on_sm_90) build(form, schedule, "sm_90");
}

}  // namespace

TEST_CASE("attention on tensor cores matches softmax, awkward rows included") {
  check_kernel({kF16, 64, 64}, kLarge, true);
  check_kernel({.dtype = kBF16, .depth = 128, .value_depth = 128, .wide_index = true}, kLarge,
               true);
  check_kernel({.depth = 80, .value_depth = 80, .nan_rows_are_zero = true}, kSmall);
  check_kernel({kF16, 64, 64}, kOneSentence);
  check_kernel({kF16, 256, 256}, kLarge, true);
  check_kernel({kBF16, 192, 256}, kDecoding);
  check_kernel({.depth = 12, .value_depth = 40, .in_memory = false}, kDecoding);
  check_kernel({kF16, 129, 1}, kMedium);
}

TEST_CASE("attention in float matches softmax, awkward rows included") {
  check_kernel({kF32, 128, 128}, kLarge, true);
  check_kernel({.dtype = kF32, .nan_rows_are_zero = true}, kOneSentence);
  check_kernel({.dtype = kF32, .depth = 8, .value_depth = 12, .in_memory = false}, kSmall);
  check_kernel({.dtype = kF32, .depth = 80, .value_depth = 80, .wide_index = true}, kDecoding);
  check_kernel({kF32, 1, 255}, kDecoding);
}

// Takes a minute: run it by its tag after changing a template or the tiles.
TEST_CASE("every attention tile is right and spills nothing at every head size", "[.exhaustive]") {
  const DType dtype = GENERATE(kF16, kF32);
  const int depth = GENERATE(8, 16, 32, 40, 64, 96, 128, 256);
  const AttentionForm form{dtype, depth, depth};
  std::set<std::string> seen;
  for (const AttentionExtents shape : kAllShapes) {
    if (seen.insert(schedule_for(form, shape).function).second) check_kernel(form, shape, true);
  }
}

TEST_CASE("attention tiles follow the shape") {
  const DType dtype = GENERATE(kF16, kF32);
  const AttentionForm form{dtype};
  CHECK(schedule_for(form, kOneSentence).blocks.value() == 96);
  CHECK(tile_of(schedule_for(form, kLarge)).queries >= 64);
  CHECK(schedule_for(form, kDecoding).description.ends_with("4 slices"));

  const Size length = Size::symbol("length");
  const MatmulSchedule schedule = choose_attention_schedule({dtype, 3, length, length, 64, 64});
  CHECK(schedule.blocks.evaluate({{length, 0}}) == 0);
  CHECK(schedule.blocks.evaluate({{length, tile_of(schedule).queries + 1}}) == 6);
}

TEST_CASE("attention's shared memory fits every device") {
  const DType dtype = GENERATE(kF16, kF32);
  int most = 0;
  for (int depth = 1; depth <= kMaxAttentionDepth; depth *= 2) {
    for (int value_depth = 1; value_depth <= kMaxAttentionDepth; value_depth *= 2) {
      for (const AttentionExtents shape : kAllShapes) {
        most = std::max(most, schedule_for({dtype, depth, value_depth}, shape).shared_bytes);
      }
    }
  }
  CHECK(most <= 99 * 1024);
}

}  // namespace graphc::test
