#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "feedline/pipes/internal/task.h"

namespace feedline::engine {

struct Capacity {
  /// How many tasks make progress at once. 0 means that `submit` runs each before it returns.
  std::size_t parallelism = 1;
  /// Whether tasks run in this process, so that several can write into one batch.
  bool shares_memory = true;
  /// Whether interpreted stages run one at a time.
  bool serial_interpreter = false;
};

/// Decides where tasks run, and nothing about their results. Thread-safe. The destructor is called
/// after all tasks were cancelled; once it has returned, no completion may run.
class Executor {
 public:
  /// Quick, never throws, and may call `submit`. Call it without holding a lock.
  using Completion = std::function<void(Result)>;

  virtual ~Executor() = default;

  virtual Capacity capacity() const = 0;

  /// Has a Runner run `task`, and calls `done` once, on any thread. Never waits for other tasks.
  /// `done` need not be called for a task that was cancelled.
  virtual void submit(Task task, Completion done) = 0;

  /// What the oldest running task is doing, from `Plan::describe`. Empty if none is running.
  virtual std::string activity() const { return {}; }

  /// What holds its tasks up through no fault of the pipe, as in "worker 1 (pid 7) is stopped".
  /// Empty if nothing is known to.
  virtual std::string trouble() const { return {}; }

  /// Whether it cannot run tasks yet, as while processes load their libraries.
  virtual bool starting() const { return false; }
};

}  // namespace feedline::engine
