#pragma once

#include <string>

#include "feedline/pipes/internal/dealing.h"
#include "schedule/stage_location.h"

namespace feedline::stats {

/// A line for each stage: whether it is indexed, where it runs, and what the planner made of it.
std::string explain_stages(const engine::Plan& plan, const schedule::ExecutorInfo& executors);

/// Where there are several lanes, a line for each source of a stream: what `rank` reads of it.
std::string explain_shares(const engine::Plan& plan, engine::LaneRule rule, std::uint64_t rank,
                           std::uint64_t world);

}  // namespace feedline::stats
