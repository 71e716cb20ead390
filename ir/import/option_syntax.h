// Parses the values of --shape, --dim and --link.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/size/size.h"
#include "core/tensor/dtype.h"

namespace graphc {

// INPUT=1x128, INPUT=[batch,128] or INPUT=f32[batch,2*n].
struct ShapeOption {
  std::string text;
  std::string input;
  std::optional<DType> dtype;
  std::vector<std::string> sizes;  // expressions over dimension names
};

// NAME=128, NAME=1..512, NAME=..512 or NAME=1..
struct DimOption {
  std::string text;
  std::string name;
  Range range;
};

// GRAPH.INPUT=GRAPH.OUTPUT, where the output is a position or a name.
struct LinkOption {
  std::string text;
  size_t to_graph = 0;
  std::string input;
  size_t from_graph = 0;
  std::string output;
};

ShapeOption parse_shape_option(const std::string& text);
DimOption parse_dim_option(const std::string& text);
LinkOption parse_link_option(const std::string& text, size_t graph_count);

// What opens a graph's names in options and in the module: "1.", or nothing for a lone graph.
std::string graph_prefix(size_t graph, size_t graph_count);

// Splits at the separators that no parenthesis encloses.
std::vector<std::string> split_list(std::string_view text, std::string_view separators);

// A whole number of no sign.
std::optional<int64_t> parse_count(std::string_view text);

// "a, b, c", cut short if there are many.
std::string list_names(const std::vector<std::string>& names);

}  // namespace graphc
