// Loops. A body is first built for the sizes that its values start with. Each size that it turns
// out to change becomes a symbol which the loop binds, and the body is built again, until none is
// left.
#include <algorithm>

#include "core/support/error.h"
#include "ir/builder/state.h"
#include "ir/copier.h"

namespace graphc {
namespace {

using Values = std::vector<Value>;

// Exporters write "no trip count" as the largest integer of 32 or 64 bits.
constexpr int64_t kEndless = INT32_MAX;
constexpr int64_t kMebibyte = int64_t{1} << 20;

struct Axis {
  size_t value;
  int axis;

  bool operator==(const Axis&) const = default;
};
// Axes that start with one size and change alike, as those of a decoder's caches do.
using Group = std::vector<Axis>;

Size total_bytes(const Values& values) {
  Size bytes;
  for (const Value value : values) bytes += value.type().bytes();
  return bytes;
}

void require_same_kinds(const Values& current, const Values& next) {
  if (next.size() < current.size()) {
    throw InputError("a loop carries {} values, but its body gives {}", current.size(),
                     next.size());
  }
  for (size_t which = 0; which < current.size(); ++which) {
    const Type& type = current[which].type();
    if (type.dtype == next[which].dtype() && type.rank() == next[which].rank()) continue;
    throw InputError(
        "a loop's value changes from {} to {}, but only its sizes may change; start it with the "
        "element type and the rank that it will have",
        type.to_string(), next[which].type().to_string());
  }
}

}  // namespace

class Builder::Loop {
 public:
  Loop(Builder& b, Values first, const CountedBody& body, Size count, bool may_resize)
      : b_(b), first_(std::move(first)), body_(body), count_(count), may_resize_(may_resize) {}
  Loop(Builder& b, Values first, const CountedBody& body, Value most_turns)
      : b_(b), first_(std::move(first)), body_(body), most_turns_(most_turns) {}

  Values build() {
    const size_t given = first_.size();
    while (!build_body()) {
    }
    const Values slices(next_.begin() + static_cast<ptrdiff_t>(given), next_.end());
    next_.resize(given);
    const auto is_own = [&](Value slice) {
      return count_ && std::ranges::all_of(slice.shape(), [&](Size s) { return is_outer(s); });
    };
    Values stacked;  // by the node itself
    std::vector<Stack> stacks;
    for (const Value slice : slices) {
      if (is_own(slice)) stacked.push_back(slice);
      stacks.push_back(is_own(slice) ? Stack{} : carry_stack(slice));
    }
    if (!binds_.empty()) limit_growth();

    const Node& loop = append_loop(stacked);
    Values results = results_of(loop);
    results.resize(given);
    for (int own = static_cast<int>(first_.size()); const Stack& stack : stacks) {
      results.push_back(stack.shape.empty() ? loop.value(own++)
                                            : b_.with_sizes(loop.value(stack.value), stack.shape));
    }
    return results;
  }

 private:
  // A stacked result whose size is known only after the loop. It is carried, as a vector.
  struct Stack {
    int value = 0;
    Shape shape;
  };

  // Outside the body: whether the size is known before the loop.
  bool is_outer(Size size) const { return b_.is_in_scope(size); }

  Size bind(std::string_view stem, int64_t least = 0) {
    const Size symbol = binds_.emplace_back(b_.fresh_symbol(stem, {least, kUnbounded}));
    b_.facts_->changing.insert(symbol);
    return symbol;
  }

  // False if it has found that more sizes change than it had assumed.
  bool build_body() {
    scope_ = Scope("body");
    const Entered entered(b_, scope_);
    const BuildSite site = b_.site_;
    counter_ = count_ ? b_.fresh_symbol("step") : 0;
    std::vector<Type> types;
    for (const Value value : first_) types.push_back(value.type());
    binds_.clear();
    for (const Group& group : groups_) {
      const Size symbol = bind("length", least_size(group.front()));
      for (const Axis& at : group) types[at.value].shape[at.axis] = symbol;
    }
    current_.clear();
    for (const Type& type : types) current_.push_back(scope_.add_parameter("carried", type));
    next_ = body_(counter_, current_);
    b_.site_ = site;
    require_same_kinds(current_, next_);
    if (!may_resize_) require_same_sizes();
    const bool falls = find_falling_sizes();
    return !regroup() && !falls;
  }

  // A size is taken to stay at least what it starts as, so that x[-1:] has one element.
  int64_t least_size(const Axis& at) const {
    if (std::ranges::count(falling_, at) > 0) return 0;
    return std::max<int64_t>(first_[at.value].size(at.axis).range().min, 0);
  }

  bool find_falling_sizes() {
    const size_t known = falling_.size();
    for (const Group& group : groups_) {
      const int64_t least = least_size(group.front());
      const auto falls = [&](const Axis& at) {
        return least > 0 && !provably_less_equal(least, next_[at.value].size(at.axis));
      };
      if (std::ranges::any_of(group, falls))
        falling_.insert(falling_.end(), group.begin(), group.end());
    }
    return falling_.size() > known;
  }

  void require_same_sizes() {
    for (size_t which = 0; which < current_.size(); ++which) {
      const Type& type = current_[which].type();
      Size same = 1;
      for (int axis = 0; axis < type.rank(); ++axis) {
        same *= is_equal(next_[which].size(axis), type.shape[axis]);
      }
      b_.require(same, fmt::format("a value that it carries must keep its shape, but changes from "
                                   "{} to {}",
                                   type.to_string(), next_[which].type().to_string()));
      next_[which] = b_.with_sizes(next_[which], type.shape);
    }
  }

  bool is_bound(Size size) const { return std::ranges::count(binds_, size) > 0; }

  bool is_required_equal(Size a, Size b) const {
    return std::ranges::any_of(b_.scopes_, [&](const Scope* scope) {
      return scope->required.contains(is_equal(a, b)) || scope->required.contains(is_equal(b, a));
    });
  }

  // Groups the axes by their sizes before and after a turn. Returns whether that changes anything.
  bool regroup() {
    std::vector<Group> groups;
    std::vector<std::pair<Size, Size>> changes;
    for (size_t which = 0; which < current_.size(); ++which) {
      Shape shape = next_[which].shape();
      for (int axis = 0; axis < std::ssize(shape); ++axis) {
        const Size before = current_[which].size(axis);
        if (!is_bound(before) &&
            (shape[axis] == before || is_required_equal(before, shape[axis]))) {
          shape[axis] = before;
          continue;
        }
        const std::pair change{before, shape[axis]};
        const auto group = std::ranges::find(changes, change) - changes.begin();
        if (group == std::ssize(groups)) {
          changes.push_back(change);
          groups.emplace_back();
        }
        groups[group].push_back({which, axis});
      }
      next_[which] = b_.with_sizes(next_[which], shape);
    }
    // A group can only split, and a new axis starts a new one.
    if (groups.size() == groups_.size()) return false;
    groups_ = std::move(groups);
    return true;
  }

  // A tensor without elements carries sizes alone.
  Value holder_of(Size size) {
    return b_.append(Op::kEmpty, {}, {{DType::kBool, {0, size}}}).value();
  }

  // Returns a symbol that starts as 0, and is `next(symbol)` after each turn.
  Size carry_size(std::string_view stem, const std::function<Size(Size)>& next) {
    first_.push_back(holder_of(0));
    const Entered entered(b_, scope_);
    const Size symbol = bind(stem);
    current_.push_back(scope_.add_parameter("carried", {DType::kBool, {0, symbol}}));
    next_.push_back(holder_of(next(symbol)));
    return symbol;
  }

  // How many turns are done.
  Size turn() {
    if (counter_ == 0) counter_ = carry_size("turns", [](Size turns) { return turns + 1; });
    return counter_;
  }

  Stack carry_stack(Value slice) {
    const Size is_first = is_equal(turn(), 0);
    Shape shape = slice.shape();
    for (Size& size : shape) {
      if (is_outer(size)) continue;
      size = carry_size("size", [&](Size before) {
        b_.require(graphc::max(is_first, is_equal(before, size)),
                   "a result that the loop stacks must have one shape in every turn; concatenate "
                   "it to a carried value, or append it to a sequence");
        return size;
      });
    }
    shape.insert(shape.begin(), count_.value_or(counter_));
    first_.push_back(b_.append(Op::kEmpty, {}, {{slice.dtype(), {0}}}).value());
    const Entered entered(b_, scope_);
    const Size length = bind("length");
    current_.push_back(scope_.add_parameter("carried", {slice.dtype(), {length}}));
    next_.push_back(
        b_.concat({current_.back(), b_.with_sizes(slice, {slice.type().element_count()})}, 0));
    final_sizes_[length] = product(shape);
    return {static_cast<int>(first_.size()) - 1, std::move(shape)};
  }

  // Whether a trip count will end the loop.
  Size has_end() {
    if (count_) return is_less(*count_, kEndless);
    if (!most_turns_) return 0;
    return is_less_equal(b_.read_sizes(most_turns_).front(), b_.facts_->growth_limit.turns);
  }

  void limit_growth() {
    if (provably_less_equal(total_bytes(next_), total_bytes(current_))) return;
    const Size ends = has_end();
    if (ends == 1) return;
    const GrowthLimit& limit = b_.facts_->growth_limit;
    const Size is_early = is_less(turn(), limit.turns);
    const Size start = total_bytes(first_);
    const Entered entered(b_, scope_);
    b_.require(
        graphc::max(graphc::max(ends, is_early), is_less_equal(total_bytes(current_), start)),
        fmt::format("the loop has grown its values for {} turns without ending, which is the "
                    "limit; if it does end, compile with a larger --max-turns",
                    limit.turns));
    const int64_t bytes = std::min(limit.mebibytes, kEndless) * kMebibyte;
    b_.require(graphc::max(ends, is_less_equal(total_bytes(next_) - start, bytes)),
               fmt::format("the loop's values grow by more than the limit of {} MiB; if it does "
                           "end, compile with a larger --max-growth",
                           limit.mebibytes));
  }

  // What a counted loop grows at a fixed rate has a size that is known before the loop.
  void find_final_sizes() {
    if (!count_ || count_->range().min >= kEndless) return;
    for (size_t group = 0; group < groups_.size(); ++group) {
      const Axis& at = groups_[group].front();
      const Size rate = next_[at.value].size(at.axis) - binds_[group];
      if (!is_outer(rate) || !provably_less_equal(0, rate)) continue;
      final_sizes_[binds_[group]] = first_[at.value].size(at.axis) + *count_ * rate;
    }
  }

  const Node& append_loop(const Values& stacked) {
    find_final_sizes();
    std::vector<Type> types;
    for (const Value value : current_) {
      for (Size& size : types.emplace_back(value.type()).shape) {
        if (const auto known = final_sizes_.find(size); known != final_sizes_.end()) {
          size = known->second;
        }
      }
    }
    for (const Value slice : stacked) {
      Shape& shape = types.emplace_back(slice.type()).shape;
      shape.insert(shape.begin(), *count_);
    }
    FunctionRef body = finish_body(stacked);
    for (const Size symbol : binds_) {
      b_.facts_->symbol_scopes[symbol] = b_.scopes_.back()->function.get();
    }
    Values operands = first_;
    operands.insert(operands.end(), scope_.captured.begin(), scope_.captured.end());
    const auto carried = static_cast<int>(first_.size());
    if (!count_) {
      return b_.append(Op::kWhile, operands, types, attr::While{carried, body, binds_});
    }
    return b_.append(Op::kFor, operands, types,
                     attr::For{carried, counter_, *count_, body, binds_});
  }

  // The carried parameters come first, though some were added after captured ones.
  FunctionRef finish_body(const Values& stacked) {
    const Entered entered(b_, scope_);
    Values results = next_;
    results.insert(results.end(), stacked.begin(), stacked.end());
    FunctionRef body = b_.close(scope_, std::move(results));
    if (std::equal(current_.begin(), current_.end(), body->parameters().begin())) return body;
    FunctionCopier copier(*body);
    for (const Value parameter : current_) copier.copy(*parameter.node);
    copier.copy_rest();
    return copier.finish();
  }

  Builder& b_;
  Values first_;
  const CountedBody& body_;
  std::optional<Size> count_;  // a `while` has none
  bool may_resize_ = true;
  Value most_turns_;

  std::vector<Group> groups_;
  std::vector<Axis> falling_;  // that may become smaller than they start
  std::vector<Size> binds_;    // those of `groups_` first
  SizeSubstitution final_sizes_;
  Scope scope_{"body"};
  Size counter_;
  Values current_;
  Values next_;
};

void Builder::limit_growth(GrowthLimit limit) {
  if (limit.turns < 1 || limit.mebibytes < 1) {
    throw InputError("--max-turns and --max-growth must be at least 1");
  }
  facts_->growth_limit = limit;
}

Values Builder::while_loop(const Values& carried, const LoopBody& body, Value most_turns) {
  if (carried.empty() || carried[0].type() != Type{DType::kBool, {}}) {
    throw InputError("a loop's condition must be a bool scalar");
  }
  const CountedBody turn = [&](Size, const Values& current) { return body(current); };
  return Loop(*this, carried, turn, most_turns).build();
}

Values Builder::for_loop(Size count, const Values& carried, const CountedBody& body,
                         bool may_resize) {
  if (count != 1) return Loop(*this, carried, body, graphc::max(count, 0), may_resize).build();
  // Such as a recurrent cell, which a traced loop calls once for each of its steps.
  Values results = body(0, carried);
  for (size_t i = carried.size(); i < results.size(); ++i) results[i] = unsqueeze(results[i], 0);
  return results;
}

}  // namespace graphc
