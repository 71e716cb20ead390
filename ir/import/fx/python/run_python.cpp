// The interpreter's side of a Python call: what the file records of the node holds for its result,
// and not for the steps on the way.
#include "ir/import/fx/interpreter.h"
#include "ir/import/fx/python/caller.h"
#include "ir/import/fx/records.h"

namespace graphc::fx {

Object Interpreter::run_python(const Node& node, Setting& setting,
                               const std::vector<Argument>& arguments) {
  static const Record unknown;
  const DType* recorded = node.results.empty() ? nullptr : node.results[0].dtype.get<DType>();
  bool may_be_misrecorded = false;
  const auto run = [&](const python::Overload& overload, const python::Arguments& bound,
                       bool is_result) {
    Node step{.name = node.name, .target = overload.target, .line = node.line};
    Setting inner = setting;
    may_be_misrecorded |= overload.entry.op->is(kMisrecorded);
    if (is_result) {
      step.results = node.results;
    } else if (recorded && overload.entry.op->is(kMatrix)) {
      // Autocast that began outside the graph shows only in the type of the result.
      inner.autocast = is_half(*recorded) ? std::optional(*recorded) : std::nullopt;
    }
    return run_operator(step, inner, overload.entry, bound);
  };
  const Object result = python::Caller(b_, memory_, setting.autocast, run)
                            .call(node.target, arguments, /*is_result=*/true);

  if (may_be_misrecorded) {
    records_went_stale_ |= contradicts_records(with_values({result}), node);
  }
  const bool is_trusted = setting.trusts_records && !records_went_stale_;
  const auto checked = [&](const Object& item, size_t position) {
    const Record& record =
        is_trusted && position < node.results.size() ? node.results[position] : unknown;
    const auto* tensor = item.get<TensorId>();
    const auto* dtype = record.dtype.get<DType>();
    const bool is_cast = tensor && dtype && *dtype != memory_.type(*tensor).dtype;
    return adopt(is_cast ? Object(memory_.read(*tensor)) : item, record, nullptr, kPlain);
  };
  if (!result.is<List>()) return node.is_indexed ? result : checked(result, 0);
  List items;
  for (const Object& item : *result.get<List>()) items.push_back(checked(item, items.size()));
  return items;
}

}  // namespace graphc::fx
