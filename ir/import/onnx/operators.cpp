#include "ir/import/onnx/operators.h"

#include <algorithm>

namespace graphc::onnx {

std::vector<const Operator*> all_operators() {
  std::vector<const Operator*> all;
  for (const Operators group : {attention_operators(),
                                control_flow_operators(),
                                detection_operators(),
                                elementwise_operators(),
                                feature_operators(),
                                generator_operators(),
                                indexing_operators(),
                                linear_operators(),
                                microsoft_attention_operators(),
                                microsoft_expert_operators(),
                                microsoft_fused_operators(),
                                microsoft_grouped_attention_operators(),
                                microsoft_quantized_operators(),
                                normalization_operators(),
                                quantized_operators(),
                                recurrent_operators(),
                                reduction_operators(),
                                resize_operators(),
                                sequence_operators(),
                                shape_operators(),
                                signal_operators(),
                                window_operators()}) {
    for (const Operator& entry : group) all.push_back(&entry);
  }
  std::sort(all.begin(), all.end(), [](auto* a, auto* b) { return a->name < b->name; });
  return all;
}

const Operator* find_operator(std::string_view name, int opset) {
  static const std::vector<const Operator*> all = all_operators();
  const auto is_before = [](const Operator* entry, std::string_view key) {
    return entry->name < key;
  };
  const auto found = std::lower_bound(all.begin(), all.end(), name, is_before);
  return found != all.end() && (*found)->name == name && (*found)->since <= opset ? *found
                                                                                  : nullptr;
}

}  // namespace graphc::onnx
