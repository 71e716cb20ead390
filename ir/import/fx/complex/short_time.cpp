// The short-time Fourier transform, its inverse, and their windows.
#include <cmath>
#include <numbers>

#include "core/support/error.h"
#include "ir/import/fx/complex/parts.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/fourier.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::fx {
namespace {

struct Framing {
  Size length;
  Size step;
  Size margin;   // before the window, which lies in the middle of its frame
  Parts window;  // as long as a frame
};

Framing framing_of(Call& c, DType dtype) {
  Builder& b = c.b;
  const Size length = c.size("n_fft");
  const Size width = c.size_or("win_length", length);
  b.require(is_less(0, width) * is_less_equal(width, length), "the window must fit in a frame");
  const Size margin = floor_div(length - width, 2);
  const Parts given = c.has("window") ? parts_of(c, c["window"]) : Parts{b.fill(dtype, 1, {width})};
  const Parts window = each_part(given, [&](Value x) {
    return b.pad(b.reshape(b.cast(x, dtype), {width}), {margin}, {length - width - margin},
                 Scalar::from_int(dtype, 0));
  });
  return {length, c.size_or("hop_length", floor_div(length, 4)), margin, window};
}

Parts unstacked(Builder& b, Value pairs) {
  const Value real = ops::pick(b, pairs, -1, 0);
  return {real, pairs.size(-1) == 2 ? ops::pick(b, pairs, -1, 1) : Value{}};
}

// signal[batch, samples, 1 or 2], with what centres the frames or the windows.
Value padded_signal(Call& c, Value signal, const Framing& framing) {
  const bool centres = c.flag("center");
  if (!centres && !c.flag("align_to_window")) return signal;
  const Shape amounts = {0, centres ? floor_div(framing.length, 2) : framing.margin, 0};
  const std::string mode = c.has("pad_mode") ? c.text("pad_mode") : "constant";
  if (mode == "constant")
    return c.b.pad(signal, amounts, amounts, Scalar::from_int(signal.dtype(), 0));
  if (mode == "reflect") return ops::pad(c.b, signal, amounts, amounts, ops::PadMode::kReflect);
  if (mode == "replicate") return ops::pad(c.b, signal, amounts, amounts, ops::PadMode::kEdge);
  if (mode == "circular") return ops::pad(c.b, signal, amounts, amounts, ops::PadMode::kWrap);
  throw InputError("unknown padding mode '{}'", mode);
}

// The tensor's pairs, or its reals with a last axis of 1, as a batch.
Value batch_of(Call& c, int rank, std::string_view what) {
  const auto* z = c["self"].get<Complex>();
  const Value x = z ? c.memory.read(z->pairs) : c.b.unsqueeze(c.self(), -1);
  if (x.rank() != rank && x.rank() != rank + 1) {
    throw InputError("{} must have {} or {} axes", what, rank - 1, rank);
  }
  if (!is_float(x.dtype())) throw InputError("it takes floats, not {}", to_string(x.dtype()));
  return x.rank() == rank ? c.b.unsqueeze(x, 0) : x;
}

Object short_time_fourier(Call& c) {
  Builder& b = c.b;
  Value x = batch_of(c, 2, "the signal");
  const Framing framing = framing_of(c, x.dtype());
  x = padded_signal(c, x, framing);
  const bool is_real = !is_complex(c["self"]) && !framing.window.imaginary;
  const ops::FourierTransform transform{framing.length, false,
                                        c.has("onesided") ? c.flag("onesided") : is_real};
  // The transform is linear in the window.
  const Parts spectra = each_part(framing.window, [&](Value window) {
    return ops::short_time_transform(b, x, window, framing.step, transform);
  });
  Value y = spectra.real;
  if (spectra.imaginary) {
    const Parts turned = unstacked(b, spectra.imaginary);
    y = b.add(y, stacked(b, {b.unary(Op::kNeg, turned.imaginary), turned.real}));
  }
  if (c.flag("normalized")) {
    y = b.mul(y, ops::power(b, b.size_scalar(framing.length, y.dtype()), -0.5));
  }
  y = b.move_axis(y, 1, 2);
  if (parts_of(c, c["self"]).real.rank() == 1) y = b.squeeze(y, 0);
  const bool gives_complex = c.has("return_complex") ? c.flag("return_complex") : !is_real;
  return gives_complex ? Object(Complex{c.memory.create(y)}) : y;
}

// [batch, frames, length]
Parts inverted_frames(Call& c, Value spectra, Size length) {
  Builder& b = c.b;
  const ops::FourierTransform transform{length, true, !c.flag("return_complex")};
  const Size bins = spectra.size(1);
  const Size onesided =
      c.has("onesided") ? Size(c.flag("onesided") ? 1 : 0) : 1 - is_equal(bins, length);
  b.require(is_equal(bins, select(onesided, transform.half(), length)),
            "the frequencies must number n_fft, or n_fft / 2 + 1 if they are one-sided");
  if (!transform.onesided) b.require(1 - onesided, "one-sided spectra give no complex signal");
  Value frames = ops::fourier_transform(b, b.move_axis(spectra, 1, 2), transform);
  if (c.flag("normalized")) {
    frames = b.mul(frames, ops::power(b, b.size_scalar(length, frames.dtype()), 0.5));
  }
  return unstacked(b, frames);
}

Object inverse_short_time_fourier(Call& c) {
  constexpr double kLeastOverlap = 1e-11;
  Builder& b = c.b;
  if (!is_complex(c["self"])) throw InputError("it takes a complex tensor");
  const Value spectra = batch_of(c, 3, "the spectra");
  const Framing framing = framing_of(c, spectra.dtype());
  const Size count = spectra.size(2);
  b.require(is_less(0, count), "there must be a frame");

  const Size total = (count - 1) * framing.step + framing.length;
  const Size start = c.flag("center") ? floor_div(framing.length, 2) : 0;
  const Size wanted = c.size_or("length", total - 2 * start);
  b.require(is_less_equal(0, wanted), "the length must not be negative");
  const Size covered = min(wanted, total - start);
  const auto summed = [&](Value frames) {
    return b.narrow(ops::overlap_add(b, frames, framing.step), -1, start, covered);
  };
  const Parts envelope = each_part(multiply(b, framing.window, framing.window), [&](Value squares) {
    return summed(b.broadcast_to(squares, {count, framing.length}));
  });
  c.require_all(b.unary(Op::kNot, b.less(magnitude(b, envelope), kLeastOverlap)),
                "the windows must overlap to more than 0 at every sample");

  const Parts frames = multiply(b, inverted_frames(c, spectra, framing.length), framing.window);
  const bool is_batch = parts_of(c, c["self"]).real.rank() == 3;
  const Parts signal = each_part(divide(b, each_part(frames, summed), envelope), [&](Value x) {
    x = b.pad(x, {0, 0}, {0, wanted - covered}, Scalar::from_int(x.dtype(), 0));
    return is_batch ? x : b.squeeze(x, 0);
  });
  return signal.imaginary ? Object(joined(c, signal)) : signal.real;
}

// What istft decomposes to. The last axis holds the frames' elements.
Object undo_unfold(Call& c) {
  Builder& b = c.b;
  const Shape shape = c.sizes("input_sizes");
  ops::expect_rank(c.self(), static_cast<int>(shape.size()) + 1, "the frames");
  const int axis = normalize_axis(c.integer("dim"), static_cast<int>(shape.size()));
  const Value sums = ops::overlap_add(b, b.move_axis(c.self(), axis, -2), c.size("step"));
  const Shape none(shape.size(), 0);
  Shape uncovered = none;
  uncovered.back() = shape[axis] - sums.size(-1);
  return b.move_axis(b.pad(sums, none, uncovered, Scalar::from_int(sums.dtype(), 0)), -1, axis);
}

// A window's shape is a function of f64 positions that run from 0 to 1.
using WindowShape = Value (*)(Call&, Value);

Value wave(Builder& b, Value at, int turns, double weight) {
  return b.mul(b.unary(Op::kCos, b.mul(at, 2 * turns * std::numbers::pi)), weight);
}

Value hann(Call& c, Value at) {
  return c.b.sub(0.5, wave(c.b, at, 1, 0.5));
}

Value hamming(Call& c, Value at) {
  return c.b.sub(c.number_or("alpha", 0.54), wave(c.b, at, 1, c.number_or("beta", 0.46)));
}

Value blackman(Call& c, Value at) {
  const Value slow = c.b.sub(0.42, wave(c.b, at, 1, 0.5));
  return c.b.add(slow, wave(c.b, at, 2, 0.08));
}

Value bartlett(Call& c, Value at) {
  return c.b.mul(c.b.min(at, c.b.sub(1, at)), 2);
}

// I0(beta sqrt(1 - r^2)) / I0(beta), by the Bessel function's power series.
Value kaiser(Call& c, Value at) {
  constexpr double kLargestBeta = 700;  // beyond it, I0 overflows
  Builder& b = c.b;
  const double beta = std::abs(c.number_or("beta", 12));
  if (!(beta <= kLargestBeta)) throw InputError("beta must be at most {}", kLargestBeta);
  const Value quarter_square = b.mul(b.mul(at, b.sub(1, at)), beta * beta);
  Value sum = b.fill(DType::kF64, 1);
  for (int k = static_cast<int>(beta) + 20; k > 0; --k) {
    sum = b.add(b.mul(b.div(quarter_square, k * k), sum), 1);
  }
  return b.div(sum, std::cyl_bessel_i(0.0, beta));
}

template <WindowShape kShape>
Object window(Call& c) {
  const Size length = c.size("window_length");
  c.b.require(is_less_equal(0, length), "the length must not be negative");
  const Size period = max(c.flag("periodic") ? length : length - 1, 1);
  const Value weights = kShape(c, c.b.div(c.b.iota({length}, 0, DType::kF64), period));
  const Value is_single = c.b.size_scalar(is_equal(length, 1), DType::kBool);
  return c.b.cast(c.b.select(is_single, 1, weights), c.dtype_or(DType::kF32));
}

}  // namespace

void add_short_time(OperatorTable& t) {
  const std::string frames = "self, n_fft, hop_length=None, win_length=None, window=None, ";
  const std::string result =
      "normalized=False, onesided=None, return_complex=None, align_to_window=None";
  t.add("stft", frames + result, kComplex, short_time_fourier);
  t.add("stft.center", frames + "center=True, pad_mode='reflect', " + result, kComplex,
        short_time_fourier);
  t.add("istft",
        frames + "center=True, normalized=False, onesided=None, length=None, return_complex=False",
        kComplex, inverse_short_time_fourier);
  t.add("unfold_backward", "grad_in, input_sizes, dim, size, step", kPlain, undo_unfold);

  const std::string length = "window_length, periodic=True, ";
  t.add("hann_window.default|periodic", length + "dtype=None", kPlain, window<hann>);
  t.add("blackman_window.default|periodic", length + "dtype=None", kPlain, window<blackman>);
  t.add("bartlett_window.default|periodic", length + "dtype=None", kPlain, window<bartlett>);
  t.add("hamming_window.default|periodic|periodic_alpha|periodic_alpha_beta",
        length + "alpha=None, beta=None, dtype=None", kPlain, window<hamming>);
  t.add("kaiser_window.default|periodic|beta", length + "beta=None, dtype=None", kPlain,
        window<kaiser>);
}

}  // namespace graphc::fx
