// Feature extraction from classical machine learning, on numbers only.
#include <algorithm>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/onnx/operators.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::onnx {
namespace {

Value float_vector(Builder& b, const std::vector<double>& values) {
  const Tensor tensor = Tensor::from_vector(DType::kF64, {std::ssize(values)}, values);
  return b.cast(b.constant(tensor), DType::kF32);
}

// How often each row of grams[G, length] occurs in each row of tokens[rows, T], `gap` apart.
Value count_grams(Builder& b, Value tokens, Value grams, int64_t gap) {
  const Size length = grams.size(1);
  const Size starts = max(tokens.size(1) - (length - 1) * gap, 0);
  const Value windows = b.view(tokens, {tokens.size(0), starts, 1, length}, [&](const Shape& at) {
    return Shape{at[0], at[1] + at[3] * gap};
  });
  const Value found = ops::all(b, b.equal(windows, grams), {3}, false);
  return b.reduce(Op::kAdd, b.cast(found, DType::kF32), {1});
}

Value tf_idf_vectorizer(Builder& b, const Call& n) {
  const Value x = b.cast(n.input(0), DType::kI64);
  const Value tokens = x.rank() == 1 ? b.unsqueeze(x, 0) : x;
  ops::expect_rank(tokens, 2, "the input");
  const Value pool = b.size_vector(n.shape("pool_int64s"));
  const Shape starts = ops::joined(n.shape("ngram_counts"), {pool.size(0)});

  const Range counted_lengths = {n.integer("min_gram_length"), n.integer("max_gram_length")};
  const int64_t most_skips = n.integer("max_skip_count");
  std::vector<Value> by_length;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    const Value listed = b.slice(pool, 0, starts[length - 1], starts[length]);
    const Value grams = b.reshape(listed, {floor_div(listed.size(0), length), length});
    Value counts = b.fill(DType::kF32, 0, {tokens.size(0), grams.size(0)});
    const bool counted = counted_lengths.contains(length);
    const int64_t skips = length == 1 ? 0 : most_skips;
    limits::kOperatorRepeats.check(skips);
    for (int64_t skip = 0; counted && skip <= skips; ++skip) {
      counts = b.add(counts, count_grams(b, tokens, grams, skip + 1));
    }
    by_length.push_back(counts);
  }

  const std::vector<int64_t> columns = n.integers("ngram_indexes");
  if (columns.empty()) throw InputError("attribute 'ngram_indexes' is missing");
  const Size width = Size(*std::max_element(columns.begin(), columns.end())) + 1;
  const Value zeros = b.fill(DType::kF32, 0, {tokens.size(0), max(width, 0)});
  Value result = b.scatter(zeros, b.concat(by_length, 1), {b.size_vector(n.shape("ngram_indexes"))},
                           {0, attr::Indexing::kIndexed}, Op::kAdd);
  const bool once = n.choice<bool>("mode", {{"TF", false}, {"IDF", true}, {"TFIDF", false}});
  if (once) result = b.min(result, 1);
  const std::vector<double> weights = n.reals("weights");
  if (n.text("mode") != "TF" && !weights.empty()) result = b.mul(result, float_vector(b, weights));
  return x.rank() == 1 ? b.squeeze(result, 0) : result;
}

Value array_feature_extractor(Builder& b, const Call& n) {
  const Value x = n.input(0).rank() == 1 ? b.unsqueeze(n.input(0), 0) : n.input(0);
  return b.take(x, ops::flatten(b, n.input(1), 0, -1), -1);
}

Value binarizer(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const Value real = is_float(x.dtype()) ? x : b.cast(x, DType::kF64);
  return b.cast(b.less(n.real("threshold", 0), real), x.dtype());
}

Value scaler(Builder& b, const Call& n) {
  Value x = b.cast(n.input(0), DType::kF32);
  if (n.has("offset")) x = b.sub(x, float_vector(b, n.reals("offset")));
  return n.has("scale") ? b.mul(x, float_vector(b, n.reals("scale"))) : x;
}

constexpr Operator kFeaturesOperators[] = {
    {"TfIdfVectorizer", 9, tf_idf_vectorizer, "integer tokens only"},
    {"ai.onnx.ml.ArrayFeatureExtractor", 1, array_feature_extractor},
    {"ai.onnx.ml.Binarizer", 1, binarizer},
    {"ai.onnx.ml.Scaler", 1, scaler},
};

}  // namespace

Operators feature_operators() {
  return kFeaturesOperators;
}

}  // namespace graphc::onnx
