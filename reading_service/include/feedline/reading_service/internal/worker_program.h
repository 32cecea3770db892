#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "feedline/pipes/pipe.h"

/// For language bindings: how a program gets a loader's pipe into worker processes. C++ programs
/// use PipeFactory instead.
namespace feedline::workers {

/// A program that calls `serve` when `started_for` gives `name`.
struct Command {
  std::string name;
  std::string executable;
  /// Starting with the program's own name.
  std::vector<std::string> arguments;
};

/// What a worker process calls. An exception from any of these reaches the loader's user. All but
/// `build` may be empty.
struct WorkerHooks {
  /// Called again in each worker whenever the loader has another pipe.
  std::function<Pipe(std::string_view recipe)> build{};
  /// Called in each worker before its first task of each pipe.
  std::function<void(std::size_t worker_id, std::size_t num_workers)> init{};
  /// Stands in for `fork`, for an interpreter that has to know.
  std::function<pid_t()> fork{};
  /// Called in each worker before its first task of each pipe and epoch.
  std::function<void(std::uint64_t epoch)> set_epoch{};
  /// Called in each worker that ends because its loader has shut down.
  std::function<void()> finish{};
  /// Called in the zygote with `Program::libraries`.
  std::function<void(std::string_view libraries)> preload{};
};

/// The loader's side: what to run, and the bytes from which it makes the pipe again.
struct Program {
  Command command{};
  std::string recipe{};
  /// Called before the first task of each epoch is sent, on any thread. It is kept for as long as a
  /// process may start from `recipe`. May be empty.
  std::function<void(std::uint64_t epoch)> before_epoch{};
  /// If set, the command runs only once for all loaders, as a zygote. That process loads these
  /// libraries, and forks a fork server for each loader.
  std::optional<std::string> libraries{};
  /// If set, the workers are forks of this process that call these hooks. They inherit the plan, so
  /// there is no command or recipe.
  std::optional<WorkerHooks> forked{};
};

/// What a service asks of a loader.
struct Demand {
  /// By default, one worker for each of the rank's cores.
  std::optional<std::size_t> count;
  int max_restarts = 0;
  /// Called on the thread that iterates, once for each pipe.
  std::function<Program(const Pipe&)> make_program;
};

/// The name in the command that started this process, if a loader did.
std::optional<std::string> started_for();

/// Builds the pipe and works for the loader that started this process, until that loader ends.
[[noreturn]] void serve(const WorkerHooks& hooks);

}  // namespace feedline::workers
