// PTX that leaves ptxas the choice of fusing a product into a sum is counted, or refused.
#include <cstdlib>

#include "test/runtime/sim/harness.h"

namespace graphc::sim_test {
namespace {

std::string module_of(const std::string& body) {
  return ".version 8.0 .target sm_80 .address_size 64 .entry sums() { .reg .b16 h<4>; "
         ".reg .b32 r<4>; .reg .b64 d<4>;\n" +
         body + " }";
}

bool is_contractible(const std::string& body) {
  const uint64_t before = counters().contractible_launches;
  Module(module_of(body)).run("sums", {});
  return counters().contractible_launches != before;
}

}  // namespace

TEST_CASE("launches are counted if ptxas may fuse a product into a sum") {
  const Context context;
  CHECK(is_contractible("mul.f32 r1, r0, r0; add.f32 r2, r0, r1;"));
  CHECK(is_contractible(
      "mul.ftz.f32 r1, r0, r0; neg.f32 r2, r1; mov.b32 r3, r2; sub.f32 r0, r3, r0;"));
  CHECK(is_contractible("mul.f64 d1, d0, d0; sub.f64 d2, d1, d0;"));
  CHECK(is_contractible("mul.f16 h1, h0, h0; add.f16 h2, h1, h0;"));
  CHECK(is_contractible("mul.bf16x2 r1, r0, r0; add.bf16x2 r2, r1, r0;"));

  CHECK_FALSE(is_contractible("mul.rn.f32 r1, r0, r0; add.f32 r2, r0, r1;"));
  CHECK_FALSE(is_contractible("mul.f32 r1, r0, r0; add.rn.f32 r2, r0, r1;"));
  CHECK_FALSE(is_contractible("mul.f32 r1, r0, r0; fma.rn.f32 r2, r0, r0, r1;"));
  CHECK_FALSE(is_contractible("mul.f32 r1, r0, r0; max.f32 r2, r1, r0; add.f32 r3, r2, r0;"));
  CHECK_FALSE(is_contractible("mul.lo.s32 r1, r0, r0; add.s32 r2, r1, r0;"));
}

TEST_CASE("GRAPHC_SIM_STRICT refuses such PTX") {
  const Context context;
  setenv("GRAPHC_SIM_STRICT", "1", 1);
  CUmodule module = nullptr;
  ok(cuModuleLoadData(&module, module_of("mul.rn.f32 r1, r0, r0; add.f32 r2, r0, r1;").c_str()));
  CHECK(cuModuleLoadData(&module, module_of("mul.f32 r1, r0, r0;\nadd.f32 r2, r0, r1;").c_str()) ==
        CUDA_ERROR_INVALID_PTX);
  CHECK_THAT(graphcSimLastError(),
             ContainsSubstring("the product of PTX line 2 into the sum of line 3"));
}

}  // namespace graphc::sim_test
