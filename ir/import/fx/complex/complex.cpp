#include "ir/import/fx/complex/complex.h"

#include <algorithm>
#include <array>
#include <numbers>

#include "core/support/error.h"
#include "ir/import/fx/aten/viewer.h"
#include "ir/import/fx/complex/parts.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::fx {
namespace {

// Lists of names have a blank at both ends.
bool is_among(std::string_view name, std::string_view names) {
  return names.find(fmt::format(" {} ", name)) != std::string_view::npos;
}

// These move, choose or add elements, and so treat the two parts alike. The result is complex if
// the first argument is, or for kJoining if any is, unless a type is asked for.
constexpr std::string_view kLinear =
    " _index_put_impl _to_copy _unsafe_index _unsafe_index_put as_strided_scatter clone "
    "constant_pad_nd "
    "convert_element_type copy cumsum diag diag_embed diagonal_scatter diff embedding empty "
    "empty_like empty_permuted empty_strided fft_fftshift fft_ifftshift fill flip fliplr flipud "
    "full_like gather index index_add index_copy index_fill index_put index_select masked_fill "
    "masked_scatter masked_select mean neg negative new_empty new_empty_strided new_full new_zeros "
    "pad "
    "reflection_pad1d reflection_pad2d reflection_pad3d repeat repeat_interleave replication_pad1d "
    "replication_pad2d replication_pad3d rev roll rot90 scatter scatter_add select_scatter "
    "slice_scatter sum take take_along_dim tile trace tril triu unfold_backward zero zeros "
    "zeros_like ";
constexpr std::string_view kJoining =
    " add cat column_stack concat concatenate full hstack row_stack rsub scalar_tensor "
    "stack sub subtract vstack where ";
// Their parameters that hold elements, as opposed to sizes, axes and indices.
constexpr std::string_view kElements =
    " a append dtype fill_value grad_in other prepend s self source src tensors value "
    "values weight ";
constexpr std::string_view kRealFactories = " eye new_ones ones ones_like ";
constexpr std::string_view kRandomFactories = " rand rand_like randn randn_like ";
// These are linear in each tensor, but for one that they add.
constexpr std::string_view kProducts =
    " addmm baddbmm bmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d "
    "convolution dot einsum ger inner kron linalg_matmul linear matmul mm mv outer tensordot ";
constexpr std::string_view kNorms = " frobenius_norm linalg_norm linalg_vector_norm norm ";
constexpr std::string_view kQuestions =
    " _assert_tensor_metadata size sym_is_contiguous sym_numel sym_size sym_stride ";

Call on_part(Call& c, int part) {
  Call inner = c;
  for (size_t i = 0; i < c.arguments.size(); ++i) {
    if (is_among(c.parameters()[i].name, kElements)) {
      inner.arguments[i] = part_of(c, c.arguments[i], part);
    }
  }
  return inner;
}

bool gives_complex(std::string_view name, const Call& c) {
  if (c.has("dtype")) return is_complex(c["dtype"]);
  if (name == "to" || name == "type_as") return is_complex(c[c.has("other") ? "other" : "self"]);
  return is_among(name, kJoining) || is_complex(c.arguments.front());
}

Object on_each_part(std::string_view name, const Operator& op, Call& c) {
  const auto lowered = [&](int part) {
    Call inner = on_part(c, part);
    return c.value(op.lower(inner));
  };
  const Value real = lowered(0);
  if (real.dtype() == DType::kBool) return c.b.binary(Op::kOr, real, lowered(1));
  return gives_complex(name, c) ? Object(joined(c, {real, lowered(1)})) : real;
}

Object random_parts(std::string_view name, const Operator& op, Call& c) {
  Call inner = on_part(c, 0);
  Parts z{c.value(op.lower(inner))};
  if (!gives_complex(name, c)) return z.real;
  inner.random_key.state = ops::mix_bits(c.b, c.b.add(inner.random_key.state, 1));
  z.imaginary = c.value(op.lower(inner));
  const double deviation = name.starts_with("randn") ? std::numbers::sqrt2 / 2 : 1;
  return joined(c, each_part(z, [&](Value x) { return ops::scaled(c.b, x, deviation); }));
}

// The variances of the two parts add up.
Value spread(std::string_view name, const Operator& op, Call& c) {
  const Parts z = parts_of(c, on_each_part(name, op, c));
  return name == "var" ? c.b.add(z.real, z.imaginary) : magnitude(c.b, z);
}

// Multiplies out: a term that takes k imaginary parts has the factor i^k.
Complex expand_product(const Operator& op, Call& c) {
  constexpr int kMostFactors = 6;
  const Call::Key added = c.has("beta") ? "self" : "bias";
  const Object addend = c[added];
  const Call factors = c.has(added) ? c.with(added, Object()) : c;
  const auto count = std::ranges::count_if(flatten(factors.arguments), is_complex);
  if (count == 0 || count > kMostFactors) {
    throw InputError("graphc multiplies 1 to {} complex tensors at once", kMostFactors);
  }
  std::array<Value, 2> sums;
  for (int chosen = 0; chosen < 1 << count; ++chosen) {
    int factor = 0;
    int power = 0;
    const auto take_part = [&](Object& object) {
      if (!is_complex(object)) return;
      const int part = (chosen >> factor++) & 1;
      power += part;
      object = part_of(c, object, part);
    };
    Call term = factors;
    for (Object& argument : term.arguments) {
      List items = flatten(argument);
      std::ranges::for_each(items, take_part);
      argument = argument.is<List>() ? Object(items) : items.front();
    }
    // The first two terms start the two sums.
    const Object own =
        chosen < 2 ? part_of(c, addend, chosen) : part_of(c, part_of(c, addend, 0), 1);
    Call whole = addend.is_none() ? term : term.with(added, own);
    const Value product = c.value(op.lower(whole));
    Value& sum = sums[power % 2];
    sum = sum ? c.b.binary(power % 4 < 2 ? Op::kAdd : Op::kSub, sum, product) : product;
  }
  return joined(c, {sums[0], sums[1]});
}

// A real tensor with the complex one's shape and strides.
TensorId stand_in(Call& c, Complex z, int part) {
  const TensorId own = part_of(c, z, part);
  Strides strides = c.memory.strides(own);
  for (Size& stride : strides) stride = floor_div(stride, 2);
  return c.memory.create(c.memory.read(own), strides);
}

// The operator runs on a stand-in, which shows whether it gives views, and which.
Object view_or_copy(const Operator& op, Call& c, Complex z) {
  const auto lowered = [&](int part, TensorId self) {
    Call inner = on_part(c, part);
    inner.arguments.front() = self;
    return op.lower(inner);
  };
  const TensorId model = stand_in(c, z, 0);
  const Object real = lowered(0, model);
  if (const auto* copy = real.get<Value>()) {
    return joined(c, {*copy, c.value(lowered(1, stand_in(c, z, 1)))});
  }
  List views = flatten(real);
  for (Object& view : views)
    view = Complex{*c.memory.view_alike(z.pairs, model, *view.get<TensorId>())};
  return real.is<List>() ? Object(views) : views.front();
}

Complex strided_view(Call& c, Complex z) {
  Strides strides = c.sizes("stride");
  for (Size& stride : strides) stride *= 2;
  const Size offset =
      c.has("storage_offset") ? 2 * c.size("storage_offset") : c.memory.offset(z.pairs);
  return {c.memory.as_strided(z.pairs, ops::joined(c.sizes("size"), {2}), ops::joined(strides, {1}),
                              offset)};
}

Object view_as_type(Call& c) {
  const auto* z = c["self"].get<Complex>();
  TensorId x = z ? z->pairs : c.self_id();
  Shape shape = c.memory.type(x).shape;
  if (z && shape.size() > 1) {
    shape.pop_back();
    shape.back() *= 2;
    x = c.memory.reshape(x, shape);
  }
  x = c.memory.reinterpret(x, on_part(c, 0).dtype_or(DType::kF32));
  if (!is_complex(c["dtype"])) return x;
  shape = c.memory.type(x).shape;
  if (shape.empty()) throw InputError("a 0-d tensor cannot be viewed as a type of another width");
  shape.back() = floor_div(shape.back(), 2);
  return Complex{c.memory.reshape(x, ops::joined(shape, {2}))};
}

// As in PyTorch it is a view, which sees later writes.
Complex conjugate(Call& c, Complex z) {
  const auto flip_sign = [&b = c.b](Value pairs) {
    return b.select(b.iota({2}, 0, DType::kBool), b.unary(Op::kNeg, pairs), pairs);
  };
  return {c.memory.recode(z.pairs, flip_sign, flip_sign, c.memory.strides(z.pairs),
                          c.memory.offset(z.pairs))};
}

List broadcast_all(const Operator& op, Call& c) {
  std::array<List, 2> parts;
  for (const int part : {0, 1}) {
    Call inner = on_part(c, part);
    parts[part] = flatten(op.lower(inner));
  }
  for (size_t i = 0; i < parts[0].size(); ++i) {
    if (!is_complex(c.list("tensors")[i])) continue;
    parts[0][i] = joined(c, {c.value(parts[0][i]), c.value(parts[1][i])});
  }
  return parts[0];
}

Object lower_view(std::string_view name, const Operator& op, Call& c) {
  if (name == "view" && c.has("dtype")) return view_as_type(c);
  if (c.has("tensors")) return broadcast_all(op, c);
  const auto* z = c.arguments.front().get<Complex>();
  const bool converts = name == "to" || name == "type_as";
  if (converts && !(z && gives_complex(name, c))) return on_each_part(name, op, c);
  if (!z) {  // the complex tensor only lends its shape
    Call inner = on_part(c, 0);
    return op.lower(inner);
  }
  if (name == "real") return part_of(c, *z, 0);
  if (name == "conj") return conjugate(c, *z);
  if (name == "as_strided") return strided_view(c, *z);
  if (name.starts_with("resolve_") && c.memory.is_recoded(z->pairs)) {
    return joined(c, parts_of(c, *z));
  }
  const bool conjugates = name.ends_with('H') || name == "adjoint";
  return view_or_copy(op, c, conjugates ? conjugate(c, *z) : *z);
}

Complex complex_self(Call& c) {
  if (!c["self"].is<Complex>()) throw InputError("it takes a complex tensor");
  return *c["self"].get<Complex>();
}

// "slice" for "aten.slice_copy.Tensor", and "mul" for "aten.mul_.Tensor".
std::string_view plain_name(std::string_view target, const Operator& op) {
  const size_t start = target.find('.') + 1;
  std::string_view name = target.substr(start, target.rfind('.') - start);
  if (name.ends_with('_')) name.remove_suffix(1);
  if (op.is(kView) && name.ends_with("_copy")) name.remove_suffix(5);
  return name;
}

}  // namespace

bool involves_complex(const List& arguments) {
  return std::ranges::any_of(arguments, is_complex);
}

Object lower_on_complex(std::string_view target, const Operator& op, Call& c) {
  if (op.is(kComplex)) return op.lower(c);
  const std::string_view name = plain_name(target, op);
  if (const auto result = lower_complex_function(name, c)) return *result;
  if (is_complex(c["alpha"]) || is_complex(c["beta"]) || c.has("reduce") ||
      (op.is(kRandom) && c.flag("train"))) {
    throw InputError("graphc does not have these options for complex tensors");
  }
  if (op.is(kView) && name != "resize") return lower_view(name, op, c);
  if (is_among(name, kLinear) || is_among(name, kJoining)) return on_each_part(name, op, c);
  if (is_among(name, kProducts)) return expand_product(op, c);
  if (name == "vdot") {
    Call inner = c.with("self", conjugate(c, complex_self(c)));
    return expand_product(op, inner);
  }
  if (name == "var" || name == "std") return spread(name, op, c);
  if (is_among(name, kRandomFactories)) return random_parts(name, op, c);

  Call inner = on_part(c, 0);
  const auto* z = c.arguments.front().get<Complex>();
  if (is_among(name, kRealFactories)) {
    const Value real = c.value(op.lower(inner));
    return gives_complex(name, c) ? Object(joined(c, {real})) : real;
  }
  if (z && is_among(name, kQuestions)) {
    inner.arguments.front() = stand_in(c, *z, 0);
    return op.lower(inner);
  }
  if (z && is_among(name, kNorms)) {
    inner.arguments.front() = magnitude(c.b, parts_of(c, *z));
    return op.lower(inner);
  }
  throw InputError(
      "graphc does not have this operator for complex tensors; apply it to their parts, which "
      "torch.view_as_real gives");
}

Object store_in_place(const Operator& op, Call& c, const Object& result) {
  const Object& self = c.arguments.front();
  const auto* z = self.get<Complex>();
  const TensorId target = z ? z->pairs : c.self_id();
  if (z && op.is(kView) && result.is<Complex>()) {
    c.memory.rebind(target, result.get<Complex>()->pairs);
    return self;
  }
  if (!z && is_complex(result)) throw InputError("a real tensor cannot hold its complex result");
  const Value value = z ? stacked(c.b, completed(c.b, parts_of(c, result))) : c.value(result);
  const Type type = c.memory.type(target);
  c.memory.write(target, c.b.broadcast_to(c.b.cast(value, type.dtype), type.shape));
  return self;
}

void add_complex(OperatorTable& t) {
  t.add("view_as_complex", "self", kView, [](Call& c) {
    if (c.self().rank() == 0 || c.self().size(-1) != 2)
      throw InputError("the last axis must have size 2");
    return Complex{Viewer(c).transpose(0, 0)};
  });
  t.add("view_as_real", "self", kView | kComplex,
        [](Call& c) { return Viewer(c, complex_self(c).pairs).transpose(0, 0); });
  t.add("imag", "self", kView | kComplex, [](Call& c) { return part_of(c, complex_self(c), 1); });
  t.add("_conj", "self", kView | kComplex, [](Call& c) { return conjugate(c, complex_self(c)); });
  t.add("_neg_view", "self", kView, [](Call& c) {
    const TensorId x = c.self_id();
    const auto negate = [&b = c.b](Value y) { return b.unary(Op::kNeg, y); };
    return c.memory.recode(x, negate, negate, c.memory.strides(x), c.memory.offset(x));
  });
  t.add("conj_physical _conj_physical", "self", kKeepsLayout, [](Call& c) { return c.self(); });
  t.add("isreal", "self", kPlain,
        [](Call& c) { return c.b.fill(DType::kBool, 1, c.self().shape()); });
  t.add("complex", "real, imag", kPlain, [](Call& c) {
    return joined(c, {c.self(), c.tensor("imag")});
  });
  t.add("polar", "abs, angle", kPlain,
        [](Call& c) { return joined(c, from_polar(c.b, c.self(), c.tensor("angle"))); });
  t.add("angle", "self", kKeepsLayout, [](Call& c) {
    const Value x = c.operand("self", float_type_for(c.self().dtype()));
    const Value half_turn = c.b.fill(x.dtype(), std::numbers::pi);
    return c.b.select(ops::is_nan(c.b, x), x, c.b.select(c.b.less(x, 0), half_turn, 0));
  });
}

}  // namespace graphc::fx
