// Instructions and corner cases that plain C++ does not reach, against values worked out from
// their definitions. Each is compiled as inline assembly, so ptxas vouches for its spelling.
#include <bit>

#include "test/runtime/sim/harness.h"

namespace graphc::sim_test {
namespace {

// The result is in `d` or `wide`; `p`, `h` and `t` are a predicate, 16 bits and 32 bits to spare.
struct Case {
  const char* code;
  uint64_t expected;
};

uint32_t bits(float value) {
  return std::bit_cast<uint32_t>(value);
}

std::vector<Case> cases() {
  return {
      {"shl.b32 d, 1, 32;", 0},
      {"shr.u32 d, 0x80000000, 40;", 0},
      {"shr.s32 d, 0x80000000, 40;", 0xffffffff},
      {"shr.s16 h, -256, 4; cvt.u32.u16 d, h;", 0xfff0},
      {"shf.l.wrap.b32 d, 0x12345678, 0x9abcdef0, 36;", 0xabcdef01},
      {"shf.r.clamp.b32 d, 0x12345678, 0x9abcdef0, 36;", 0x9abcdef0},
      {"prmt.b32 d, 0x33221100, 0x77669944, 0x7d40;", 0x77ff4400},
      {"lop3.b32 d, 0xf0, 0xcc, 0xaa, 0x6a;", 0x6a},
      {"bfe.u32 d, 0xabcd1234, 28, 8;", 0xa},
      {"bfe.s32 d, 0x00000e00, 8, 4;", 0xfffffffe},
      {"bfe.s32 d, 0x80000000, 40, 4;", 0xffffffff},
      {"bfi.b32 d, 0xff5, 0x11111111, 28, 8;", 0x51111111},
      {"bmsk.clamp.b32 d, 4, 40;", 0xfffffff0},
      {"bmsk.wrap.b32 d, 33, 2;", 6},
      {"brev.b32 d, 6;", 0x60000000},
      {"popc.b64 d, 0xf00000001;", 5},
      {"clz.b64 d, 0x100000000;", 31},
      {"bfind.s32 d, -256;", 7},
      {"bfind.u32 d, 0;", 0xffffffff},
      {"bfind.shiftamt.u32 d, 256;", 23},
      {"mul.hi.s32 d, -2, 3;", 0xffffffff},
      {"mul.hi.s16 h, -300, 300; cvt.u32.u16 d, h;", 0xfffe},
      {"mul.wide.s16 d, -300, 300;", static_cast<uint32_t>(-90000)},
      {"mad.wide.u32 wide, 0xffffffff, 2, 3;", 0x200000001},
      {"mul24.lo.s32 d, 0x01ffffff, 2;", 0xfffffffe},
      {"sad.s32 d, -3, 4, 10;", 17},
      {"dp2a.lo.u32.u32 d, 0x00020300, 0x09080405, 7;", 3855},
      {"dp2a.hi.s32.s32 d, 0xffff0003, 0xfe050000, 1;", 18},
      {"szext.wrap.s32 d, 0x1234560c, 4;", 0xfffffffc},
      {"szext.clamp.u32 d, 0x8234560c, 40;", 0x8234560c},
      {"dp4a.s32.u32 d, 0x01ff0203, 0x01ff0101, 300;", 51},
      {"add.cc.u32 t, 0xffffffff, 1; addc.cc.u32 t, 0xffffffff, 0; addc.u32 d, 5, 0;", 6},
      {"sub.cc.u32 t, 0, 1; subc.u32 d, 5, 0;", 4},
      {"div.s32 d, 0x80000000, -1;", 0x80000000},
      {"mov.b16 h, 0x1234; mov.b64 wide, {h, 2, 3, h};", 0x1234000300021234},
      {"mov.b64 wide, 0x500000007; mov.b64 {_, d}, wide; mov.b64 wide, 0;", 5},
      {"cvt.sat.u8.s32 d, -5;", 0},
      {"cvt.sat.s8.u32 d, 0xffffff00;", 127},
      {"cvt.sat.s32.s64 d, -0x100000000;", 0x80000000},
      {"cvt.rzi.s32.f32 d, 0f7FC00000;", 0},
      {"cvt.rzi.s32.f32 d, 0f7F000000;", 0x7fffffff},
      {"cvt.rzi.u32.f32 d, 0fBF800000;", 0},
      {"cvt.rzi.u8.f32 d, 300.0;", 255},
      {"cvt.rni.s32.f32 d, 2.5;", 2},
      {"cvt.rmi.s64.f64 wide, -0.5;", ~uint64_t{0}},
      {"cvt.rz.f32.s32 d, 0x7fffffff;", 0x4effffff},
      {"cvt.rp.f32.u32 d, 0x80000001;", 0x4f000001},
      {"cvt.rm.f32.f64 d, 0.1;", 0x3dcccccc},
      {"cvt.sat.f32.f32 d, 0f7FC00000;", 0},
      {"cvt.rna.tf32.f32 d, 0f3F801000;", 0x3f802000},
      {"cvt.rna.tf32.f32 d, 0fBF800FFF;", 0xbf800000},
      {"cvt.rn.relu.f16x2.f32 d, 1.0, -1.0;", 0x3c000000},
      {"cvt.rn.bf16x2.f32 d, 1.0, -2.0;", 0x3f80c000},
      {"add.rp.f32 d, 1.0, 0f00000001;", 0x3f800001},
      {"fma.rm.f32 d, 1.0, 1.0, 0f80000001;", 0x3f7fffff},
      {"div.rz.f32 d, 1.0, 3.0;", 0x3eaaaaaa},
      {"mul.ftz.f32 d, 0f00400000, 4.0;", 0},
      {"mul.ftz.f32 d, 0f80800000, 0.5;", 0x80000000},
      {"add.sat.f32 d, 0.75, 0.5;", bits(1)},
      {"min.f32 d, 0f00000000, 0f80000000;", 0x80000000},
      {"max.f32 d, 0f80000000, 0f00000000;", 0},
      {"max.NaN.f32 t, 1.0, 0f7FC00000; testp.notanumber.f32 p, t; selp.u32 d, 1, 0, p;", 1},
      {"ex2.approx.ftz.f32 d, -130.0;", 0},
      {"lg2.approx.f32 d, 8.0;", bits(3)},
      {"rsqrt.approx.f32 d, 4.0;", bits(0.5)},
      {"tanh.approx.f32 d, 100.0;", bits(1)},
      // 1.5 * 1366 is 2049, a tie that only the tiny addend breaks.
      {"{ .reg .b16 a, b; mov.b16 a, 0x3e00; mov.b16 b, 0x6556; mov.b16 h, 1;"
       "  fma.rn.f16 h, a, b, h; cvt.u32.u16 d, h; }",
       0x6801},
      {"mov.b32 t, 0x4000bc00; fma.rn.f16x2 d, t, t, t;", 0x46000000},
      {"set.lt.u32.s32 d, -1, 0;", 0xffffffff},
      {"{ .reg .pred q; setp.eq.u32 p, 1, 1; setp.gt.and.s32 p|q, 1, 2, p; selp.u32 d, 7, 8, q; }",
       7},
      {"setp.eq.u32 p, 1, 2; @p mov.u32 d, 1; @!p add.u32 d, d, 2;", 2},
      {"{ .local .b8 byte; st.local.u8 [byte], 0x80; ld.local.s8 wide, [byte]; }", ~uint64_t{0x7f}},
      {"{ .local .b32 word; cvta.local.u64 wide, word; st.u32 [wide], 8; isspacep.local p, wide;"
       "  ld.local.u32 d, [word]; @p add.u32 d, d, 1; mov.b64 wide, 0; }",
       9},
  };
}

std::string module_with(const std::string& body) {
  return ".version 9.0\n.target sm_80\n.address_size 64\n.entry odd() {\n.reg .b32 %r<3>;\n" +
         body + "\nret;\n}\n";
}

std::string refusal(const std::string& ptx) {
  CUmodule module = nullptr;
  CHECK(cuModuleLoadData(&module, ptx.c_str()) == CUDA_ERROR_INVALID_PTX);
  return graphcSimLastError();
}

}  // namespace

TEST_CASE("instructions give their defined results") {
  const Context context;
  const std::vector<Case> all = cases();
  std::string source = "extern \"C\" __global__ void run(unsigned long long* out) {\n";
  for (const Case& each : all) {
    source += R"(asm volatile("{ .reg .b32 d, t; .reg .b16 h; .reg .b64 wide; .reg .pred p;)"
              " mov.b32 d, 0; mov.b64 wide, 0; ";
    source += each.code;
    source += R"( cvt.u64.u32 %0, d; or.b64 %0, %0, wide; }" : "=l"(*out++));)"
              "\n";
  }
  const CUdeviceptr out = allocate(8 * all.size());
  Module(compile(source + "}", "instructions.cu")).run("run", {.threads = GENERATE(1u, 32u)}, out);
  const std::vector<uint64_t> results = download<uint64_t>(out, all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    INFO(all[i].code);
    CHECK(results[i] == all[i].expected);
  }
}

TEST_CASE("what the simulator does not know is refused at load, by name") {
  const Context context;
  CHECK_THAT(refusal(module_with("wgmma.fence.sync.aligned;")),
             ContainsSubstring("kernel odd: PTX line 6: the simulator cannot run 'wgmma.fence"));
  CHECK_THAT(refusal(module_with("add.sat.s32 %r0, %r1, %r2;")), ContainsSubstring(".sat"));
  CHECK_THAT(refusal(module_with("mov.u32 %r0, %clock;")), ContainsSubstring("'%clock'"));
  CHECK_THAT(refusal(module_with("mov.u32 %r0, %r3;")), ContainsSubstring("'%r3'"));
  CHECK_THAT(refusal(module_with("add.s64 %r0, %r1, %r2;")), ContainsSubstring("wrong type"));
  CHECK_THAT(refusal(module_with("call vprintf, ();")), ContainsSubstring("'vprintf'"));
  CHECK_THAT(refusal(module_with("call f;") + ".func f() { call f; }"),
             ContainsSubstring("'f' is recursive"));
  CHECK_THAT(refusal(module_with("bra nowhere;")), ContainsSubstring("no label 'nowhere'"));
  CHECK_THAT(refusal(module_with(".shared .b8 s[49153]; mov.u32 %r0, s;")),
             ContainsSubstring("limit of 49152 bytes"));
  CHECK_THAT(refusal(""), ContainsSubstring("expected '.version'"));
}

TEST_CASE("PTX that is cut short anywhere in a kernel is refused") {
  const Context context;
  const std::string ptx = module_with(
      ".shared .align 4 .b8 s[8]; /* a comment */ .pragma \"nounroll\";\n"
      "top: { .reg .pred p; ld.shared.v2.u32 {%r0, %r1}, [s+-0]; setp.eq.f32 p, %r0, 0f3F800000;\n"
      "@!p bra top; }");
  const Module whole(ptx);
  for (size_t size = ptx.find(".entry") + 1; size < ptx.rfind('}'); ++size) {
    CHECK_THAT(refusal(ptx.substr(0, size)), ContainsSubstring("PTX line"));
  }
}

}  // namespace graphc::sim_test
