// The parsers for the forms that a text dump holds. Each starts at the line `line`, leaves it at
// the first line that it did not read, and throws InputError with line and column.
#pragma once

#include "ir/import/fx/text/dump_builder.h"
#include "ir/import/fx/text/dump_text.h"

namespace graphc::fx {

// From `def forward(` to its `return`.
void parse_forward(const DumpText& dump, size_t& line, DumpBuilder& builder);

// What str(gm.graph) prints after `graph():`.
void parse_node_list(const DumpText& dump, size_t& line, DumpBuilder& builder);

// What print(ep) prints after `Graph signature:`, the range constraints included.
void parse_signature(const DumpText& dump, size_t& line, Program& program);

}  // namespace graphc::fx
