#pragma once

#include <cstddef>

#include "feedline/reading_service/internal/worker_program.h"
#include "workers/control_block.h"
#include "workers/messages.h"
#include "workers/process.h"

namespace feedline::workers {

/// What a process has once it has built the loader's pipe. A forked worker inherits it.
struct WorkerContext {
  const WorkerHooks& hooks;
  ControlBlock control;
  engine::PlanPtr plan;
};

/// Throws WorkerError if the result is not the plan that the loader has.
engine::PlanPtr build_plan(const WorkerHooks& hooks, const WorkerSpec& spec);

/// Runs the tasks that come over `socket`, one at a time, until it closes.
[[noreturn]] void run_worker(const WorkerContext& context, std::size_t id, int socket);

/// Starts and kills workers as the loader asks, and reports their ends, until its socket closes.
/// They are forked, unless a `spawner` is given.
[[noreturn]] void run_fork_server(const WorkerContext& context, const Spawner* spawner);

/// Tells the loader why this process cannot work, and ends it.
[[noreturn]] void exit_with_error(int socket, const std::exception_ptr& error);

/// Whether a loader started this process, and it has not got as far as having its pipe.
bool is_starting();

}  // namespace feedline::workers
