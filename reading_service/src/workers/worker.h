#pragma once

#include <cstddef>

#include "feedline/reading_service/internal/worker_program.h"
#include "workers/control_block.h"
#include "workers/messages.h"
#include "workers/process.h"
#include "workers/spawner.h"

namespace feedline::workers {

/// What a process has once it has built the loader's pipe. A forked worker inherits it.
struct WorkerContext {
  const WorkerHooks& hooks;
  ControlBlock control;
  engine::PlanPtr plan;
  /// The descriptor of the SharedStore.
  int store = kStoreDescriptor;
};

/// Throws WorkerError if the result is not the plan that the loader has.
engine::PlanPtr build_plan(const WorkerHooks& hooks, const WorkerSpec& spec);

/// Runs the tasks that come over `socket`, one at a time, until it closes.
[[noreturn]] void run_worker(const WorkerContext& context, std::size_t id, int socket);

/// Starts and kills workers as the loader asks, and reports their ends, until its socket closes.
/// They are forked, unless a `spawner` is given.
[[noreturn]] void run_fork_server(const WorkerContext& context, int socket, const Spawner* spawner);

/// A zygote ends once it has had no fork server for this long.
constexpr std::chrono::milliseconds kZygoteIdleTime = std::chrono::minutes(1);

/// Forks a fork server for each request, and returns only in those, which then have the descriptors
/// of a spawned one. False means that a library has left the process unfit to run any hook.
bool run_zygote(const WorkerHooks& hooks);

/// Tells the loader why this process cannot work, and ends it.
[[noreturn]] void exit_with_error(int socket, const std::exception_ptr& error);

/// Whether a loader started this process, and it has not got as far as having its pipe.
bool is_starting();

}  // namespace feedline::workers
