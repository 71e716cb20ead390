// Recognizes softmax(f(q k)) v by structure, where f is any elementwise work such as a scale, a
// mask, a bias or a cap. Fusion keeps the whole of it in one kernel.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace graphc {

struct AttentionPattern {
  const Node* scores = nullptr;  // q k
  Value logits;                  // what the softmax takes
  const Node* output = nullptr;  // probabilities times v
  // Exporters guard a row with no key to attend to in one of two ways.
  Value nan_row_guard;
  Value masked_row_guard;  // of rows whose logits are all -inf
  Value sink;              // its score less the row's peak, where the sum has its weight too
  // `scores`, and the nodes on the way from it to `output`.
  std::vector<const Node*> interior;
};

// Matches only what the attention templates can run.
std::optional<AttentionPattern> match_attention(const Node& output);

}  // namespace graphc
