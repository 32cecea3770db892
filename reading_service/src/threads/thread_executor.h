#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "feedline/pipes/internal/executor.h"
#include "feedline/pipes/internal/runner.h"
#include "threads/thread_pool.h"

namespace feedline::threads {

/// Runs tasks in this process. Native stages run on the pool, and interpreted ones on threads of
/// their own, so that waiting for an interpreter's lock never holds up native work. A task moves
/// between the two as its stages require. A stage that mostly waits for storage runs beside the
/// pool, whose threads so keep their cores and what they have in the cache.
class ThreadExecutor final : public engine::Executor {
 public:
  /// `pool` must outlive this. If it has no threads, `poll` is called now and then between tasks,
  /// and what it throws fails the next one. With `serial`, interpreted stages run one at a time,
  /// each on its tasks in the order they were submitted.
  ThreadExecutor(engine::PlanPtr plan, ThreadPool& pool, bool serial, std::function<void()> poll);
  ~ThreadExecutor() override;

  engine::Capacity capacity() const override;
  void submit(engine::Task task, Completion done) override;
  std::string activity() const override;

  /// What is held while an interpreted stage runs. Null unless they run one at a time.
  std::timed_mutex* turn() { return serial_ && pool_.size() > 0 ? &turn_ : nullptr; }

 private:
  struct Entry {
    explicit Entry(Completion completion) : done(std::move(completion)) {}

    engine::Progress progress;
    std::optional<engine::RunningTask> running;  // made before any interpreter looks at it
    Completion done;
    // Guarded by mutex_.
    std::size_t passed = 0;  // no interpreted stage before this position is still to run
    bool waits_for_interpreter = false;
  };
  using Entries = std::list<Entry>;

  /// Runs the task for as long as `here` suits it, then hands it on or completes it.
  void drive(Entries::iterator entry, engine::Cost here);
  /// Runs the task's next stage, and notes whether that mostly waits.
  void advance(engine::RunningTask& running);
  /// Whether one of the task's next `stages` stages mostly waits.
  bool will_wait(const engine::RunningTask& running, std::size_t stages = 1) const;
  engine::Result run_here(engine::Task task);
  void complete(Entries::iterator entry);
  void interpret();
  Entries::iterator next_for_interpreter();

  engine::Runner runner_;
  ThreadPool& pool_;
  bool serial_;
  bool interprets_;
  /// By stage: for how many more tasks it counts as one that mostly waits.
  std::vector<std::atomic<int>> mostly_waits_;
  std::function<void()> poll_;
  std::chrono::steady_clock::time_point next_poll_;
  std::timed_mutex turn_;

  mutable std::mutex mutex_;  // guards the rest
  std::condition_variable interpreter_needed_;
  std::condition_variable emptied_;
  Entries entries_;  // oldest first
  std::vector<std::thread> interpreters_;
  std::size_t completing_ = 0;
  bool closing_ = false;
};

}  // namespace feedline::threads
