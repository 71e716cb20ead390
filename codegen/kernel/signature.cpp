#include "codegen/kernel/signature.h"

#include <algorithm>
#include <cmath>

#include "core/size/conditions.h"
#include "core/support/error.h"
#include "core/support/names.h"
#include "ir/dependencies.h"
#include "ir/kernel_description.h"

namespace graphc::kernel {

std::string_view type_name(DType dtype) {
  switch (dtype) {
    case DType::kF16: return "half";
    case DType::kBF16: return "bfloat16";
    case DType::kF32: return "float";
    case DType::kF64: return "double";
    default: return to_string(dtype);
  }
}

std::string literal_text(Scalar value) {
  const DType dtype = value.dtype();
  if (dtype == DType::kBool) return value.to_string();
  if (!is_float(dtype)) {
    // The most negative number has no literal of its own, so large ones are written as bits.
    const bool small = value.as_double() > -0x1p31 && value.as_double() < 0x1p31;
    if (small && dtype == DType::kI32) return value.to_string();
    return fmt::format("{}({})", type_name(dtype),
                       small ? value.to_string() : fmt::format("{:#x}ull", value.bits()));
  }
  const double number = value.as_double();
  if (!std::isfinite(number)) {
    const std::string text = std::isnan(number) ? "op::nan()" : "op::infinity()";
    const std::string signed_text = number < 0 ? "-" + text : text;
    return dtype == DType::kF64 ? "double(" + signed_text + ")" : signed_text;
  }
  std::string text = value.to_string();
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return dtype == DType::kF64 ? text : text + "f";
}

Signature::Signature(const Function& body, Device device, bool wide_index)
    : body_(body), device_(device), wide_index_(wide_index) {
  // What a result updates is in its output already.
  std::vector<int> uses = count_uses(body);
  for (const Value result : body.results()) {
    if (const Value data = updated_value(result)) --uses[data.node->id];
  }
  for (const auto& node : body.nodes()) {
    if (node->op != Op::kReadSize) continue;
    const Size offset = node->get<attr::ReadSize>().symbol;
    offset_reads_.push_back(node.get());
    must_hold(offsets_as_indices_[offset] = Size::index(offset.name(), offset.range().max + 1));
  }
  UniqueNames names;
  for (const Value parameter : body.parameters()) {
    const auto& attributes = parameter.node->get<attr::Parameter>();
    inputs_.push_back(names.claim("in_" + attributes.name));
    if (uses[parameter.node->id] > 0) read_operands_.push_back(attributes.position);
    must_hold(parameter.type().element_count());
  }
  for (const Value result : body.results()) must_hold(result.type().element_count());
}

std::string Signature::output(int result) {
  return result == 0 ? "out" : fmt::format("out{}", result);
}

Size Signature::with_offsets_as_indices(Size expression) const {
  return offset_reads_.empty() ? expression : expression.substitute(offsets_as_indices_);
}

void Signature::must_hold(Size expression) {
  if (wide_index_) return;
  expression = with_offsets_as_indices(expression);
  for (const Size signed_value : {expression, -expression}) {
    if (signed_value.range().max <= (1 << 30)) continue;
    const std::optional<Size> most = upper_bound(signed_value);
    if (std::find(extremes_.begin(), extremes_.end(), most) == extremes_.end()) {
      extremes_.push_back(most);
    }
  }
}

std::string Signature::size_name(size_t position) const {
  const Size size = sizes_[position];
  return size.is_symbol() ? "n_" + size.name() : fmt::format("size{}", position);
}

std::string Signature::divisor_name(size_t position) const {
  const Size size = divisors_[position];
  return size.is_symbol() ? "by_" + size.name() : fmt::format("divisor{}", position);
}

std::string Signature::divisor(Size size) {
  const auto position = std::find(divisors_.begin(), divisors_.end(), size) - divisors_.begin();
  if (position == std::ssize(divisors_)) divisors_.push_back(size);
  return divisor_name(position);
}

AtomText Signature::print_atom(const SizeAtom& atom) {
  // Whatever holds no index is worked out once, by the runtime.
  if (!atom.has_index) {
    const auto position = std::find(sizes_.begin(), sizes_.end(), atom.self) - sizes_.begin();
    if (position == std::ssize(sizes_)) sizes_.push_back(atom.self);
    must_hold(atom.self);
    return {size_name(position)};
  }
  // Alone among the indices, a vector's lane is always an int.
  if (atom.name == "lane" && wide_index_) return {"i64(lane)"};
  if (atom.kind == AtomKind::kSymbol) return {atom.name};
  must_hold(atom.a);
  must_hold(atom.b);
  const bool divides = atom.kind == AtomKind::kFloorDiv || atom.kind == AtomKind::kMod;
  // A divisor of 0 belongs to an empty tensor, whose quotient goes unused; only a CPU traps on it.
  const bool plain = divides && atom.b.range().min >= (device_ == Device::kHost ? 1 : 0) &&
                     provably_less_equal(0, atom.a);
  if (plain && !wide_index_ && !atom.b.is_constant() && !has_index(atom.b)) {
    const std::string dividend = index(atom.a);
    const std::string by = divisor(atom.b);
    if (atom.kind == AtomKind::kFloorDiv) return {fmt::format("quotient({}, {})", dividend, by)};
    return {fmt::format("modulo({}, {}, {})", dividend, index(atom.b), by)};
  }
  if (plain) {
    const char* symbol = atom.kind == AtomKind::kMod ? " % " : " / ";
    const std::string dividend = index_operand(atom.a);
    return {dividend + symbol + index_operand(atom.b), false};
  }
  std::string_view function = atom.kind == AtomKind::kMin ? "min" : "max";
  if (divides) function = atom.kind == AtomKind::kMod ? "floor_mod" : "floor_div";
  const std::string first = index(atom.a);
  return {fmt::format("op::{}<{}>({}, {})", function, index_type(), first, index(atom.b))};
}

std::string Signature::index(Size expression) {
  return print_size(
      with_offsets_as_indices(expression), [&](const SizeAtom& atom) { return print_atom(atom); },
      " * ");
}

std::string Signature::index_operand(Size expression) {
  return print_operand(
      with_offsets_as_indices(expression), [&](const SizeAtom& atom) { return print_atom(atom); },
      " * ");
}

std::string_view Signature::fault(std::string_view cause) {
  if (fault_causes_.find(cause) == std::string::npos) {
    fault_causes_.append(fault_causes_.empty() ? "" : ", or ").append(cause);
  }
  return "fault";
}

std::string_view Signature::scratch(int64_t bytes) {
  scratch_bytes_ = std::max(scratch_bytes_, bytes);
  return "scratch";
}

std::string_view Signature::workspace() {
  has_workspace_ = true;
  return "workspace";
}

std::vector<Parameter> Signature::parameters() const {
  std::vector<Parameter> parameters;
  for (const int position : read_operands_) {
    const Type& type = body_.parameters()[position].type();
    parameters.push_back({fmt::format("const {}*", type_name(type.dtype)), inputs_[position],
                          arithmetic_text(type.shape)});
  }
  for (int result = 0; result < std::ssize(body_.results()); ++result) {
    const Type& type = body_.results()[result].type();
    parameters.push_back(
        {fmt::format("{}*", type_name(type.dtype)), output(result), arithmetic_text(type.shape)});
  }
  if (has_workspace_) parameters.push_back({"void*", "workspace", ""});
  for (size_t position = 0; position < sizes_.size(); ++position) {
    const Size size = sizes_[position];
    parameters.push_back({std::string(index_type()), size_name(position),
                          size.is_symbol() ? "" : arithmetic_text(size)});
  }
  for (size_t position = 0; position < divisors_.size(); ++position) {
    const Size size = divisors_[position];
    parameters.push_back(
        {"Divisor", divisor_name(position), size.is_symbol() ? "" : arithmetic_text(size)});
  }
  if (!fault_causes_.empty()) parameters.push_back({"int*", "fault", ""});
  if (scratch_bytes_ > 0) parameters.push_back({"void*", "scratch", ""});
  return parameters;
}

std::vector<Parameter> Signature::offsets() const {
  std::vector<Parameter> offsets;
  offsets.reserve(offset_reads_.size());
  for (const Node* read : offset_reads_) {
    offsets.push_back({std::string(index_type()), read->get<attr::ReadSize>().symbol.name(), ""});
  }
  return offsets;
}

std::vector<std::string> Signature::offset_definitions() const {
  std::vector<std::string> lines;
  for (const Node* read : offset_reads_) {
    const std::string& name = read->get<attr::ReadSize>().symbol.name();
    const std::string& buffer = input(read->operands[0].node->get<attr::Parameter>().position);
    lines.push_back(fmt::format("const {0} {1} = {0}(*{2});", index_type(), name, buffer));
    if (device_ == Device::kCuda) lines.push_back(fmt::format("assume_nonnegative({});", name));
  }
  return lines;
}

std::vector<std::string> Signature::unsigned_sizes() const {
  std::vector<std::string> names;
  for (size_t position = 0; position < sizes_.size(); ++position) {
    if (sizes_[position].range().min >= 0) names.push_back(size_name(position));
  }
  return names;
}

void Signature::describe(manifest::Kernel& kernel) const {
  kernel.name = body_.name();
  kernel.device = device_;
  for (const int position : read_operands_) kernel.parameters.push_back({inputs_[position], false});
  for (int result = 0; result < std::ssize(body_.results()); ++result) {
    kernel.parameters.push_back({output(result), true});
  }
  if (has_workspace_) kernel.parameters.push_back({"workspace", true});
  kernel.sizes = sizes_;
  kernel.divisors = divisors_;
  kernel.scratch_bytes = scratch_bytes_;
  kernel.wide_index = wide_index_;
  kernel.fault_message = fault_causes_;
}

}  // namespace graphc::kernel
