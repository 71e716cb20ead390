#include "ir/import/fx/python/einops.h"

#include <algorithm>
#include <map>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/option_syntax.h"

namespace graphc::fx::python {
namespace {

using Axes = std::vector<std::string>;
// For each axis of a tensor, the pattern's axes that it is made of.
using Side = std::vector<Axes>;

Axes all_axes(const Side& side) {
  Axes axes;
  for (const Axes& group : side) axes.insert(axes.end(), group.begin(), group.end());
  return axes;
}

class Pattern {
 public:
  Pattern(std::string_view text, const Shape& shape, std::map<std::string, Size> given)
      : sizes_(std::move(given)) {
    const size_t arrow = text.find("->");
    if (arrow == std::string_view::npos) throw InputError("the pattern has no '->'");
    // Read without the axes of its `...`, the left side shows how many those are.
    skipped_ = std::ssize(shape) - std::ssize(read_side(text.substr(0, arrow)));
    from = read_side(text.substr(0, arrow));
    to = read_side(text.substr(arrow + 2));
    if (from.size() != shape.size()) {
      throw InputError("the pattern does not fit a tensor of {} axes", shape.size());
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) infer_size(from[axis], shape[axis]);
  }

  Side from;
  Side to;

  Size size_of(const Axes& group) const {
    Size total = 1;
    for (const std::string& axis : group) {
      const auto found = sizes_.find(axis);
      if (found == sizes_.end()) throw InputError("the size of axis '{}' is not known", axis);
      total *= found->second;
    }
    return total;
  }

 private:
  Side read_side(std::string_view text) {
    Side side;
    bool is_in_group = false;
    const auto add = [&](std::string axis) {
      if (!is_in_group) side.emplace_back();
      if (axis != "1") side.back().push_back(std::move(axis));
      limits::kRank.check(std::max(side.size(), side.back().size()));
    };
    for (size_t length = 0; !text.empty(); text.remove_prefix(std::min(length, text.size()))) {
      length = std::max<size_t>(text.find_first_of(" ()"), 1);
      std::string word(text.substr(0, length));
      if (word == "(" || word == ")") {
        is_in_group = word == "(";
        if (is_in_group) side.emplace_back();
      } else if (word == "...") {
        for (int64_t i = 0; i < skipped_; ++i) add(fmt::format("...{}", i));
      } else if (const auto count = parse_count(word); count && *count != 1) {
        // Each number is an axis of its own.
        word += fmt::format(" {}", sizes_.size());
        sizes_[word] = *count;
        add(word);
      } else if (word != " ") {
        add(word);
      }
    }
    return side;
  }

  // The reshape to these sizes checks that they fit.
  void infer_size(Axes group, Size whole) {
    const auto unknown = std::ranges::find_if(
        group, [&](const std::string& axis) { return !sizes_.contains(axis); });
    if (unknown == group.end()) return;
    const std::string axis = *unknown;
    group.erase(unknown);
    sizes_[axis] = floor_div(whole, max(size_of(group), 1));
  }

  std::map<std::string, Size> sizes_;
  int64_t skipped_ = 0;
};

Object reduced(Caller& py, Object x, const Object& reduction, const List& axes) {
  const std::string name = reduction.is<std::string>() ? *reduction.get<std::string>() : "";
  if (name == "min" || name == "max") return py("aten.a" + name, {x, axes});
  if (name == "sum" || name == "mean" || name == "any" || name == "all") {
    return py("aten." + name, {x, axes});
  }
  if (name != "prod") throw InputError("the pattern drops an axis, but names no known reduction");
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) x = py("aten.prod", {x, *axis});
  return x;
}

}  // namespace

Object apply_einops_pattern(Caller& py, const Arguments& arguments) {
  constexpr std::string_view kParameters[] = {"tensor", "pattern", "reduction"};
  List named(std::size(kParameters));
  std::map<std::string, Size> sizes;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto& [keyword, value] = arguments[i];
    const size_t slot = keyword.empty() ? i : std::ranges::find(kParameters, keyword) - kParameters;
    if (slot < named.size()) {
      named[slot] = value;
    } else if (value.is<Size>()) {
      sizes[keyword] = *value.get<Size>();
    }
  }
  Object x = named[0].is<List>() ? py("aten.stack", {named[0]}) : named[0];
  if (!named[1].is<std::string>()) throw InputError("the pattern must be a string");
  const Pattern pattern(*named[1].get<std::string>(), py.shape_of(x), std::move(sizes));

  const Axes before = all_axes(pattern.from);
  const Axes after = all_axes(pattern.to);
  List split;
  List dropped;
  Axes kept;
  for (const std::string& axis : before) {
    if (std::ranges::count(after, axis) == 0) {
      dropped.emplace_back(Size(std::ssize(split)));
    } else {
      kept.push_back(axis);
    }
    split.emplace_back(pattern.size_of({axis}));
  }
  x = py("aten.reshape", {x, split});
  if (!dropped.empty()) x = reduced(py, x, named[2], dropped);

  List order;
  List aligned;
  List repeated;
  for (const std::string& axis : after) {
    const auto position = std::ranges::find(kept, axis) - kept.begin();
    const bool is_new = position == std::ssize(kept);
    if (!is_new) order.emplace_back(Size(position));
    repeated.emplace_back(pattern.size_of({axis}));
    aligned.push_back(is_new ? Object(Size(1)) : repeated.back());
  }
  x = py("aten.expand", {py("aten.reshape", {py("aten.permute", {x, order}), aligned}), repeated});
  List joined;
  for (const Axes& group : pattern.to) joined.emplace_back(pattern.size_of(group));
  return py("aten.reshape", {x, joined});
}

}  // namespace graphc::fx::python
