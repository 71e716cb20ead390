// The table of ATen operators: each one's schema, traits and lowering. In-place forms (`add_`) and
// copying views (`view_copy`) follow from the entries, and need none of their own.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ir/import/fx/call.h"
#include "ir/import/fx/program.h"

namespace graphc::fx {

enum Trait : uint8_t {
  kPlain = 0,
  kView = 1,                // the result may alias the first argument
  kKeepsLayout = 2,         // a new result has its operands' order of axes in memory
  kMatrix = 4,              // autocast runs it in the lower precision
  kRandom = 8,              // unless it has a `train` or `training` argument that is false
  kUpdatesStatistics = 16,  // with `training`, writes to `running_mean` and `running_var`
  kMisrecorded = 32,        // tracing may record another rank or integer type than it returns
  kComplex = 64,            // its lowering takes complex tensors
};

using Lowering = Object (*)(Call&);

struct Operator {
  std::vector<Parameter> parameters;
  Lowering lower = nullptr;
  int traits = kPlain;

  bool is(Trait trait) const { return (traits & trait) != 0; }
  // The node's arguments in the schema's order, with defaults for those that it leaves out.
  List bind(const std::vector<Argument>& arguments) const;
  // Whether such arguments have a `train` or `training` that is false.
  bool is_inference(const List& bound) const;
};

class OperatorTable {
 public:
  enum class Form : uint8_t { kAsListed, kInPlace, kCopy };
  struct Entry {
    const Operator* op;
    Form form;
  };

  static const OperatorTable& instance();

  std::optional<Entry> find(const std::string& target) const;
  const std::map<std::string, const Operator*>& entries() const { return by_name_; }

  // `names` is such as "add.Tensor|Scalar relu prims::iota"; no overload means the default one.
  // `parameters` is as in the schema, without types: "self, dim=None, keepdim=False". Keywords
  // that only place a tensor, such as `device`, may be left out.
  template <typename Lower>
  void add(std::string_view names, std::string_view parameters, int traits, Lower lower) {
    if constexpr (std::is_class_v<Lower>) {
      add_entry(names, parameters, traits, [](Call& call) -> Object { return Lower{}(call); });
    } else {
      add_entry(names, parameters, traits, lower);
    }
  }

 private:
  OperatorTable();
  void add_entry(std::string_view names, std::string_view parameters, int traits, Lowering lower);

  std::deque<Operator> operators_;
  std::map<std::string, const Operator*> by_name_;
};

// One for each file in aten/.
void add_activations(OperatorTable& table);
void add_arithmetic(OperatorTable& table);
void add_attention(OperatorTable& table);
void add_convolutions(OperatorTable& table);
void add_elementary_functions(OperatorTable& table);
void add_factories(OperatorTable& table);
void add_indexing(OperatorTable& table);
void add_linear_algebra(OperatorTable& table);
void add_losses(OperatorTable& table);
void add_metadata(OperatorTable& table);
void add_movement(OperatorTable& table);
void add_normalization(OperatorTable& table);
void add_pooling(OperatorTable& table);
void add_products(OperatorTable& table);
void add_quantization(OperatorTable& table);
void add_random(OperatorTable& table);
void add_recurrent(OperatorTable& table);
void add_reductions(OperatorTable& table);
void add_resampling(OperatorTable& table);
void add_sorting(OperatorTable& table);
void add_views(OperatorTable& table);
void add_vision(OperatorTable& table);
// In complex/.
void add_complex(OperatorTable& table);
void add_fourier(OperatorTable& table);
void add_short_time(OperatorTable& table);
// In vmap.cpp.
void add_vmap(OperatorTable& table);

}  // namespace graphc::fx
