#pragma once

#include "feedline/pipes/internal/runner.h"
#include "feedline/pipes/internal/task_context.h"

namespace feedline::engine {

/// Carries out `task.expansion` on `inputs`. Returns the items, and fills in the result's `counts`
/// and `suspended`.
Samples expand(Runner& runner, const TaskContext& context, const Task& task, const Samples& inputs,
               Result& result);

/// Throws the StateError for a generator that ends before the place in a state.
[[noreturn]] void refuse_fewer_items(const std::string& stage);

}  // namespace feedline::engine
