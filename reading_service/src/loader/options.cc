#include "loader/options.h"

#include <fmt/core.h>

#include "feedline/reading_service/distributed.h"
#include "gpu/prefetcher.h"
#include "threads/machine.h"
#include "workers/process_executor.h"

namespace feedline::loading {

engine::PlanPtr plan_for(const Pipe& pipe, const LoaderOptions& options, bool first_release) {
  return std::make_shared<engine::Plan>(
      pipe, engine::PlanOptions{.skip_errors = options.on_error == OnError::kSkip,
                                .tensors = options.tensors,
                                .first_release = first_release});
}

LoaderOptions checked(LoaderOptions options, const engine::Plan& plan) {
  const auto expect = [](bool holds, const char* message) {
    if (!holds) throw std::invalid_argument(message);
  };
  expect(options.prefetch >= 0, "prefetch must be at least 0");
  expect(options.max_errors >= 0, "max_errors must be at least 0");
  const double share = options.max_error_share.value_or(0);
  expect(share >= 0 && share < 1,
         "max_errors must be a whole number, or a share from 0 to below 1");
  expect(options.memory_limit.value_or(1) > 0, "memory_limit must be above 0 bytes, or None");
  expect(!options.timeout || *options.timeout > 0, "timeout must be above 0, or None");
  expect(plan.sharded() || !options.reading_service || !options.reading_service->distributes(),
         "a distributed reading service needs a pipe with a sharding_filter(), or every rank would "
         "get every sample");
  const engine::LoaderSettings& settings = plan.settings();
  options.pin_memory = options.pin_memory || settings.pin_memory;
  gpu::Destination::parse(options);
  if (settings.fullsync) {
    expect(options.uneven == Uneven::kBalance || options.uneven == Uneven::kDrop,
           "the pipe's fullsync() means uneven=\"drop\", but the loader names another policy");
    options.uneven = Uneven::kDrop;
  }
  return options;
}

Ranks find_ranks(const LoaderOptions& options, const engine::Plan& plan) {
  auto found = options.reading_service ? options.reading_service->ranks() : std::nullopt;
  Ranks ranks = found ? std::move(*found) : DistributedReadingService().ranks().value();
  if (ranks.rank < 0 || ranks.rank >= ranks.world_size) {
    throw std::invalid_argument(
        fmt::format("there is no rank {} in a world of {}", ranks.rank, ranks.world_size));
  }
  ranks.timeout = plan.settings().peer_timeout.value_or(ranks.timeout);
  return ranks;
}

std::size_t memory_limit_for(const LoaderOptions& options, const Ranks& ranks) {
  if (!options.memory_limit) return threads::memory_for_rank(ranks.local_size) / 2;
  return std::min(static_cast<std::size_t>(*options.memory_limit), engine::Allowance::kAny);
}

schedule::ExecutorInfo executors_for(const LoaderOptions& options, const Ranks& ranks) {
  const std::size_t cores = threads::cores_for_rank(ranks.local_size);
  const auto named = options.reading_service ? options.reading_service->threads() : std::nullopt;
  schedule::ExecutorInfo executors{named.value_or(cores), named.value_or(1) <= 1, ""};
  if (const auto demand = demanded_workers(options)) {
    const std::size_t count = demand->count.value_or(cores);
    executors.executor = fmt::format("{} worker{}", count, count == 1 ? "" : "s");
  }
  return executors;
}

}  // namespace feedline::loading
