#include "test/runtime/sim/kernels/expressions.h"

using namespace graphc::sim_test;

#define KERNEL(name, In, Out, ...)                                                 \
  extern "C" __global__ void name(const In* a, const In* b, Out* out, int count) { \
    const int i = blockIdx.x * blockDim.x + threadIdx.x;                           \
    if (i < count) __VA_ARGS__(a[i], b[i], out + i * kMaxResults);                 \
  }

KERNEL(s8, signed char, Bits, integer_expressions<signed char, unsigned char>)
KERNEL(u8, unsigned char, Bits, integer_expressions<unsigned char, unsigned char>)
KERNEL(s16, short, Bits, integer_expressions<short, unsigned short>)
KERNEL(u16, unsigned short, Bits, integer_expressions<unsigned short, unsigned short>)
KERNEL(s32, int, Bits, integer_expressions<int, unsigned>)
KERNEL(u32, unsigned, Bits, integer_expressions<unsigned, unsigned>)
KERNEL(s64, long long, Bits, integer_expressions<long long, Bits>)
KERNEL(u64, Bits, Bits, integer_expressions<Bits, Bits>)
KERNEL(exact_f32, float, float, exact_expressions<float, double>)
KERNEL(exact_f64, double, double, exact_expressions<double, float>)
KERNEL(library_f32, float, float, library_expressions<float>)
KERNEL(library_f64, double, double, library_expressions<double>)
KERNEL(halves, float, float, half_expressions)
