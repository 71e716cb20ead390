// Each pass frees one graph of small nodes and builds the next. glibc's fast bins hand those blocks
// back out of order, which scatters the new graph and costs a quarter of the time on large ones.
#include <cstdlib>

#ifdef __GLIBC__
#include <malloc.h>

namespace graphc::cli {
namespace {

[[maybe_unused]] const int kFastBinsOff = mallopt(M_MXFAST, 0);

}  // namespace
}  // namespace graphc::cli
#endif
