// torch.fft, and the three primitives that it decomposes to.
#include "ir/ops/fourier.h"

#include <algorithm>

#include "core/support/error.h"
#include "ir/import/fx/complex/parts.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::fx {
namespace {

struct FourierPlan {
  bool inverse = false;
  bool onesided = false;  // along the last of the axes
  Shape lengths;          // may be empty; -1 keeps a size
  double power = 0;       // the result is divided by the lengths' product to this power
};

Object fourier(Call& c, const FourierPlan& plan) {
  Builder& b = c.b;
  const auto* z = c["self"].get<Complex>();
  Value x = z ? c.memory.read(z->pairs)
              : b.unsqueeze(c.operand("self", float_type_for(c.self().dtype())), -1);
  const int rank = x.rank() - 1;
  const int first = plan.lengths.empty() ? 0 : rank - static_cast<int>(plan.lengths.size());
  const std::vector<int> axes =
      c.has("dim") ? c.axes("dim", rank) : ops::axes_from(std::max(first, 0), rank);
  if (rank == 0 || axes.empty() || plan.lengths.size() > axes.size()) {
    throw InputError("the lengths do not fit the axes");
  }
  // A one-sided axis is the first to become complex, and the last to become real.
  for (size_t step = 0; step < axes.size(); ++step) {
    const size_t from_end = plan.inverse ? axes.size() - 1 - step : step;
    const int axis = axes.rbegin()[static_cast<ptrdiff_t>(from_end)];
    ops::FourierTransform transform{x.size(axis), plan.inverse, plan.onesided && from_end == 0};
    if (transform.gives_reals()) transform.length = 2 * (x.size(axis) - 1);
    if (from_end < plan.lengths.size()) {
      const Size given = plan.lengths[plan.lengths.size() - 1 - from_end];
      if (given != -1) transform.length = given;
    }
    b.require(is_less(0, transform.length), "the transform's length must be positive");
    x = b.move_axis(ops::fourier_transform(b, b.move_axis(x, axis, rank - 1), transform), rank - 1,
                    axis);
    const double power = (plan.inverse ? 1 : 0) - plan.power;
    if (power != 0) x = b.mul(x, ops::power(b, b.size_scalar(transform.length, x.dtype()), power));
  }
  if (plan.inverse && plan.onesided) return b.squeeze(x, -1);
  return Complex{c.memory.create(x)};
}

FourierPlan public_plan(const Call& c, bool inverse, bool onesided) {
  const std::string norm = c.text("norm");
  const bool divides = (norm == "forward") != inverse;
  return {inverse, onesided, c.sizes(c.either("n", "s")), norm == "ortho" ? 0.5 : divides ? 1 : 0};
}

template <bool kInverse, bool kOnesided>
Object public_fourier(Call& c) {
  return fourier(c, public_plan(c, kInverse, kOnesided));
}

Object conjugated(Call& c, const Object& tensor) {
  const Parts z = parts_of(c, tensor);
  return z.imaginary ? Object(joined(c, {z.real, c.b.unary(Op::kNeg, z.imaginary)})) : tensor;
}

// The one-sided transform in the other direction, with its complex side conjugated.
template <bool kInverse>
Object hermitian_fourier(Call& c) {
  FourierPlan plan = public_plan(c, kInverse, true);
  plan.inverse = !kInverse;
  Call inner = c.with("self", conjugated(c, c["self"]));
  return conjugated(c, fourier(inner, plan));
}

void add_family(OperatorTable& t, const std::string& name, Lowering lower) {
  t.add(name, "self, n=None, dim=-1, norm=None", kComplex, lower);
  t.add(name + "2", "self, s=None, dim=[-2, -1], norm=None", kComplex, lower);
  t.add(name + "n", "self, s=None, dim=None, norm=None", kComplex, lower);
}

template <bool kInverse>
Object shift_spectrum(Call& c) {
  Value x = c.self();
  for (const int axis : c.has("dim") ? c.axes("dim", x.rank()) : ops::axes_from(0, x.rank())) {
    const Size half = floor_div(x.size(axis), 2);
    x = ops::roll(c.b, x, axis, kInverse ? -half : half);
  }
  return x;
}

template <bool kOnesided>
Object frequencies(Call& c) {
  const Size n = c.size("n");
  c.b.require(is_less_equal(0, n), "the length must not be negative");
  const auto cycles = [&](const Shape& at) {
    return kOnesided ? at[0] : at[0] - n * is_less_equal(ceil_div(n, 2), at[0]);
  };
  const Value counts = c.b.index_tensor({kOnesided ? floor_div(n, 2) + 1 : n}, cycles, DType::kF64);
  return c.b.cast(c.b.div(counts, c.b.mul(c.operand("d", DType::kF64), n)),
                  c.dtype_or(DType::kF32));
}

}  // namespace

void add_fourier(OperatorTable& t) {
  add_family(t, "fft_fft", public_fourier<false, false>);
  add_family(t, "fft_ifft", public_fourier<true, false>);
  add_family(t, "fft_rfft", public_fourier<false, true>);
  add_family(t, "fft_irfft", public_fourier<true, true>);
  add_family(t, "fft_hfft", hermitian_fourier<false>);
  add_family(t, "fft_ihfft", hermitian_fourier<true>);
  t.add("fft_fftshift", "self, dim=None", kPlain, shift_spectrum<false>);
  t.add("fft_ifftshift", "self, dim=None", kPlain, shift_spectrum<true>);
  t.add("fft_fftfreq", "n, d=1.0, dtype=None", kPlain, frequencies<false>);
  t.add("fft_rfftfreq", "n, d=1.0, dtype=None", kPlain, frequencies<true>);
  // Normalization 0 is none, 1 is by the root of the length, and 2 by the length.
  t.add("_fft_r2c", "self, dim, normalization, onesided", kComplex, [](Call& c) {
    return fourier(c, {false, c.flag("onesided"), {}, c.number("normalization") / 2});
  });
  t.add("_fft_c2c", "self, dim, normalization, forward", kComplex, [](Call& c) {
    return fourier(c, {!c.flag("forward"), false, {}, c.number("normalization") / 2});
  });
  t.add("_fft_c2r", "self, dim, normalization, last_dim_size", kComplex, [](Call& c) {
    return fourier(c, {true, true, {c.size("last_dim_size")}, c.number("normalization") / 2});
  });
}

}  // namespace graphc::fx
