#pragma once

#include <string>

#include "schedule/stage_location.h"

namespace feedline::stats {

/// A line for each stage: whether it is indexed, where it runs, and what the planner made of it.
std::string explain_stages(const engine::Plan& plan, const schedule::ExecutorInfo& executors);

}  // namespace feedline::stats
