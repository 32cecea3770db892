#include "threads/user_executor.h"

#include <atomic>
#include <stdexcept>

#include "feedline/core/errors.h"
#include "feedline/pipes/internal/runner.h"

namespace feedline::threads {
namespace {

/// A task that completes once, however often it is run.
class SubmittedTask {
 public:
  SubmittedTask(std::shared_ptr<engine::Runner> runner, engine::Task task,
                engine::Executor::Completion done)
      : runner_(std::move(runner)), task_(std::move(task)), done_(std::move(done)) {}
  SubmittedTask(const SubmittedTask&) = delete;
  SubmittedTask& operator=(const SubmittedTask&) = delete;

  ~SubmittedTask() {
    if (taken_ || (task_.cancellation && task_.cancellation->cancelled())) return;
    fail(std::make_exception_ptr(Error("the reading service's executor dropped a task unrun")));
  }

  void run() {
    if (!taken_.exchange(true)) std::exchange(done_, {})(runner_->run(std::move(task_)));
  }

  void fail(const std::exception_ptr& error) {
    if (!taken_.exchange(true)) std::exchange(done_, {})({.error = error});
  }

 private:
  std::shared_ptr<engine::Runner> runner_;
  engine::Task task_;
  engine::Executor::Completion done_;
  std::atomic<bool> taken_{false};
};

class UserExecutor final : public engine::Executor {
 public:
  UserExecutor(std::unique_ptr<feedline::Executor> executor, engine::PlanPtr plan)
      : runner_(std::make_shared<engine::Runner>(std::move(plan))),
        concurrency_(executor->concurrency()),
        executor_(std::move(executor)) {
    if (concurrency_ == 0) throw std::invalid_argument("an executor's concurrency cannot be 0");
  }

  engine::Capacity capacity() const override { return {.parallelism = concurrency_}; }

  void submit(engine::Task task, Completion done) override {
    const auto submitted =
        std::make_shared<SubmittedTask>(runner_, std::move(task), std::move(done));
    try {
      executor_->submit([submitted] { submitted->run(); });
    } catch (const std::exception&) {
      submitted->fail(std::current_exception());
    }
  }

 private:
  std::shared_ptr<engine::Runner> runner_;
  std::size_t concurrency_;
  std::unique_ptr<feedline::Executor> executor_;
};

}  // namespace

std::unique_ptr<engine::Executor> adapt_executor(std::unique_ptr<Executor> executor,
                                                 engine::PlanPtr plan) {
  return std::make_unique<UserExecutor>(std::move(executor), std::move(plan));
}

}  // namespace feedline::threads
