// The attention templates, built by NVRTC and run on the simulator.
#include <cuda.h>

#include <cstdio>

#include "codegen/toolchain/nvrtc.h"
#include "test/codegen/attention/biased_attention.h"
#include "test/codegen/device_calls.h"
#include "test/codegen/scratch.h"
#include "test/support/temporary_folder.h"

namespace graphc::test {
namespace {

constexpr DType kF32 = DType::kF32, kF16 = DType::kF16, kBF16 = DType::kBF16;

// Shapes that lead to tiles of each height.
constexpr AttentionExtents kLarge{96, 1024, 1024};
constexpr AttentionExtents kMedium{48, 128, 128};
constexpr AttentionExtents kSmall{24, 128, 128};
constexpr AttentionExtents kOneSentence{12, 128, 128};
constexpr AttentionExtents kDecoding{32, 1, 1024};

Schedule schedule_for(const AttentionForm& form, AttentionExtents shape) {
  return choose_attention_schedules(
      {form.dtype, shape.batch, shape.queries, shape.keys, form.depth, form.value_depth},
      common_gpu_target())[0];
}

AttentionExtents tile_of(const Schedule& schedule) {
  AttentionExtents tile{1, 0, 0};
  REQUIRE(std::sscanf(schedule.name.c_str(), "attention %dx%d", &tile.queries, &tile.keys) == 2);
  return tile;
}

// Of a kernel that spills nothing. Only the bank for very many keys lies on the stack.
Nvrtc::Output build(const AttentionForm& form, const Schedule& schedule, const std::string& target,
                    bool takes_any_keys = true) {
  const Nvrtc& nvrtc = Nvrtc::instance();
  std::vector<std::string> options = nvrtc.options_for(target);
  options.emplace_back(takes_any_keys ? "-DMOST_KEYS=1<<30" : "-DMOST_KEYS=8192");
  Nvrtc::Output output = nvrtc.compile("attend.cu", form.kernel_source(schedule), options);
  INFO(output.log);
  CHECK(output.log.find(" 0 bytes spill stores") != std::string::npos);
  CHECK((takes_any_keys || output.log.find(" 0 bytes stack frame") != std::string::npos));
  return output;
}

CUmodule load(const Nvrtc::Output& built) {
  const TemporaryFolder folder;
  write_file_atomically(folder.path() / "attend.ptx", built.ptx);
  write_file_atomically(folder.path() / "attend.cubin", built.cubin);
  return load_module(folder.path() / "attend.ptx", folder.path() / "attend.cubin");
}

// Releasing the context frees the module and the buffers.
class AttentionKernel {
 public:
  AttentionKernel(const AttentionForm& form, const Schedule& schedule) : schedule_(schedule) {
    CUcontext context = nullptr;
    succeeds(cuInit(0));
    succeeds(cuDevicePrimaryCtxRetain(&context, 0));
    succeeds(cuCtxSetCurrent(context));
    CUmodule module = load(build(form, schedule, device_architecture()));
    succeeds(cuModuleGetFunction(&function_, module, "attend"));
    succeeds(cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                schedule.shared_bytes));
  }
  ~AttentionKernel() {
    graphcSimClearFault();
    cuDevicePrimaryCtxRelease(0);
  }

  // Updates data.out. `parts` counts only for a schedule that splits.
  void run(AttentionData& data, int parts = 1) const {
    CUdeviceptr q = on_device(data.q), k = on_device(data.k), v = on_device(data.v);
    CUdeviceptr bias = on_device(data.bias), out = on_device(data.out);
    auto [batch, queries, keys, diagonal] = data.extents;
    int64_t part_bytes = 0;
    if (schedule_.scratch_bytes == 0) {
      parts = 1;
    } else {
      part_bytes =
          (schedule_.scratch_bytes - manifest::kScratchCounterBytes) / schedule_.blocks().value();
    }
    const Size blocks = batch * ceil_div(queries, tile_of(schedule_).queries) * parts;
    const Scratch scratch(blocks.value() * part_bytes);
    CUdeviceptr scratch_address = scratch.address();
    void* arguments[] = {&q,          &k,        &v,     &bias,
                         &out,        &queries,  &keys,  &data.bias_stride,
                         &data.scale, &diagonal, &parts, &scratch_address};
    succeeds(cuLaunchKernel(function_, blocks.value(), 1, 1, schedule_.threads, 1, 1,
                            schedule_.shared_bytes, nullptr, arguments, nullptr));
    succeeds(cuMemcpyDtoH(data.out.mutable_data(), out, data.out.bytes().size()));
    CHECK(scratch.counters_are_zero());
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

  Schedule schedule_;
  CUfunction function_ = nullptr;
};

void check_ragged_shapes(const AttentionKernel& kernel, const AttentionForm& form,
                         AttentionExtents tile) {
  for (const AttentionExtents extents : {
           AttentionExtents{1, 1, 1}, AttentionExtents{2, 3, 0}, AttentionExtents{3, 14, 5},
           AttentionExtents{1, tile.queries, tile.keys},
           AttentionExtents{2, tile.queries + 13, tile.keys + 1},
           AttentionExtents{1, 15, 4 * tile.keys - 3},                 // both stages are used again
           AttentionExtents{1, tile.queries + 20, 2 * tile.keys, -3},  // the first rows see nothing
           AttentionExtents{1, 15, 5 * tile.keys, 3 * tile.keys - 7},
           AttentionExtents{1, 15, 401},  // enough to share among blocks
       }) {
    AttentionData data(form, extents, Bias::kAwkwardRows);
    kernel.run(data, extents.batch == 3 ? 1 : 3);
    CHECK_THAT(data.first_difference(), Catch::Matchers::Equals(""));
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
  CHECK_THAT(data.first_difference(), Catch::Matchers::Equals(""));
  if (!on_simulator()) return;  // Nothing else counts.
  CHECK(end.global_sectors - start.global_sectors ==
        end.global_ideal_sectors - start.global_ideal_sectors);
  CHECK(end.shared_wavefronts - start.shared_wavefronts ==
        end.shared_ideal_wavefronts - start.shared_ideal_wavefronts);
  CHECK(end.global_store_bytes - start.global_store_bytes == data.out.bytes().size());
  const uint64_t flops = uint64_t{2} * tile.queries * keys * (form.depth + form.value_depth);
  CHECK(end.tensor_core_flops - start.tensor_core_flops == (form.dtype == kF32 ? 0 : flops));
}

void check_schedule(const AttentionForm& form, const Schedule& schedule, bool on_sm_90) {
  INFO(schedule.function << " on " << form.type());
  const AttentionKernel kernel(form, schedule);
  check_ragged_shapes(kernel, form, tile_of(schedule));
  // Other heads straddle sectors, or are padded.
  if (form.depth % 16 == 0 && form.value_depth % 16 == 0) {
    check_traffic(kernel, form, tile_of(schedule));
  }
  if (on_sm_90) build(form, schedule, "sm_90", false);
}

void check_kernel(const AttentionForm& form, AttentionExtents tuned_for, bool on_sm_90 = false) {
  check_schedule(form, schedule_for(form, tuned_for), on_sm_90);
}

}  // namespace

TEST_CASE("attention on tensor cores matches softmax, awkward rows included", "[device]") {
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

TEST_CASE("attention in float matches softmax, awkward rows included", "[device]") {
  check_kernel({kF32, 128, 128}, kLarge, true);
  check_kernel({.dtype = kF32, .nan_rows_are_zero = true}, kOneSentence);
  check_kernel({.dtype = kF32, .depth = 8, .value_depth = 12, .in_memory = false}, kSmall);
  check_kernel({.dtype = kF32, .depth = 80, .value_depth = 80, .wide_index = true}, kDecoding);
  check_kernel({kF32, 1, 255}, kDecoding);
}

TEST_CASE("causal attention skips the keys past the diagonal") {
  const AttentionForm form;
  const AttentionKernel kernel(form, schedule_for(form, kMedium));
  const auto flops = [&](int diagonal) {
    AttentionData data(form, {1, 512, 512, diagonal}, Bias::kOneRow);
    GraphcSimCounters start, end;
    graphcSimReadCounters(&start);
    kernel.run(data);
    graphcSimReadCounters(&end);
    CHECK_THAT(data.first_difference(), Catch::Matchers::Equals(""));
    return end.tensor_core_flops - start.tensor_core_flops;
  };
  CHECK(flops(1) * 10 < flops(512) * 6);
}

// Takes a minute: run it by its tag after changing a template or the tiles.
TEST_CASE("every attention tile is right and spills nothing at every head size", "[.exhaustive]") {
  const DType dtype = GENERATE(kF16, kF32);
  const int depth = GENERATE(8, 16, 32, 40, 64, 96, 128, 256);
  const AttentionForm form{dtype, depth, depth};
  for (const Schedule& schedule :
       all_attention_schedules({dtype, 1, 1, 1024, depth, depth}, common_gpu_target())) {
    check_schedule(form, schedule, true);
  }
}

TEST_CASE("attention tiles follow the shape") {
  const DType dtype = GENERATE(kF16, kF32);
  const AttentionForm form{dtype};
  CHECK(schedule_for(form, kOneSentence).blocks() == 96);
  CHECK(tile_of(schedule_for(form, kLarge)).queries >= 64);
  CHECK(schedule_for(form, kDecoding).blocks() == 256);

  const Size queries = Size::symbol("queries");
  const Size keys = Size::symbol("keys");
  const auto schedules =
      choose_attention_schedules({dtype, 8, queries, keys, 64, 64}, common_gpu_target());
  REQUIRE(schedules.size() == 2);
  const Schedule& prefill = schedules[0];
  const Schedule& decode = schedules[1];
  CHECK(prefill.condition.evaluate({{queries, 1024}}) == 1);
  CHECK(prefill.condition.evaluate({{queries, 1}}) == 0);
  CHECK(prefill.blocks().evaluate({{queries, tile_of(prefill).queries + 1}}) == 16);
  CHECK(decode.blocks().evaluate({{queries, 0}, {keys, 4096}}) == 0);
  CHECK(decode.blocks().evaluate({{queries, 1}, {keys, 0}}) == 8);
  CHECK(decode.blocks().evaluate({{queries, 1}, {keys, 4096}}) == 256);
}

TEST_CASE("attention's shared memory fits every device") {
  const DType dtype = GENERATE(kF16, kF32);
  int most = 0;
  for (int depth = 1; depth <= kMaxAttentionDepth; depth *= 2) {
    for (int value_depth = 1; value_depth <= kMaxAttentionDepth; value_depth *= 2) {
      for (const Schedule& schedule :
           all_attention_schedules({dtype, 1, 1, 1024, depth, value_depth}, common_gpu_target())) {
        most = std::max(most, schedule.shared_bytes);
      }
    }
  }
  CHECK(most <= kMostSharedBytes);
}

}  // namespace graphc::test
