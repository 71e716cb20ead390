// Conversions, copies, and the operators that ask or assert something about a tensor.
#include "core/support/error.h"
#include "ir/import/fx/numbers.h"
#include "ir/import/fx/operators.h"
#include "ir/import/fx/symbols.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::fx {
namespace {

bool has_requested_format(Call& c) {
  const std::string format = c.text("memory_format");
  if (format.empty() || format == "preserve_format") return true;
  const Type& type = c.memory.type(c.self_id());
  const auto order = format == "contiguous_format" ? row_major_order : channels_last_order;
  return is_dense(type.shape, c.memory.strides(c.self_id()), order(type.rank()));
}

// The tensor itself, unless something has to change.
Object convert(Call& c, DType dtype) {
  if (dtype == c.self().dtype() && !c.flag("copy") && has_requested_format(c)) return c.self_id();
  return c.b.cast(c.self(), dtype);
}

Object to(Call& c) {
  return convert(c, c.has("other") ? c.tensor("other").dtype() : c.dtype_or(c.self().dtype()));
}

Object copy(Call& c) {
  const Value x = c.self();
  Value source = c.operand(c.either("src", "value"), x.dtype());
  while (source.rank() > x.rank()) source = c.b.squeeze(source, 0);
  return c.b.broadcast_to(source, x.shape());
}

Object assert_tensor(Call& c) {
  const Value holds = c.b.reshape(c.operand("self", DType::kBool), {});
  const std::string message = c.has("assert_msg") ? c.text("assert_msg") : "an assertion failed";
  c.b.require(c.b.read_sizes(holds).front(), message);
  return {};
}

Object assert_metadata(Call& c) {
  const Type& type = c.memory.type(c.self_id());
  if (c.dtype_or(type.dtype) != type.dtype) {
    throw InputError("the graph was traced for a tensor of {}, but it is {}",
                     to_string(c.dtype_or(type.dtype)), type.to_string());
  }
  return {};
}

Object constrain_range(Call& c, int64_t lowest) {
  const Range range = {c.has("min") ? c.integer("min") : lowest,
                       c.has("max") ? c.integer("max") : kUnbounded};
  require_in_range(c.b, c.size("size"), range, "the value");
  return {};
}

Object is_equal_tensor(Call& c) {
  const DType dtype = c.common_type({"self", "other"});
  const Value x = c.operand("self", dtype);
  const Value y = c.operand("other", dtype);
  if (x.shape() != y.shape()) {
    if (constant_sizes(x.shape()) && constant_sizes(y.shape())) return Condition{0};
    throw InputError("graphc cannot tell whether the two shapes are equal");
  }
  return tensor_as_number(c.b, ops::all(c.b, c.b.equal(x, y), ops::axes_from(0, x.rank()), false));
}

void add_conversions(OperatorTable& t) {
  constexpr int kMayCopy = kView | kKeepsLayout;
  t.add("to.dtype", "self, dtype, non_blocking=False, copy=False, memory_format=None", kMayCopy,
        to);
  t.add("to.device", "self, device, dtype, non_blocking=False, copy=False, memory_format=None",
        kMayCopy, to);
  t.add("to.dtype_layout", "self, dtype=None, copy=False, memory_format=None", kMayCopy, to);
  t.add("to.other", "self, other, non_blocking=False, copy=False, memory_format=None", kMayCopy,
        to);
  t.add("type_as", "self, other", kMayCopy, to);
  t.add("contiguous", "self, memory_format='contiguous_format'", kView, to);

  const auto clone = [](Call& c) { return c.b.cast(c.self(), c.dtype_or(c.self().dtype())); };
  t.add("_to_copy", "self, dtype=None, memory_format=None", kKeepsLayout, clone);
  t.add("clone", "self, memory_format=None", kKeepsLayout, clone);
  t.add("prims::convert_element_type", "a, dtype", kKeepsLayout, clone);
  t.add("prims::device_put", "a, device, non_blocking=False", kKeepsLayout, clone);
  t.add("view.dtype", "self, dtype", kView,
        [](Call& c) { return c.memory.reinterpret(c.self_id(), c.dtype_or(c.self().dtype())); });
  t.add("copy", "self, src, non_blocking=False", kKeepsLayout, copy);
  t.add("fill.Scalar|Tensor", "self, value", kKeepsLayout, copy);
}

}  // namespace

void add_metadata(OperatorTable& t) {
  add_conversions(t);
  t.add("sym_size.int size.int", "self, dim", kPlain, [](Call& c) {
    const Type& type = c.memory.type(c.self_id());
    return type.shape[normalize_axis(c.integer("dim"), type.rank())];
  });
  t.add("sym_stride.int", "self, dim", kPlain, [](Call& c) {
    const TensorId x = c.self_id();
    return c.memory.strides(x)[normalize_axis(c.integer("dim"), c.memory.type(x).rank())];
  });
  t.add("sym_numel", "self", kPlain,
        [](Call& c) { return c.memory.type(c.self_id()).element_count(); });
  t.add("sym_storage_offset", "self", kPlain, [](Call& c) { return c.memory.offset(c.self_id()); });
  t.add("sym_is_contiguous", "self, memory_format='contiguous_format'", kPlain,
        [](Call& c) { return Condition{has_requested_format(c) ? 1 : 0}; });
  t.add("item _local_scalar_dense", "self", kPlain,
        [](Call& c) { return tensor_as_number(c.b, c.self(), c.result_range); });
  t.add("is_nonzero", "self", kPlain,
        [](Call& c) { return tensor_as_number(c.b, c.operand("self", DType::kBool)); });
  t.add("equal", "self, other", kPlain, is_equal_tensor);

  t.add("_assert_scalar", "self, assert_msg", kPlain, [](Call& c) {
    c.b.require(c.size("self"), c.text("assert_msg"));
    return Object();
  });
  t.add("_assert_async", "self", kPlain, assert_tensor);
  t.add("_assert_async.msg", "self, assert_msg", kPlain, assert_tensor);
  t.add("_assert_tensor_metadata", "a, size=None, stride=None, dtype=None", kPlain,
        assert_metadata);
  t.add("sym_constrain_range", "size, min=None, max=None", kPlain,
        [](Call& c) { return constrain_range(c, -kUnbounded); });
  t.add("sym_constrain_range_for_size", "size, min=None, max=None", kPlain,
        [](Call& c) { return constrain_range(c, 0); });
}

}  // namespace graphc::fx
