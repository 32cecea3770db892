// What follows from a loader's options before anything runs.
#pragma once

#include "feedline/reading_service/data_loader.h"
#include "schedule/stage_location.h"

namespace feedline::loading {

/// Runs on the caller's thread as the given rank, whatever launched the process.
class CallerService final : public ReadingService {
 public:
  explicit CallerService(Ranks ranks) : ranks_(std::move(ranks)) {}
  std::optional<std::size_t> threads() const override { return 0; }
  std::optional<Ranks> ranks() const override { return ranks_; }

 private:
  Ranks ranks_;
};

engine::PlanPtr plan_for(const Pipe& pipe, const LoaderOptions& options,
                         bool first_release = false);

/// `options` with the pipe's own settings merged in. Throws `std::invalid_argument`.
LoaderOptions checked(LoaderOptions options, const engine::Plan& plan);

/// Asks the reading service, or else the launcher. It may call the user's code.
Ranks find_ranks(const LoaderOptions& options, const engine::Plan& plan);

/// The `memory_limit` option, or its default.
std::size_t memory_limit_for(const LoaderOptions& options, const Ranks& ranks);

/// The threads and workers that the loader will start.
schedule::ExecutorInfo executors_for(const LoaderOptions& options, const Ranks& ranks);

/// Null unless the reading service asks for worker processes.
inline auto demanded_workers(const LoaderOptions& options) {
  return options.reading_service ? options.reading_service->worker_demand() : nullptr;
}

}  // namespace feedline::loading
