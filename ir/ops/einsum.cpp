// Einsum contracts its operands from left to right, each pair by one batched matrix product.
#include <algorithm>
#include <cctype>
#include <map>
#include <string>

#include "core/support/error.h"
#include "ir/builder/shape_error.h"
#include "ir/ops/linear.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::ops {
namespace {

// A letter, or -n for the n-th axis from the end of the ellipsis.
using Label = int;
using Labels = std::vector<Label>;
using Extents = std::map<Label, Size>;

struct Term {
  Value value;
  Labels labels;
};

bool has(const Labels& labels, Label label) {
  return std::find(labels.begin(), labels.end(), label) != labels.end();
}

int position_of(const Labels& labels, Label label) {
  return static_cast<int>(std::find(labels.begin(), labels.end(), label) - labels.begin());
}

Labels chained(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Shape shape_of(const Labels& labels, const Extents& extents) {
  Shape shape;
  for (const Label label : labels) shape.push_back(extents.at(label));
  return shape;
}

Labels parse_labels(std::string_view text, int ellipsis_axes) {
  Labels labels;
  const size_t ellipsis = text.find("...");
  for (size_t i = 0; i < text.size(); ++i) {
    if (i == ellipsis) {
      for (int n = ellipsis_axes; n > 0; --n) labels.push_back(-n);
      i += 2;
    } else if (std::isalpha(static_cast<unsigned char>(text[i]))) {
      labels.push_back(text[i]);
    } else {
      throw InputError("the einsum term '{}' may hold only letters and one '...'", text);
    }
  }
  return labels;
}

std::vector<Term> parse_terms(std::string_view text, const std::vector<Value>& operands) {
  if (std::count(text.begin(), text.end(), ',') + 1 != std::ssize(operands)) {
    throw InputError("the einsum equation does not describe {} operands", operands.size());
  }
  std::vector<Term> terms;
  for (const Value operand : operands) {
    const std::string_view term = text.substr(0, text.find(','));
    text.remove_prefix(std::min(text.size(), term.size() + 1));
    Labels labels = parse_labels(term, operand.rank() - static_cast<int>(term.size()) + 3);
    if (std::ssize(labels) != operand.rank()) {
      throw ShapeError("the einsum term '{}' does not fit {}", term, operand.type().to_string());
    }
    terms.push_back({operand, std::move(labels)});
  }
  return terms;
}

// The ellipsis, and then the letters that occur once, in alphabetical order.
Labels implicit_output(const std::vector<Term>& terms) {
  std::map<Label, int> counts;
  for (const Term& term : terms) {
    for (const Label label : term.labels) ++counts[label];
  }
  Labels output;
  for (const auto& [label, count] : counts) {
    if (label < 0 || count == 1) output.push_back(label);
  }
  return output;
}

// The term with the given axes in the given order. A repeated label takes the diagonal.
Value arranged(Builder& b, const Term& term, const Labels& order, const Extents& extents) {
  return b.view(term.value, shape_of(order, extents), [&](const Shape& at) {
    Shape source;
    for (const Label label : term.labels) source.push_back(at[position_of(order, label)]);
    return source;
  });
}

// Sums over every label that nothing else needs.
Term reduced(Builder& b, const Term& term, const Labels& needed, const Extents& extents) {
  Labels kept;
  Labels summed;
  for (const Label label : term.labels) {
    Labels& group = has(needed, label) ? kept : summed;
    if (!has(group, label)) group.push_back(label);
  }
  std::vector<int> axes;
  for (size_t i = 0; i < summed.size(); ++i) axes.push_back(static_cast<int>(kept.size() + i));
  return {b.reduce(Op::kAdd, arranged(b, term, chained(kept, summed), extents), axes), kept};
}

Term contracted(Builder& b, Term left, Term right, const Labels& needed, const Extents& extents) {
  left = reduced(b, left, chained(needed, right.labels), extents);
  right = reduced(b, right, chained(needed, left.labels), extents);
  Labels batch;
  Labels rows;
  Labels inner;
  Labels columns;
  for (const Label label : left.labels) {
    Labels& shared = has(needed, label) ? batch : inner;
    (has(right.labels, label) ? shared : rows).push_back(label);
  }
  for (const Label label : right.labels) {
    if (!has(left.labels, label)) columns.push_back(label);
  }
  const auto matrices = [&](const Term& term, const Labels& first, const Labels& second) {
    const Shape matrix = {product(shape_of(first, extents)), product(shape_of(second, extents))};
    const Value ordered = arranged(b, term, chained(batch, chained(first, second)), extents);
    return reinterpret(b, ordered, joined(shape_of(batch, extents), matrix));
  };
  const Value x = matrices(left, rows, inner);
  const Value y = matrices(right, inner, columns);
  const Labels labels = chained(batch, chained(rows, columns));
  const Value result = inner.empty() ? b.mul(x, y) : b.matmul(x, y);
  return {reinterpret(b, result, shape_of(labels, extents)), labels};
}

// Whether anything is summed or multiplied ahead of the last product.
bool has_partial_sums(const std::vector<Term>& terms, const Labels& output) {
  if (terms.size() != 2) return terms.size() > 2;
  const auto sums_alone = [&](const Term& term, const Term& other) {
    return std::ranges::any_of(
        term.labels, [&](Label label) { return !has(output, label) && !has(other.labels, label); });
  };
  return sums_alone(terms[0], terms[1]) || sums_alone(terms[1], terms[0]);
}

}  // namespace

Value einsum(Builder& b, std::string_view equation, const std::vector<Value>& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::vector<Term> terms = parse_terms(std::string_view(text).substr(0, arrow), operands);

  Extents extents;
  for (const Term& term : terms) {
    for (int axis = 0; axis < term.value.rank(); ++axis) {
      Size& extent = extents.try_emplace(term.labels[axis], 1).first->second;
      extent = b.broadcast_shape({extent}, {term.value.size(axis)}).front();
    }
  }
  for (Term& term : terms) term.value = b.broadcast_to(term.value, shape_of(term.labels, extents));

  const int ellipsis_axes = extents.empty() ? 0 : std::max(0, -extents.begin()->first);
  const Labels output = arrow == std::string::npos
                            ? implicit_output(terms)
                            : parse_labels(text.substr(arrow + 2), ellipsis_axes);
  for (const Label label : output) {
    if (!extents.contains(label) || std::count(output.begin(), output.end(), label) > 1) {
      throw InputError("the output of '{}' repeats a letter, or has one that no input has", text);
    }
  }

  // A partial sum of 16-bit floats may overflow where the result does not.
  const DType dtype = terms.front().value.dtype();
  if (has_partial_sums(terms, output)) {
    for (Term& term : terms) term.value = widen(b, term.value);
  }

  Term result = terms.front();
  for (size_t next = 1; next < terms.size(); ++next) {
    Labels needed = output;
    for (size_t later = next + 1; later < terms.size(); ++later) {
      needed = chained(needed, terms[later].labels);
    }
    result = contracted(b, result, terms[next], needed, extents);
  }
  return b.cast(arranged(b, reduced(b, result, output, extents), output, extents), dtype);
}

}  // namespace graphc::ops
