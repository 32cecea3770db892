#pragma once

#include <memory>

#include "feedline/reading_service/data_loader.h"
#include "gpu/prefetcher.h"
#include "loader/peers/peer_channel.h"
#include "stats/stage_location.h"
#include "threads/thread_executor.h"

namespace feedline::loading {

/// The threads, processes and connections of a loader that has started. They end with it.
class Runtime {
 public:
  Runtime(const Pipe& pipe, engine::PlanPtr plan, const LoaderOptions& options, const Ranks& ranks);

  /// Sets it up for another plan. No feeder may exist.
  void set_plan(const Pipe& pipe, engine::PlanPtr plan, const LoaderOptions& options,
                const Ranks& ranks);

  const engine::PlanPtr& plan() const noexcept { return plan_; }
  threads::ThreadPool& pool() noexcept { return pool_; }
  threads::ThreadExecutor& local() noexcept { return *local_; }

  /// The service's executor, or else the local one.
  engine::Executor& executor() noexcept { return custom_ ? *custom_ : *local_; }

  stats::ExecutorInfo executors() const;
  const engine::BudgetPtr& budget() const noexcept { return budget_; }

  /// Null if batches stay in ordinary memory.
  const std::shared_ptr<gpu::Prefetcher>& prefetcher() const noexcept { return prefetcher_; }

  /// Null until the loader has connected, and if it never does.
  std::shared_ptr<PeerChannel> channel;

 private:
  stats::ExecutorInfo executors_;
  engine::BudgetPtr budget_;
  engine::PlanPtr plan_;
  std::shared_ptr<gpu::Prefetcher> prefetcher_;
  threads::ThreadPool pool_;
  std::unique_ptr<threads::ThreadExecutor> local_;
  std::unique_ptr<engine::Executor> custom_;
};

/// The loader's own, or the default.
std::size_t memory_limit_for(const LoaderOptions& options, const Ranks& ranks);

/// What a loader would run its stages on.
stats::ExecutorInfo executors_for(const LoaderOptions& options, const Ranks& ranks);

}  // namespace feedline::loading
