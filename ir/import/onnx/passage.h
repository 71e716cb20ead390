// How items pass out of a branch or around a loop, which take only tensors. Both sides of a branch,
// and all turns of a loop, must give them in one way. That way starts narrow, and is widened until
// it holds them all: from a list of a fixed length to a packed sequence, and on to looser packings.
#pragma once

#include <optional>
#include <vector>

#include "ir/import/onnx/call.h"

namespace graphc::onnx {

class Passage {
 public:
  // Abandons what has been built for a narrower passage.
  struct Widened {};

  // Makes it hold these items too. False if that changes how earlier ones were packed.
  bool admit(const Builder& b, const Items& items);

  // Of items that it has admitted.
  std::vector<Value> pack(Builder& b, const Items& items) const;
  // Values beyond the packed ones become further items.
  Items unpack(const std::vector<Value>& values) const;

 private:
  struct Lane {
    Item first;                // for its kind, and the length of a list
    std::optional<Form> form;  // if sequences are packed
  };

  static bool admit(const Builder& b, const Sequence& sequence, Lane& lane);

  std::optional<std::vector<Lane>> lanes_;
};

// Gives the next carried items, and then tensors to stack.
using Turn = std::function<Items(Size counter, const Items& carried)>;
// Builds a loop of the IR from its first values and its body.
using LoopMaker =
    std::function<std::vector<Value>(const std::vector<Value>&, const Builder::CountedBody&)>;

// Gives the last carried items, and then the stacked tensors.
Items carry_items(Builder& b, Walker& walker, const Items& first, const Turn& turn,
                  const LoopMaker& make_loop);
Items counted_loop(Builder& b, Walker& walker, Size count, const Items& first, const Turn& turn);

}  // namespace graphc::onnx
