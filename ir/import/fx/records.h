// Holds what graphc derives against what the file recorded for each result. The records name
// data-dependent sizes, give PyTorch's strides, and turn a misread operator into an error.
#pragma once

#include <optional>

#include "ir/import/fx/memory.h"
#include "ir/import/fx/program.h"
#include "ir/import/fx/symbols.h"

namespace graphc::fx {

// That of a complex tensor's pairs of reals. For any other record, it says nothing.
Record record_of_pairs(const Record& record);

// None unless every extent is known.
std::optional<Type> recorded_type(Symbols& symbols, const Record& record);
std::optional<Strides> recorded_strides(Symbols& symbols, const Record& record, const Shape& shape);

// Binds the record's new symbols, and requires that `shape` equals the recorded one. Gives the
// simpler spelling of each size.
Shape agreed_shape(Builder& b, Symbols& symbols, const Record& record, const Shape& shape);
// Whether some Value among the results has another rank or integer type than its record.
bool contradicts_records(const List& results, const Node& node);
// Binds the symbol that a number is recorded as, if it is new.
void bind_number(Symbols& symbols, const Record& record, const Object& number);

}  // namespace graphc::fx
