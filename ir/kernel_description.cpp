#include "ir/kernel_description.h"

#include <algorithm>
#include <array>

#include "core/support/error.h"

namespace graphc {
namespace {

// Both are in the order of their enums.
constexpr auto kKindNames = std::to_array<std::string_view>(
    {"map", "rows", "matmul", "attention", "convolution", "scatter", "scan", "routine", "chain"});
constexpr auto kRoleNames = std::to_array<std::string_view>({
    "anchor",
    "idle_if",
    "gate",
    "swept_columns",
    "swept_result",
    "prologue",
    "staged",
    "chosen_rows",
    "scores",
    "logits",
    "nan_row_guard",
    "masked_row_guard",
    "sink",
    "first_line",
    "last_line",
});

template <typename Enum>
std::optional<Enum> find_name(std::span<const std::string_view> names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view to_string(KernelKind kind) {
  return kKindNames.at(static_cast<size_t>(kind));
}

std::string_view to_string(Role role) {
  return kRoleNames.at(static_cast<size_t>(role));
}

std::optional<KernelKind> parse_kernel_kind(std::string_view name) {
  return find_name<KernelKind>(kKindNames, name);
}

std::optional<Role> parse_role(std::string_view name) {
  return find_name<Role>(kRoleNames, name);
}

Value KernelDescription::part(Role role) const {
  const auto found = std::ranges::find(parts, role, &Part::role);
  return found == parts.end() ? Value{} : found->value;
}

bool KernelDescription::has(Role role, Value value) const {
  return std::ranges::any_of(
      parts, [&](const Part& part) { return part.role == role && part.value == value; });
}

KernelDescription KernelDescription::moved(const std::function<Value(Value)>& copy_of) const {
  KernelDescription copy = *this;
  for (Part& part : copy.parts) part.value = copy_of(part.value);
  return copy;
}

const KernelDescription& description_of(const Function& body) {
  if (body.description() == nullptr) {
    throw InputError("{} is not described as a kernel; compile the model again", body.name());
  }
  return *body.description();
}

Size idle_condition(const Function& body) {
  const Value flag = description_of(body).part(Role::kIdleIf);
  return flag ? flag.node->get<attr::IndexMap>().expression : 0;
}

int64_t most_staged_rows(int64_t row_bytes) {
  constexpr int64_t kMostRows = 2;
  constexpr int64_t kMostBytes = 32 * 1024;
  return std::min(kMostBytes / row_bytes, kMostRows);
}

Value stored_value(Value result) {
  if (result.is(Op::kPlace)) return result.node->operands[0];
  return result.is(Op::kScatter) ? result.node->operands[1] : result;
}

Value updated_value(Value result) {
  if (result.is(Op::kFusion)) {  // a stage of a chain
    const Value data = updated_value(result.node->get<attr::Call>().body->results()[result.result]);
    return data ? result.node->operands[data.node->get<attr::Parameter>().position] : Value{};
  }
  if (result.is(Op::kPlace)) return result.node->operands[1];
  return result.is(Op::kScatter) ? result.node->operands[0] : Value{};
}

}  // namespace graphc
