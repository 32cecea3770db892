#pragma once

#include <vector>

#include "feedline/reading_service/benchmark.h"

namespace feedline::benchmarking {

/// Sets a rank's `stats`, and from them its stages, bottleneck and advice without the start-up.
void describe_stages(Benchmark& result, Stats stats);

/// What `added_up` needs of a rank's result, as a value that can be sent to the others.
Value summary_of(const Benchmark& result);

/// The job's result, from this rank's and all ranks' summaries.
Benchmark added_up(Benchmark own, const std::vector<Value>& summaries);

}  // namespace feedline::benchmarking
