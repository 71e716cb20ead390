#include "ir/import/fx/aten/complex.h"

#include <algorithm>

#include "core/support/error.h"
#include "ir/import/fx/aten/viewer.h"
#include "ir/import/fx/numbers.h"
#include "ir/ops/fourier.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::fx {
namespace {

struct Parts {
  Value real;
  Value imaginary;
};

TensorId part_of(Call& c, Complex z, int part) {
  const Viewer pairs(c, z.pairs);
  return pairs.select(pairs.rank() - 1, part);
}

Parts parts_of(Call& c, const Object& object) {
  if (const auto* z = object.get<Complex>()) {
    return {c.memory.read(part_of(c, *z, 0)), c.memory.read(part_of(c, *z, 1))};
  }
  const Value x = object.is_number() ? number_as_tensor(c.b, object) : c.value(object);
  return {x, c.b.fill(x.dtype(), 0, x.shape())};
}

Complex joined(Call& c, Value real, Value imaginary) {
  const Shape shape = c.b.broadcast_shape(real.shape(), imaginary.shape());
  return {c.memory.create(
      ops::stack(c.b, {c.b.broadcast_to(real, shape), c.b.broadcast_to(imaginary, shape)}, -1))};
}

// The arguments with each complex tensor, or type, replaced by one of its parts.
List with_part(Call& c, const List& arguments, int part, bool are_joined = false) {
  List replaced;
  for (const Object& argument : arguments) {
    if (const auto* z = argument.get<Complex>()) {
      replaced.emplace_back(part_of(c, *z, part));
    } else if (const auto* type = argument.get<ComplexType>()) {
      replaced.emplace_back(type->part);
    } else if (argument.is<List>() && involves_complex({argument})) {
      replaced.emplace_back(with_part(c, *argument.get<List>(), part, true));
    } else if (part == 1 && argument.is<TensorId>() && (are_joined || replaced.empty())) {
      replaced.emplace_back(parts_of(c, argument).imaginary);
    } else {
      replaced.push_back(argument);
    }
  }
  return replaced;
}

Object on_part(const Operator& op, Call& c, int part) {
  Call inner = c;
  inner.arguments = with_part(c, c.arguments, part);
  return op.lower(inner);
}

// For operators that move or add elements, and so treat the two parts alike.
Object on_each_part(const Operator& op, Call& c) {
  Object real = on_part(op, c, 0);
  const bool becomes_real = c["dtype"].is<DType>() || c.is_tensor("other");
  if (becomes_real) return real;
  const List reals = flatten(real);
  const List imaginaries = flatten(on_part(op, c, 1));
  List results;
  results.reserve(reals.size());
  for (size_t i = 0; i < reals.size(); ++i) {
    results.emplace_back(joined(c, c.value(reals[i]), c.value(imaginaries[i])));
  }
  return real.is<List>() ? Object(results) : results.front();
}

Complex arithmetic(std::string_view name, const Operator& op, Call& c) {
  Builder& b = c.b;
  if (c.has("rounding_mode") || c.number_or("alpha", 1) != 1) {
    throw InputError("graphc has no such option for complex tensors");
  }
  const DType dtype = c.value(on_part(op, c, 0)).dtype();
  const auto operand = [&](Call::Key key) {
    const Parts z = parts_of(c, c[key]);
    return Parts{b.cast(z.real, dtype), b.cast(z.imaginary, dtype)};
  };
  const Parts x = operand("self");
  Parts y = operand("other");
  const Op plain = *parse_op(name);
  if (plain == Op::kAdd || plain == Op::kSub) {
    return joined(c, b.binary(plain, x.real, y.real), b.binary(plain, x.imaginary, y.imaginary));
  }
  if (plain == Op::kDiv) {
    const Value norm = b.add(ops::square(b, y.real), ops::square(b, y.imaginary));
    y = {b.div(y.real, norm), b.div(b.unary(Op::kNeg, y.imaginary), norm)};
  }
  return joined(c, b.sub(b.mul(x.real, y.real), b.mul(x.imaginary, y.imaginary)),
                b.add(b.mul(x.real, y.imaginary), b.mul(x.imaginary, y.real)));
}

Complex from_polar(Call& c, Value radius, Value angle) {
  return joined(c, c.b.mul(radius, c.b.unary(Op::kCos, angle)),
                c.b.mul(radius, c.b.unary(Op::kSin, angle)));
}

Complex conjugate(Call& c) {
  const Parts z = parts_of(c, c["self"]);
  return joined(c, z.real, c.b.unary(Op::kNeg, z.imaginary));
}

Complex complex_self(Call& c) {
  if (!c["self"].is<Complex>()) throw InputError("it takes a complex tensor");
  return *c["self"].get<Complex>();
}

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

template <bool kInverse, bool kOnesided>
Object public_fourier(Call& c) {
  const std::string norm = c.text("norm");
  const bool divides = (norm == "forward") != kInverse;
  return fourier(c, {kInverse, kOnesided, c.sizes(c.either("n", "s")),
                     norm == "ortho" ? 0.5
                     : divides       ? 1
                                     : 0});
}

template <bool kInverse, bool kOnesided>
void add_fourier(OperatorTable& t, const std::string& name) {
  constexpr Lowering kLower = public_fourier<kInverse, kOnesided>;
  t.add(name, "self, n=None, dim=-1, norm=None", kComplex, kLower);
  t.add(name + "2", "self, s=None, dim=[-2, -1], norm=None", kComplex, kLower);
  t.add(name + "n", "self, s=None, dim=None, norm=None", kComplex, kLower);
}

// A shorter window lies in the middle of its frame.
Object short_time_fourier(Call& c) {
  Builder& b = c.b;
  if (c.flag("align_to_window")) throw InputError("graphc does not have align_to_window=True");
  const Value x = c.self().rank() == 1 ? b.unsqueeze(c.self(), 0) : c.self();
  ops::expect_rank(x, 2, "the signal");
  const Size length = c.size("n_fft");
  const Size width = c.size_or("win_length", length);
  b.require(is_less_equal(width, length), "the window must not be longer than a frame");
  const Size before = floor_div(length - width, 2);
  Value window = c.has("window") ? c.operand("window", x.dtype()) : b.fill(x.dtype(), 1, {width});
  window = b.pad(b.reshape(window, {width}), {before}, {length - width - before},
                 Scalar::from_int(x.dtype(), 0));
  Value y = ops::short_time_transform(b, b.unsqueeze(x, 2), window,
                                      c.size_or("hop_length", floor_div(length, 4)),
                                      {length, false, !c.has("onesided") || c.flag("onesided")});
  if (c.flag("normalized")) y = b.mul(y, ops::power(b, b.size_scalar(length, y.dtype()), -0.5));
  y = b.move_axis(y, 1, 2);
  if (c.self().rank() == 1) y = b.squeeze(y, 0);
  return c.flag("return_complex") ? Object(Complex{c.memory.create(y)}) : y;
}

}  // namespace

bool involves_complex(const List& arguments) {
  return std::ranges::any_of(flatten(arguments), [](const Object& argument) {
    return argument.is<Complex>() || argument.is<ComplexType>();
  });
}

Object lower_on_complex(std::string_view target, const Operator& op, Call& c) {
  static constexpr std::string_view kPartwise =
      " _to_copy cat clone flip gather index index_select mean neg repeat roll stack sum zeros ";
  const size_t start = target.find('.') + 1;
  const std::string_view name = target.substr(start, target.rfind('.') - start);
  if (name == "add" || name == "sub" || name == "mul" || name == "div")
    return arithmetic(name, op, c);
  if (name == "conj") return conjugate(c);
  if (name == "real" || name == "sym_size" || name == "sym_numel" || name.starts_with("_assert")) {
    return on_part(op, c, 0);
  }
  if (name == "abs" || name == "exp") {
    const Parts z = parts_of(c, c["self"]);
    if (name == "exp") return from_polar(c, c.b.unary(Op::kExp, z.real), z.imaginary);
    return c.b.unary(Op::kSqrt, c.b.add(ops::square(c.b, z.real), ops::square(c.b, z.imaginary)));
  }
  const bool is_plain_view = op.is(kView) && !op.is(kRandom) && name != "as_strided" &&
                             name != "resize" && target != "aten.view.dtype" &&
                             !name.ends_with('H') && name != "adjoint";
  const bool pads_zeros =
      (name == "pad" || name == "constant_pad_nd") && c.number_or("value", 0) == 0;
  if (is_plain_view || pads_zeros ||
      kPartwise.find(fmt::format(" {} ", name)) != std::string_view::npos) {
    return on_each_part(op, c);
  }
  throw InputError("graphc does not have this operator for complex tensors");
}

void add_complex(OperatorTable& t) {
  t.add("view_as_complex", "self", kView, [](Call& c) {
    if (c.self().rank() == 0 || c.self().size(-1) != 2)
      throw InputError("the last axis must have size 2");
    return Complex{c.self_id()};
  });
  t.add("view_as_real", "self", kView | kComplex,
        [](Call& c) { return Viewer(c, complex_self(c).pairs).transpose(0, 0); });
  t.add("imag", "self", kView | kComplex, [](Call& c) { return part_of(c, complex_self(c), 1); });
  t.add("complex", "real, imag", kPlain,
        [](Call& c) { return joined(c, c.self(), c.tensor("imag")); });
  t.add("polar", "abs, angle", kPlain,
        [](Call& c) { return from_polar(c, c.self(), c.tensor("angle")); });
  t.add("_conj", "self", kComplex, [](Call& c) { return conjugate(c); });
  t.add("angle", "self", kComplex, [](Call& c) {
    const Parts z = parts_of(c, c["self"]);
    const DType dtype = float_type_for(z.real.dtype());
    return c.b.binary(Op::kAtan2, c.b.cast(z.imaginary, dtype), c.b.cast(z.real, dtype));
  });

  add_fourier<false, false>(t, "fft_fft");
  add_fourier<true, false>(t, "fft_ifft");
  add_fourier<false, true>(t, "fft_rfft");
  add_fourier<true, true>(t, "fft_irfft");
  t.add("stft",
        "self, n_fft, hop_length=None, win_length=None, window=None, normalized=False, "
        "onesided=None, return_complex=None, align_to_window=None",
        kPlain, short_time_fourier);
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
