#include "loader/runtime.h"

#include <fmt/core.h>

#include "threads/machine.h"
#include "threads/user_executor.h"
#include "workers/process_executor.h"

namespace feedline::loading {
namespace {

/// The default limit only protects the machine, so it applies once the process has really grown.
/// That test is left out with workers, whose memory does not show in this process.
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

Runtime::Runtime(const LoaderOptions& loader_options, const Ranks& loader_ranks)
    : options(loader_options),
      ranks(loader_ranks),
      budget(budget_for(options, ranks)),
      prefetcher(gpu::Prefetcher::make(options)),
      executors_(executors_for(options, ranks)),
      pool_(executors_.threads, options.reading_service && options.reading_service->threads()) {}

void Runtime::set_plan(const Pipe& pipe, engine::PlanPtr plan) {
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

schedule::ExecutorInfo Runtime::executors() const {
  schedule::ExecutorInfo executors = executors_;
  if (!custom_) return executors;
  executors.capacity = custom_->capacity();
  if (executors.executor.empty())
    executors.executor = fmt::format("executor of {}", executors.capacity.parallelism);
  return executors;
}

}  // namespace feedline::loading
