#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "workers/control_block.h"
#include "workers/spawner.h"

/// The three ways in which a loader gets its fork server.
namespace feedline::workers {

/// A loader's hold on its fork server, which leads the process group of the workers.
struct ServerProcess {
  Descriptor socket{};
  /// Does what `end_group` does. Call it once.
  std::function<std::optional<int>(std::chrono::milliseconds grace)> end{};
};

/// Runs the spawner's command. The server dies with the calling thread.
ServerProcess spawn_server(const Spawner& spawner, const ControlBlock& control, int store);

/// Has this process's zygote fork one. The zygote is spawned first if there is none, or if it was
/// spawned with another fingerprint. Thread-safe.
ServerProcess request_server(const Spawner& spawner, const ControlBlock& control, int store);

/// Forks this process on the calling thread. The server inherits `plan`, and outlives that thread.
ServerProcess fork_server_here(const WorkerHooks& hooks, const engine::PlanPtr& plan,
                               const ControlBlock& control, int store);

}  // namespace feedline::workers
