#include "codegen/cuda/chosen_matrices.h"

#include <algorithm>

#include "core/support/error.h"

namespace graphc {

void fit_to_runs(MatmulShape& shape) {
  shape.batch = min(shape.batch, shape.rows);
  shape.rows = ceil_div(shape.rows, max(shape.batch, 1));
  shape.suits_warpgroups = false;
  shape.may_split = false;
}

std::string call_for_each_run(Schedule& schedule, const kernel::ProductSizes& sizes,
                              const std::string& problem, kernel::Signature& signature) {
  GRAPHC_CHECK(schedule.tile_rows > 0 && schedule.parts == 1, "'{}' cannot take runs of rows",
               schedule.name);
  // A longer window cuts fewer runs in two, and takes longer to look through.
  const int window = std::clamp(4 * schedule.tile_rows, 32, 256);
  const Size rows = min(sizes.rows, window);
  // If the rows are sorted, each matrix adds at most one tile to those that they would fill.
  const Size runs = ceil_div(sizes.batch * rows, max(sizes.rows, 1));
  const Size sharers = min(ceil_div(rows, schedule.tile_rows) + runs, rows);
  schedule.takes_runs = true;
  schedule.tiles =
      ceil_div(sizes.rows, window) * sharers * ceil_div(sizes.columns, schedule.tile_columns);
  return fmt::format(
      "for_each_run<{}, {}, {}>({}, {}, [](const {}& run, GivenTile tile) {{ {}(run, tile); }});",
      schedule.tile_rows, schedule.tile_columns, window, problem, signature.index(sharers),
      problem.substr(0, problem.find('{')), schedule.function);
}

}  // namespace graphc
