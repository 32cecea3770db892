#pragma once

#include <vector>

#include "feedline/pipes/internal/plan.h"

namespace feedline::engine {

/// The stages of `pipe`, each after its inputs and the root last. A node that several branches
/// share becomes one stage, so they all see the same random choices. What the pipe asks of its
/// loader is added to `settings`.
std::vector<Stage> plan_stages(const Pipe& pipe, const PlanOptions& options,
                               LoaderSettings& settings);

}  // namespace feedline::engine
