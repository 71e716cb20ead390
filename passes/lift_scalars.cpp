#include "passes/lift_scalars.h"

#include <algorithm>
#include <unordered_map>

#include "ir/copier.h"
#include "ir/equality.h"

namespace graphc {
namespace {

// One odd layer is better served by a literal, which the compiler can fold.
constexpr size_t kFewestVariants = 3;

// Bodies that are equal but for the values of their fills.
struct Family {
  std::vector<const Function*> members;
  std::vector<int> lifted;  // the ids of the fills that differ
  FunctionRef shared;
};

FunctionRef without_fill_values(const Function& body) {
  FunctionCopier copier(body);
  for (const auto& node : body.nodes()) {
    Node copy = *node;
    if (copy.op == Op::kFill) copy.attributes = attr::Fill{};
    copier.copy(std::move(copy));
  }
  return copier.finish();
}

void share(Family& family) {
  const Function& first = *family.members[0];
  FunctionCopier copier(first);
  for (const auto& node : first.nodes()) {
    const auto differs = [&](const Function* member) {
      return member->nodes()[node->id]->attributes != node->attributes;
    };
    if (node->op != Op::kFill ||
        std::none_of(family.members.begin(), family.members.end(), differs)) {
      copier.copy(*node);
      continue;
    }
    family.lifted.push_back(node->id);
    const Type scalar{node->type().dtype, {}};
    const Node& parameter =
        copier.target().append({Op::kParameter, {}, {scalar}, attr::Parameter{0, "scalar"}});
    const Node& spread = copier.target().append(
        {Op::kView, {parameter.value()}, node->types, attr::IndexMap{0}, {}, node->device});
    copier.redirect(*node, spread.value());
  }
  family.shared = copier.finish();
}

}  // namespace

FunctionRef lift_scalars(const FunctionRef& function) {
  FunctionInterner outlines;
  std::unordered_map<FunctionRef, Family> families;
  std::unordered_map<const Function*, Family*> family_of;
  bool any = false;
  for (const auto& node : function->nodes()) {
    if (node->op != Op::kFusion) continue;
    const Function& body = *node->get<attr::Call>().body;
    if (family_of.contains(&body)) continue;
    const FunctionRef outline = without_fill_values(body);
    const FunctionRef equal = outlines.find(*outline);
    if (!equal) outlines.add(outline);
    Family& family = families[equal ? equal : outline];
    family.members.push_back(&body);
    family_of[&body] = &family;
    any = any || family.members.size() >= kFewestVariants;
  }
  if (!any) return function;

  FunctionCopier copier(*function);
  for (const auto& node : function->nodes()) {
    const Function* body = node->op == Op::kFusion ? node->get<attr::Call>().body.get() : nullptr;
    if (body == nullptr || family_of[body]->members.size() < kFewestVariants) {
      copier.copy(*node);
      continue;
    }
    Family& family = *family_of[body];
    if (!family.shared) share(family);
    Node call = *node;
    std::get<attr::Call>(call.attributes).body = family.shared;
    call.operands = copier.copies_of(node->operands);
    for (const int id : family.lifted) {
      const Scalar value = body->nodes()[id]->get<attr::Fill>().value;
      const attr::Constant constant{Tensor::filled(value), "scalar"};
      call.operands.push_back(
          copier.target().append({Op::kConstant, {}, {{value.dtype(), {}}}, constant}).value());
    }
    copier.redirect(*node, copier.target().append(std::move(call)).value());
  }
  return copier.finish();
}

}  // namespace graphc
