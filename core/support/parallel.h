// Runs independent jobs on several threads.
#pragma once

#include <cstddef>
#include <functional>

namespace graphc {

// The cores that this process may use.
int usable_cores();

// Calls job(0) to job(count - 1), starting them in that order; 0 threads means one for each
// usable core. After a failure no more jobs start, and the error of the earliest
// failed job is rethrown, so the message does not depend on timing.
void run_in_parallel(size_t count, int threads, const std::function<void(size_t)>& job);

}  // namespace graphc
