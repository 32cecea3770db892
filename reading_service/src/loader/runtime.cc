#include "loader/runtime.h"

#include <fmt/core.h>

#include "threads/machine.h"
#include "threads/user_executor.h"
#include "workers/process_executor.h"

namespace feedline::loading {
namespace {

std::optional<std::size_t> named_threads(const LoaderOptions& options) {
  return options.reading_service ? options.reading_service->threads() : std::nullopt;
}

std::shared_ptr<const workers::Demand> demanded_workers(const LoaderOptions& options) {
  return options.reading_service ? options.reading_service->worker_demand() : nullptr;
}

/// The default limit is there to protect the machine, so the process must really have grown.
/// What workers make does not show in that, and is never shared.
engine::BudgetPtr budget_for(const LoaderOptions& options, const Ranks& ranks) {
  const std::size_t limit = memory_limit_for(options, ranks);
  if (options.memory_limit || demanded_workers(options)) {
    return std::make_shared<engine::Budget>(limit);
  }
  return std::make_shared<engine::Budget>(limit, [most = threads::memory_in_use() + limit / 2] {
    return threads::memory_in_use() > most;
  });
}

}  // namespace

std::size_t memory_limit_for(const LoaderOptions& options, const Ranks& ranks) {
  if (!options.memory_limit) return threads::memory_for_rank(ranks.local_size) / 2;
  return std::min(static_cast<std::size_t>(*options.memory_limit), engine::Allowance::kAny);
}

stats::ExecutorInfo executors_for(const LoaderOptions& options, const Ranks& ranks) {
  const std::size_t cores = threads::cores_for_rank(ranks.local_size);
  const auto named = named_threads(options);
  stats::ExecutorInfo executors{named.value_or(cores), named.value_or(1) <= 1, ""};
  if (const auto demand = demanded_workers(options)) {
    const std::size_t count = demand->count.value_or(cores);
    executors.executor = fmt::format("{} worker{}", count, count == 1 ? "" : "s");
  }
  return executors;
}

Runtime::Runtime(const Pipe& pipe, engine::PlanPtr plan, const LoaderOptions& options,
                 const Ranks& ranks)
    : executors_(executors_for(options, ranks)),
      budget_(budget_for(options, ranks)),
      prefetcher_(gpu::Prefetcher::make(options)),
      pool_(executors_.threads) {
  set_plan(pipe, std::move(plan), options, ranks);
}

void Runtime::set_plan(const Pipe& pipe, engine::PlanPtr plan, const LoaderOptions& options,
                       const Ranks& ranks) {
  // If this fails, the next call starts over.
  plan_.reset();
  local_ = std::make_unique<threads::ThreadExecutor>(plan, pool_, executors_.serial_interpreter,
                                                     options.poll);
  const std::size_t cores = threads::cores_for_rank(ranks.local_size);
  const auto demand = demanded_workers(options);
  if (!demand) custom_.reset();
  const Service& service = options.reading_service;
  if (auto own = service ? service->make_executor(cores) : nullptr) {
    custom_ = threads::adapt_executor(std::move(own), plan);
  } else if (demand) {
    const auto make_program = [&] { return demand->make_program(pipe); };
    if (!custom_ || !workers::switch_plan(*custom_, plan, make_program)) {
      custom_.reset();
      custom_ = workers::make_process_executor(plan, make_program, demand->count.value_or(cores),
                                               demand->max_restarts);
    }
  }
  plan_ = std::move(plan);
}

stats::ExecutorInfo Runtime::executors() const {
  stats::ExecutorInfo executors = executors_;
  if (!custom_) return executors;
  executors.capacity = custom_->capacity();
  if (executors.executor.empty())
    executors.executor = fmt::format("executor of {}", executors.capacity.parallelism);
  return executors;
}

}  // namespace feedline::loading
