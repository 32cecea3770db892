#pragma once

#include <memory>

#include "gpu/prefetcher.h"
#include "loader/options.h"
#include "threads/thread_executor.h"

namespace feedline::loading {

/// Owns a started loader's threads, worker processes and memory budget, and ends them when it is
/// destroyed. Any thread may use it, except during `set_plan`.
class Runtime {
 public:
  /// `loader_options` must outlive it. It runs nothing before `set_plan`.
  Runtime(const LoaderOptions& loader_options, const Ranks& loader_ranks);

  /// Makes the executors for `plan`, and keeps the workers if it can. No feeder may exist.
  void set_plan(const Pipe& pipe, engine::PlanPtr plan);

  const engine::PlanPtr& plan() const noexcept { return plan_; }
  threads::ThreadPool& pool() noexcept { return pool_; }
  threads::ThreadExecutor& local() noexcept { return *local_; }

  /// The reading service's executor, or else the local one.
  engine::Executor& executor() noexcept { return custom_ ? *custom_ : *local_; }
  schedule::ExecutorInfo executors() const;

  const LoaderOptions& options;
  const Ranks ranks;
  const engine::BudgetPtr budget;
  const std::shared_ptr<gpu::Prefetcher> prefetcher;  ///< null if batches stay in ordinary memory

 private:
  schedule::ExecutorInfo executors_;
  engine::PlanPtr plan_;
  threads::ThreadPool pool_;
  std::unique_ptr<threads::ThreadExecutor> local_;
  std::unique_ptr<engine::Executor> custom_;
};

}  // namespace feedline::loading
