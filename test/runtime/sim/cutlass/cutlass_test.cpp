// A mistake that graphc's kernels and the simulator shared would pass every other test and fail on
// a GPU. Here the simulator answers to NVIDIA's code instead.
#include <cute/tensor.hpp>
// The traits need the tensor header first.
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>
#include <cute/atom/mma_traits_sm89.hpp>
#include <numeric>

#include "core/tensor/half.h"
#include "test/runtime/sim/harness.h"
#include "test/support/simulated_architecture.h"

namespace graphc::sim_test {
namespace {

struct Fragments {
  test::SimulatedArchitecture architecture{"sm_90"};
  Context context;
  Module module{ptx_of("cutlass/fragments.cu", "89")};
};

enum class Element { kF32, kF16, kBf16 };

template <typename T>
constexpr Element kElementOf = sizeof(T) == 4 ? Element::kF32
                                              : (std::is_same_v<T, cute::half_t> ? Element::kF16
                                                                                 : Element::kBf16);

CUdeviceptr upload_as(Element element, const std::vector<float>& values) {
  if (element == Element::kF32) return upload(values);
  std::vector<uint16_t> halves(values.size());
  std::transform(values.begin(), values.end(), halves.begin(),
                 element == Element::kF16 ? float_to_half : float_to_bfloat);
  return upload(halves);
}

std::vector<float> download_as(Element element, CUdeviceptr address, size_t count) {
  if (element == Element::kF32) return download<float>(address, count);
  const std::vector<uint16_t> halves = download<uint16_t>(address, count);
  std::vector<float> values(count);
  std::transform(halves.begin(), halves.end(), values.begin(), half_to_float);
  return values;
}

// For each lane in turn, where CuTe says that each of its values lies.
template <typename Layout>
std::vector<int> positions(Layout layout, int value_step = 1) {
  std::vector<int> all;
  for (int lane = 0; lane < 32; ++lane) {
    for (int value = 0; value < cute::size<1>(layout); value += value_step) {
      all.push_back(layout(lane, value) / value_step);
    }
  }
  return all;
}

// A is indexed by m + 16 k, B by n + 8 k, and C by m + 16 n.
struct MmaLayout {
  std::vector<int> a, b, c;
  Element operand;
  Element sum;
};

// Warp i has a single 1 in A, at its fragment element i, and B's elements all differ. So the
// product shows which row of the result and which row of B the simulator gives that element.
void check_mma(const Module& module, const char* kernel, const MmaLayout& layout) {
  INFO(kernel);
  const size_t warps = layout.a.size();
  std::vector<float> a, b, c, expected;
  for (size_t one = 0; one < warps; ++one) {
    for (size_t i = 0; i < warps; ++i) a.push_back(i == one ? 1 : 0);
    for (const int position : layout.b) b.push_back(static_cast<float>(1 + position));
    const int row = layout.a[one] % 16;
    const int k = layout.a[one] / 16;
    for (const int position : layout.c) {
      const int product = position % 16 == row ? 1 + position / 16 + 8 * k : 0;
      c.push_back(static_cast<float>(-position));
      expected.push_back(static_cast<float>(product - position));
    }
  }
  const CUdeviceptr d = allocate(4 * expected.size());
  module.run(kernel, {.blocks = static_cast<unsigned>(warps)}, d, upload_as(layout.operand, a),
             upload_as(layout.operand, b), upload_as(layout.sum, c));
  CHECK(download_as(layout.sum, d, expected.size()) == expected);
}

template <typename Op>
MmaLayout mma_layout() {
  using Traits = cute::MMA_Traits<Op>;
  return {positions(typename Traits::ALayout{}), positions(typename Traits::BLayout{}),
          positions(typename Traits::CLayout{}), kElementOf<typename Traits::ValTypeA>,
          kElementOf<typename Traits::ValTypeC>};
}

template <typename T>
float value_of(uint8_t code) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(code);
  } else {
    return static_cast<float>(T::bitcast(code));
  }
}

// The same for bytes, where the one element of A takes every finite value in turn. The sums of
// integers start near their limit, and wrap.
template <typename Op>
void check_byte_mma(const Module& module, const char* kernel) {
  INFO(kernel);
  using Traits = cute::MMA_Traits<Op>;
  using A = typename Traits::ValTypeA;
  using B = typename Traits::ValTypeB;
  using Sum = typename Traits::ValTypeC;
  const auto finite = []<typename T>(T, int number) -> uint8_t {
    return std::isfinite(value_of<T>(number)) ? number : 1;
  };
  const MmaLayout layout = mma_layout<Op>();
  std::vector<uint8_t> a(layout.a.size() * layout.a.size()), b;
  std::vector<Sum> c, expected;
  for (size_t one = 0; one < layout.a.size(); ++one) {
    const uint8_t code = a[one * layout.a.size() + one] =
        finite(A{}, static_cast<int>(one * 7 + 1));
    for (const int position : layout.b) b.push_back(finite(B{}, position));
    for (const int position : layout.c) {
      const float column = value_of<B>(finite(B{}, position / 16 + 8 * (layout.a[one] / 16)));
      const bool meets = position % 16 == layout.a[one] % 16;
      const float product = meets ? value_of<A>(code) * column : 0;
      if constexpr (std::is_integral_v<Sum>) {
        c.push_back(INT32_MAX - position);
        expected.push_back(static_cast<Sum>(c.back() + static_cast<int64_t>(product)));
      } else {
        c.push_back(static_cast<float>(meets ? 0 : position));
        expected.push_back(c.back() + product);
      }
    }
  }
  const CUdeviceptr d = allocate(4 * expected.size());
  module.run(kernel, {.blocks = static_cast<unsigned>(layout.a.size())}, d, upload(a), upload(b),
             upload(c));
  CHECK(download<Sum>(d, expected.size()) == expected);
}

// CuTe's copy layouts count bits. Each 16-bit element holds its position in the source.
template <typename Op>
void check_load_matrix(const Module& module, const char* kernel) {
  INFO(kernel);
  using Traits = cute::Copy_Traits<Op>;
  const std::vector<int> source = positions(typename Traits::SrcLayout{}, 16);
  const std::vector<int> expected = positions(typename Traits::DstLayout{}, 16);
  const CUdeviceptr d = allocate(2 * expected.size());
  module.run(kernel, {}, d, upload(std::vector<uint16_t>(source.begin(), source.end())));
  CHECK(download<uint16_t>(d, expected.size()) ==
        std::vector<uint16_t>(expected.begin(), expected.end()));
}

}  // namespace

TEST_CASE("every mma fragment element lies where CuTe says") {
  const Fragments fragments;
  const Module& module = fragments.module;
#define CHECK_MMA(op) check_mma(module, #op, mma_layout<cute::op>())
  CHECK_MMA(SM80_16x8x16_F32F16F16F32_TN);
  CHECK_MMA(SM80_16x8x8_F32F16F16F32_TN);
  CHECK_MMA(SM80_16x8x16_F16F16F16F16_TN);
  CHECK_MMA(SM80_16x8x8_F16F16F16F16_TN);
  CHECK_MMA(SM80_16x8x16_F32BF16BF16F32_TN);
  CHECK_MMA(SM80_16x8x8_F32BF16BF16F32_TN);
  CHECK_MMA(SM80_16x8x8_F32TF32TF32F32_TN);
  CHECK_MMA(SM80_16x8x4_F32TF32TF32F32_TN);
#define CHECK_BYTE_MMA(op) check_byte_mma<cute::op>(module, #op)
  CHECK_BYTE_MMA(SM80_16x8x16_S32U8S8S32_TN);
  CHECK_BYTE_MMA(SM80_16x8x32_S32S8S8S32_TN);
  CHECK_BYTE_MMA(SM80_16x8x32_S32S8U8S32_TN);
  CHECK_BYTE_MMA(SM80_16x8x32_S32U8S8S32_TN);
  CHECK_BYTE_MMA(SM80_16x8x32_S32U8U8S32_TN);
  CHECK_BYTE_MMA(SM89_16x8x32_F32E4M3E4M3F32_TN);
  CHECK_BYTE_MMA(SM89_16x8x32_F32E4M3E5M2F32_TN);
  CHECK_BYTE_MMA(SM89_16x8x32_F32E5M2E4M3F32_TN);
  CHECK_BYTE_MMA(SM89_16x8x32_F32E5M2E5M2F32_TN);
}

TEST_CASE("every 8-bit float widens to the value that CUTLASS gives it") {
  const Fragments fragments;
  const CUdeviceptr e4m3 = allocate(512), e5m2 = allocate(512);
  fragments.module.run("widen", {.threads = 128}, e4m3, e5m2);
  const auto check = [](CUdeviceptr halves, float (*wanted)(uint8_t)) {
    const std::vector<float> values = download_as(Element::kF16, halves, 256);
    for (int code = 0; code < 256; ++code) {
      CAPTURE(code);
      CHECK((std::isnan(wanted(code)) ? std::isnan(values[code]) : values[code] == wanted(code)));
    }
  };
  check(e4m3, value_of<cute::float_e4m3_t>);
  check(e5m2, value_of<cute::float_e5m2_t>);
}

TEST_CASE("sums of 8-bit floats keep 14 bits") {
  const Fragments fragments;
  constexpr uint8_t kOne = 0x38;
  const CUdeviceptr ones = upload(std::vector<uint8_t>(512, kOne)), d = allocate(512);
  for (const auto& [before, after] : {std::pair{0x1p18f, 0x1p18f + 32}, {0x1p19f, 0x1p19f}}) {
    fragments.module.run("SM89_16x8x32_F32E4M3E4M3F32_TN", {}, d, ones, ones,
                         upload(std::vector<float>(128, before)));
    CHECK(download<float>(d, 128) == std::vector<float>(128, after));
  }
}

TEST_CASE("every ldmatrix element lies where CuTe says") {
  const Fragments fragments;
  const Module& module = fragments.module;
#define CHECK_LOAD_MATRIX(op) check_load_matrix<cute::op>(module, #op)
  CHECK_LOAD_MATRIX(SM75_U32x1_LDSM_N);
  CHECK_LOAD_MATRIX(SM75_U32x2_LDSM_N);
  CHECK_LOAD_MATRIX(SM75_U32x4_LDSM_N);
  CHECK_LOAD_MATRIX(SM75_U16x2_LDSM_T);
  CHECK_LOAD_MATRIX(SM75_U16x4_LDSM_T);
  CHECK_LOAD_MATRIX(SM75_U16x8_LDSM_T);
}

TEST_CASE("CUTLASS GEMMs are exact on small integers, and pass every check") {
  const Context context;
  const Module module(ptx_of("cutlass/gemm.cu"));
  const Element element = GENERATE(Element::kF16, Element::kF32);
  constexpr int kM = 150, kN = 136, kK = 104;
  const std::vector<float> a = small_integers(kM * kK, 1);
  const std::vector<float> b = small_integers(kK * kN, 2);
  std::vector<float> expected(kM * kN);
  for (int i = 0; i < kM * kN; ++i) {
    for (int k = 0; k < kK; ++k) expected[i] += a[i / kN * kK + k] * b[k * kN + i % kN];
  }

  const GraphcSimCounters before = counters();
  const CUdeviceptr c = allocate(4 * expected.size());
  module.run(element == Element::kF16 ? "gemm_f16" : "gemm_tf32",
             {.blocks = 2, .threads = 128, .shared_bytes = 48 << 10, .blocks_y = 2},
             upload_as(element, a), upload_as(element, b), c, kM, kN, kK);
  CHECK(download<float>(c, expected.size()) == expected);
  const uint64_t padded_k = element == Element::kF16 ? 128 : 112;
  CHECK(counters().tensor_core_flops - before.tensor_core_flops == 2 * 256 * 256 * padded_k);
  // CUTLASS designs its shared-memory layouts to be free of bank conflicts.
  CHECK(counters().shared_wavefronts - before.shared_wavefronts ==
        counters().shared_ideal_wavefronts - before.shared_ideal_wavefronts);
}

}  // namespace graphc::sim_test
