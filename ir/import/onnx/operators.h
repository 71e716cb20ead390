// The table of ONNX operators. Each file under ops/ contributes a group.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/import/onnx/call.h"

namespace graphc::onnx {

// A newer opset may give a known operator another meaning, so it is refused.
inline constexpr int kNewestOpset = 29;

// One lowering serves an operator from `since` to the newest opset.
struct Operator {
  using Single = Value (*)(Builder&, const Call&);
  using Several = Items (*)(Builder&, const Call&);

  constexpr Operator(std::string_view name, int since, Single lower, std::string_view limits = {})
      : name(name), since(since), limits(limits), single(lower) {}
  constexpr Operator(std::string_view name, int since, Several lower, std::string_view limits = {})
      : name(name), since(since), limits(limits), several(lower) {}

  Items lower(Builder& b, const Call& n) const {
    return single ? Items{single(b, n)} : several(b, n);
  }

  std::string_view name;  // with its domain, unless that is the default one
  int since;
  std::string_view limits;  // for docs/operators.md
  Single single = nullptr;
  Several several = nullptr;
};

using Operators = std::span<const Operator>;

// Sorted by name.
std::vector<const Operator*> all_operators();
const Operator* find_operator(std::string_view name, int opset);

Operators attention_operators();
Operators control_flow_operators();
Operators detection_operators();
Operators elementwise_operators();
Operators feature_operators();
Operators generator_operators();
Operators indexing_operators();
Operators linear_operators();
Operators microsoft_attention_operators();
Operators microsoft_expert_operators();
Operators microsoft_fused_operators();
Operators microsoft_grouped_attention_operators();
Operators microsoft_quantized_operators();
Operators normalization_operators();
Operators quantized_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resize_operators();
Operators sequence_operators();
Operators shape_operators();
Operators signal_operators();
Operators window_operators();

}  // namespace graphc::onnx
