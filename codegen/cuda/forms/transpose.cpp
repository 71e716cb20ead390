#include "codegen/cuda/forms/transpose.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "codegen/cuda/forms/reading.h"
#include "codegen/cuda/schedule.h"
#include "codegen/kernel/printer.h"

namespace graphc {
namespace {

constexpr int kThreads = 128;
constexpr int64_t kSide = 32;
constexpr int64_t kLongestSide = 256;
constexpr int64_t kTileElements = kSide * kSide;
constexpr int64_t kSharedBytes = 48 * 1024;
constexpr int64_t kLeastElements = 4096;  // for fewer, the barrier costs more than the waste

// The result as [rows, columns, run]. The `sources` lie in memory as [columns, rows, run].
struct Crossing {
  Size rows;
  Size columns;
  int64_t run = 1;
  Reading::Step to_next_column;
  std::vector<Value> sources;
};

// The distances between the result's elements at which a source's axis may run.
std::vector<Size> candidate_distances(const Function& body, Size count) {
  std::vector<Size> distances;
  for (const auto& node : body.nodes()) {
    const std::span<const Size> shape = node->type().shape;
    for (size_t first = 0; first < shape.size(); ++first) {
      // A view that also reshapes leaves its axes only in the parameter's shape.
      const size_t shortest = node->op == Op::kParameter ? 1 : shape.size() - first;
      for (size_t axes = shortest; first + axes <= shape.size(); ++axes) {
        const Size distance = product(shape.subspan(first, axes));
        if (distance != 0 && distance != 1 && distance != count &&
            std::ranges::count(distances, distance) == 0 && exact_quotient(count, distance)) {
          distances.push_back(distance);
        }
      }
    }
  }
  return distances;
}

// The step to the next column, if a load has runs that continue `distance` further on.
std::optional<Reading::Step> crosses(const Reading& reading, Size distance, int64_t run) {
  const std::vector<Reading::Step> within = reading.steps(1);
  const std::vector<Reading::Step> along = reading.steps(run);
  const std::vector<Reading::Step> across = reading.steps(distance);
  for (size_t load = 0; load < within.size(); ++load) {
    if (across[load].elements == run && std::abs(along[load].elements) > run &&
        (run == 1 || within[load].elements == 1)) {
      return along[load];
    }
  }
  return std::nullopt;
}

std::optional<Crossing> find_crossing(const Function& body) {
  std::vector<Value> roots;
  for (const Value result : body.results()) roots.push_back(stored_value(result));
  const Size count = roots[0].type().element_count();
  if (count.range().max < kLeastElements) return std::nullopt;
  std::optional<Crossing> found;
  for (const Value source : sources_in_order(body, roots)) {
    if (source.node->operands.empty()) continue;
    const Reading reading(body, {&source, 1});
    if (found) {
      if (crosses(reading, found->columns * found->run, found->run))
        found->sources.push_back(source);
      continue;
    }
    for (const Size distance : candidate_distances(body, count)) {
      for (const auto [run, element_bytes] : reading.steps(distance)) {
        if (found || run < 1 || run >= kSectorBytes / element_bytes) continue;
        const std::optional<Size> columns = exact_quotient(distance, run);
        const std::optional<Reading::Step> step = crosses(reading, distance, run);
        if (columns && step)
          found = {*exact_quotient(count, distance), *columns, run, *step, {source}};
      }
    }
  }
  return found;
}

struct Tile {
  int64_t rows = kSide;
  int64_t columns = kSide;

  // It puts the elements that a warp stores, which lie in several rows, in different banks.
  int64_t pitch(const Crossing& crossing) const {
    return (columns * crossing.run + (kWarp - 1) / rows) | 1;
  }
};

// An axis that is short, or whose ends fall inside sectors, is taken whole: the tile is then in one
// piece on that side.
std::optional<Tile> choose_tile(const Crossing& crossing, int result_bytes) {
  const int64_t run = crossing.run;
  const int64_t side = run < 4 ? kSide : kSide / 2;
  const auto is_awkward = [&](int64_t length, int bytes) {
    return length > 0 && length * run <= kLongestSide &&
           (length < side || length * run * bytes % kSectorBytes != 0);
  };
  const auto other_side = [&](int64_t length) {
    return std::max<int64_t>(side, std::bit_floor<uint64_t>(kTileElements / (length * run)));
  };
  Tile whole{side, side};
  const int64_t columns = crossing.columns.constant().value_or(0);
  const int64_t rows = crossing.to_next_column.elements / run;
  const bool all_columns = is_awkward(columns, result_bytes);
  const bool all_rows = is_awkward(rows, crossing.to_next_column.element_bytes) &&
                        exact_quotient(crossing.rows, rows);
  if (all_columns) whole = {other_side(columns), columns};
  if (all_rows) whole = {rows, all_columns ? columns : other_side(rows)};
  // A tile of a small matrix takes several.
  while (all_rows && all_columns && 2 * whole.rows * whole.columns * run <= kTileElements)
    whole.rows *= 2;
  int64_t cell_bytes = 0;
  for (const Value source : crossing.sources) cell_bytes += std::max(byte_width(source.dtype()), 4);
  for (const Tile tile : {whole, Tile{side, side}, Tile{side / 2, side / 2}}) {
    if (tile.rows * tile.pitch(crossing) * cell_bytes <= kSharedBytes) return tile;
  }
  return std::nullopt;
}

// One side of the tile: lines, each of which is cut into vectors.
struct Side {
  kernel::Program program;
  kernel::Block block;
  std::vector<kernel::VariableId> values;  // of the sources
};

class TransposeEmitter {
 public:
  TransposeEmitter(CudaKernel& cuda, const Crossing& crossing, const Tile& tile)
      : cuda_(cuda),
        signature_(cuda.signature()),
        crossing_(crossing),
        tile_(tile),
        entry_(cuda.add_entry(fmt::format("transpose, {}x{} tiles", tile.rows, tile.columns))),
        out_(entry_.code) {}

  void run() {
    const Size across = ceil_div(crossing_.columns, tile_.columns);
    const Size tiles = ceil_div(crossing_.rows, tile_.rows) * across;
    cuda_.distribute(entry_, "tile", tiles, kThreads, kThreads);
    const Size tile = Size::index("tile", tiles);
    out_.line("const {} first_row = {};", signature_.index_type(),
              signature_.index(floor_div(tile, across) * tile_.rows));
    out_.line("const {} first_column = {};", signature_.index_type(),
              signature_.index(mod(tile, across) * tile_.columns));
    const Side loads = lower_loads();
    print_loads(loads);
    out_.line("__syncthreads();");
    print_stores(lower_stores(loads));
  }

 private:
  static std::string name_of(size_t source) { return fmt::format("turned{}", source); }

  kernel::Vectors widest_for(int64_t tile_length, int most) const {
    return {static_cast<int>(std::gcd(tile_length * crossing_.run, most))};
  }

  // A line is a column.
  Side lower_loads() const {
    const int64_t run = crossing_.run;
    const int most = std::min(kVectorBytes / crossing_.to_next_column.element_bytes, 8);
    return kernel::with_widest_vectors(
        widest_for(tile_.rows, most), crossing_.rows * run, false,
        [&](kernel::Vectors vectors) -> std::optional<Side> {
          kernel::Lowering lowering(vectors);
          const Size at = lowering.vector_index("item", crossing_.rows * run);
          const Size column = lowering.loop_index("line", crossing_.columns);
          const Size position =
              (floor_div(at, run) * crossing_.columns + column) * run + mod(at, run);
          Side side;
          for (const Value source : crossing_.sources) {
            side.values.push_back(lowering.element(source, position));
          }
          side.block = lowering.finish_block();
          side.program = lowering.program();
          return lowering.is_regular() ? std::optional(side) : std::nullopt;
        });
  }

  // A line is a row.
  Side lower_stores(const Side& loads) const {
    const Function& body = cuda_.body();
    const Size length = crossing_.columns * crossing_.run;
    return kernel::with_widest_vectors(
        widest_for(tile_.columns, cuda_.most_lanes()), length, false,
        [&](kernel::Vectors vectors) -> std::optional<Side> {
          kernel::Lowering lowering(vectors);
          const Size position = lowering.loop_index("line", crossing_.rows) * length +
                                lowering.vector_index("item", length);
          Side side;
          for (size_t source = 0; source < loads.values.size(); ++source) {
            const DType dtype = loads.program.variables[loads.values[source]].dtype;
            side.values.push_back(
                lowering.give(*crossing_.sources[source].node,
                              {name_of(source), dtype, kernel::Level::kLoop, vectors.lanes > 1}));
          }
          for (int result = 0; result < std::ssize(body.results()); ++result) {
            lowering.store(body, result, position);
          }
          side.block = lowering.finish_block();
          side.program = lowering.program();
          return lowering.is_regular() ? std::optional(side) : std::nullopt;
        });
  }

  struct Axis {
    std::string_view first;
    int64_t in_tile;
    Size extent;
  };
  Axis rows() const { return {"first_row", tile_.rows, crossing_.rows}; }
  Axis columns() const { return {"first_column", tile_.columns, crossing_.columns}; }

  // Defines `line` and `item`, and `down` and `along`, which count elements in the tile.
  void open_turns(const Axis& lines, const Axis& items, int lanes) {
    const int64_t vectors = items.in_tile * crossing_.run / lanes;
    const int64_t count = lines.in_tile * vectors;
    const std::string_view index = signature_.index_type();
    out_.line("#pragma unroll 4");
    out_.open("for (int turn = 0; turn < {}; ++turn)", (count + kThreads - 1) / kThreads);
    out_.line("const int down = (turn * {} + threadIdx.x) / {};", kThreads, vectors);
    out_.line("const int along = (turn * {} + threadIdx.x) % {} * {};", kThreads, vectors, lanes);
    out_.line("const {} line = {} + down;", index, lines.first);
    out_.line("const {} item = ({}{} + along){};", index, items.first,
              crossing_.run > 1 ? fmt::format(" * {}", crossing_.run) : "",
              lanes > 1 ? fmt::format(" / {}", lanes) : "");
    out_.line("assume_nonnegative(line, item);");
    if (count % kThreads != 0) out_.line("if (down >= {}) continue;", lines.in_tile);
    if (!exact_quotient(lines.extent, lines.in_tile)) {
      out_.line("if (line >= {}) continue;", signature_.index(lines.extent));
    }
    if (!exact_quotient(items.extent, items.in_tile)) {
      out_.line("if (item >= {}) continue;",
                signature_.index(floor_div(items.extent * crossing_.run, lanes)));
    }
  }

  void print_loads(const Side& loads) {
    const auto dtype_of = [&](size_t source) {
      return loads.program.variables[loads.values[source]].dtype;
    };
    for (size_t source = 0; source < loads.values.size(); ++source) {
      out_.line("__shared__ Cell<{}> {}_tile[{}][{}];", kernel::type_name(dtype_of(source)),
                name_of(source), tile_.rows, tile_.pitch(crossing_));
    }
    open_turns(columns(), rows(), loads.program.lanes);
    const std::string along = loads.program.lanes > 1 ? "(along + lane)" : "along";
    const std::string cell = crossing_.run == 1 ? fmt::format("[{}][down]", along)
                                                : fmt::format("[{0} / {1}][down * {1} + {0} % {1}]",
                                                              along, crossing_.run);
    kernel::Printer printer(loads.program, signature_, out_);
    printer.print_loop_body(loads.block, [&] {
      std::string statements;
      for (size_t source = 0; source < loads.values.size(); ++source) {
        statements +=
            fmt::format("{}{}_tile{}.value = {};", source == 0 ? "" : " ", name_of(source), cell,
                        printer.read(loads.values[source], dtype_of(source)));
      }
      return statements;
    });
    out_.close();
  }

  void print_stores(const Side& stores) {
    const int lanes = stores.program.lanes;
    open_turns(rows(), columns(), lanes);
    for (const kernel::VariableId value : stores.values) {
      const std::string& name = stores.program.variables[value].name;
      if (lanes == 1) {
        out_.line("const auto {0} = {0}_tile[down][along].value;", name);
      } else {
        out_.line("const auto {0} = values_of<{1}>(&{0}_tile[down][along]);", name, lanes);
      }
    }
    kernel::Printer(stores.program, signature_, out_).print_with_stores(stores.block);
    out_.close();
  }

  CudaKernel& cuda_;
  kernel::Signature& signature_;
  const Crossing& crossing_;
  Tile tile_;
  CudaKernel::Entry& entry_;
  kernel::SourceWriter& out_;
};

}  // namespace

bool emit_transpose(CudaKernel& cuda) {
  const std::optional<Crossing> crossing = find_crossing(cuda.body());
  if (!crossing) return false;
  const std::optional<Tile> tile =
      choose_tile(*crossing, byte_width(cuda.signature().output_dtype(0)));
  if (!tile) return false;
  cuda.include("cell.cuh");
  TransposeEmitter(cuda, *crossing, *tile).run();
  return true;
}

}  // namespace graphc
