#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "feedline/pipes/internal/executor.h"
#include "feedline/pipes/internal/plan.h"
#include "feedline/reading_service/internal/worker_program.h"

namespace feedline::workers {

/// An executor whose tasks run in `num_workers` processes. It returns at once; if they cannot
/// start, every task ends in the error that says why.
std::unique_ptr<engine::Executor> make_process_executor(
    const engine::PlanPtr& plan, const std::function<Program()>& make_program,
    std::size_t num_workers, int max_restarts);

/// Has the workers of such an executor go on with another plan. Returns false if it is no such
/// executor, or if new workers are needed.
bool switch_plan(engine::Executor& executor, const engine::PlanPtr& plan,
                 const std::function<Program()>& make_program);

}  // namespace feedline::workers
