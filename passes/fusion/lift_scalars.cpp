#include "passes/fusion/lift_scalars.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/copier.h"
#include "ir/equality.h"
#include "ir/nesting.h"
#include "ir/rewrite.h"
#include "passes/fusion/offsets.h"

namespace graphc {
namespace {

// One odd layer is better served by a literal, which the compiler can fold.
constexpr size_t kFewestScalarVariants = 3;
// A kernel must wait for its offset before it can load anything else, so Q, K and V keep literals.
constexpr size_t kFewestOffsetVariants = 4;

enum class Lifted : uint8_t { kScalars, kScalarsAndOffsets };

// Bodies that are equal but for what is lifted.
using Family = std::vector<const Function*>;

// What a call takes in place of its own body.
struct Replacement {
  FunctionRef body;
  std::vector<attr::Constant> further_operands;
};
using Replacements = std::unordered_map<const Function*, Replacement>;

FunctionRef outline_of(const Function& body, Lifted lifted) {
  // A sweep was proved for the offsets that it has.
  if (description_of(body).part(Role::kSweptColumns)) lifted = Lifted::kScalars;
  FunctionCopier copier(body);
  for (const auto& node : body.nodes()) {
    Node copy = *node;
    if (lifted == Lifted::kScalarsAndOffsets) copy.attributes = with_blurred_offsets(*node);
    if (copy.op == Op::kFill) copy.attributes = attr::Fill{};
    copier.copy(std::move(copy));
  }
  return copier.finish();
}

std::unordered_map<FunctionRef, Family> families_in(const Function& main, Lifted lifted) {
  FunctionInterner outlines;
  std::unordered_map<FunctionRef, Family> families;
  std::unordered_set<const Function*> seen;
  for (const Function* function : callees_first(main)) {
    for (const auto& node : function->nodes()) {
      if (node->op != Op::kFusion) continue;
      const Function* body = node->get<attr::Call>().body.get();
      if (!seen.insert(body).second) continue;
      const FunctionRef outline = outline_of(*body, lifted);
      const FunctionRef equal = outlines.find(*outline);
      if (!equal) outlines.add(outline);
      families[equal ? equal : outline].push_back(body);
    }
  }
  return families;
}

void share(const Family& family, const SharedOffsets& offsets, Replacements& replacements) {
  const Function& first = *family[0];
  FunctionCopier copier(first);
  Function& shared = copier.target();
  const auto add_parameter = [&](const char* name, const auto& value_in_member) {
    for (size_t member = 0; member < family.size(); ++member) {
      replacements[family[member]].further_operands.push_back(
          {Tensor::filled(value_in_member(member)), name});
    }
    const Type scalar{value_in_member(0).dtype(), {}};
    return shared.append({Op::kParameter, {}, {scalar}, attr::Parameter{0, name}}).value();
  };

  for (const Value parameter : first.parameters()) copier.copy(*parameter.node);
  for (const SharedOffsets::Variable& offset : offsets.variables()) {
    const Value parameter = add_parameter("offset", [&](size_t member) {
      return Scalar::from_int(DType::kI64, offset.values[member]);
    });
    const Device device = first.results()[0].node->device;
    shared.append({Op::kReadSize, {parameter}, {}, attr::ReadSize{offset.symbol, 0}, {}, device});
  }
  for (const auto& node : first.nodes()) {
    if (node->op == Op::kParameter) continue;
    const auto fill_in = [&](size_t member) {
      return family[member]->nodes()[node->id]->get<attr::Fill>().value;
    };
    const auto differs = [&](const Function* member) {
      return member->nodes()[node->id]->attributes != node->attributes;
    };
    if (node->op == Op::kFill && std::ranges::any_of(family, differs)) {
      const Value scalar = add_parameter("scalar", fill_in);
      const Node spread{Op::kView, {scalar}, node->types, attr::IndexMap{0}, {}, node->device};
      copier.redirect(*node, shared.append(spread).value());
    } else {
      Node copy = *node;
      copy.attributes = offsets.attributes_of(*node);
      copier.copy(std::move(copy));
    }
  }
  const FunctionRef body = copier.finish();
  for (const Function* member : family) replacements[member].body = body;
}

FunctionRef replace_bodies(const Function& function, const Replacements& replacements) {
  FunctionCopier copier(function);
  for (const auto& node : function.nodes()) {
    const auto found = node->op == Op::kFusion
                           ? replacements.find(node->get<attr::Call>().body.get())
                           : replacements.end();
    if (found == replacements.end()) {
      copier.copy(*node);
      continue;
    }
    Node call = *node;
    std::get<attr::Call>(call.attributes).body = found->second.body;
    call.operands = copier.copies_of(node->operands);
    for (const attr::Constant& constant : found->second.further_operands) {
      const Type scalar{constant.tensor.dtype(), {}};
      call.operands.push_back(
          copier.target().append({Op::kConstant, {}, {scalar}, constant}).value());
    }
    copier.redirect(*node, copier.target().append(std::move(call)).value());
  }
  return copier.finish();
}

FunctionRef lift(const FunctionRef& main, Lifted lifted) {
  Replacements replacements;
  for (const auto& [outline, family] : families_in(*main, lifted)) {
    if (family.size() < kFewestScalarVariants) continue;
    const SharedOffsets offsets(family);
    if (lifted == Lifted::kScalars || offsets.variants() >= kFewestOffsetVariants) {
      share(family, offsets, replacements);
    }
  }
  if (replacements.empty()) return main;
  return transform_nested(
      main, [&](const Function& function) { return replace_bodies(function, replacements); });
}

}  // namespace

FunctionRef lift_scalars(const FunctionRef& function) {
  return lift(lift(function, Lifted::kScalarsAndOffsets), Lifted::kScalars);
}

}  // namespace graphc
