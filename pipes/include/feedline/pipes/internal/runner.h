#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "feedline/pipes/internal/plan.h"
#include "feedline/pipes/internal/task.h"
#include "feedline/pipes/internal/task_context.h"

namespace feedline::engine {

/// Runs one plan's tasks, and keeps the generators that they leave suspended. Thread-safe.
class Runner {
 public:
  /// Batches and native results are made with `allocator`, which must outlive the runner.
  explicit Runner(PlanPtr plan, Allocator& allocator = BufferPool::global());

  /// Runs `task` on this thread. Errors come back in the result.
  Result run(Task task, Progress* progress = nullptr) noexcept;

  const Plan& plan() const noexcept { return *plan_; }
  Allocator& allocator() const noexcept { return allocator_; }

  /// A generator, and how many items it has given.
  struct Suspended {
    std::unique_ptr<Generator> generator;
    std::uint64_t position = 0;
  };
  void suspend(std::uint64_t ticket, Suspended suspended);

  /// Takes what is kept under `ticket`. Its generator is null if there is nothing.
  Suspended resume(std::uint64_t ticket);

 private:
  PlanPtr plan_;
  Allocator& allocator_;
  std::shared_ptr<void> connections_;
  std::mutex mutex_;  // guards suspended_
  std::map<std::uint64_t, Suspended> suspended_;
};

/// A task that has been started: a list of operations, one for each stage that it needs. An
/// executor may run them on different threads, one after the other.
class RunningTask {
 public:
  /// `runner` and `progress` must outlive it.
  RunningTask(Runner& runner, Task task, Progress* progress = nullptr) noexcept;
  ~RunningTask();
  RunningTask(const RunningTask&) = delete;
  RunningTask& operator=(const RunningTask&) = delete;

  /// The stages that it runs, in order, and how many of them are behind it.
  const std::vector<StageId>& stages() const noexcept { return stages_; }
  std::size_t position() const noexcept { return position_; }
  bool done() const noexcept { return position_ == stages_.size(); }

  /// Of the next operation. It must not be done.
  Cost cost() const { return runner_.plan()[stages_[position_]].traits().cost; }
  void advance() noexcept;

  Result finish() && noexcept;

 private:
  struct Operation;

  void add_reads(StageId id, Refs refs);
  void add_chain();
  /// Returns how many good samples it leaves.
  std::uint64_t run(Operation& operation, StageId id);
  /// Moves the samples that a stage has put off, and all later ones, to `Result::rest`.
  void hand_back();

  Runner& runner_;
  Task task_;
  Progress* progress_;
  std::vector<StageId> stages_;
  std::vector<Operation> operations_;
  std::size_t position_ = 0;
  std::size_t reads_ = 0;  // how many operations it takes to read the task's refs
  TaskMemory memory_;
  bool has_put_off_ = false;
  std::vector<Samples> stack_;
  Result result_;
  double ready_at_ = steady_seconds();  // since when the next operation could have run
};

}  // namespace feedline::engine
