#include "feedline/reading_service/multi_processing.h"

#include <fmt/core.h>

#include <stdexcept>

#include "workers/pipe_factory.h"

namespace feedline {

MultiProcessingReadingService::MultiProcessingReadingService(std::optional<int> num_workers,
                                                             WorkerOptions options) {
  if (num_workers && *num_workers < 0) {
    throw std::invalid_argument(fmt::format("num_workers must be 0 or more, not {}", *num_workers));
  }
  if (options.max_restarts < 0) {
    throw std::invalid_argument(
        fmt::format("max_restarts must be 0 or more, not {}", options.max_restarts));
  }
  if (num_workers == 0) return;
  demand_ = std::make_shared<workers::Demand>(
      workers::Demand{num_workers, options.max_restarts,
                      options.fork ? workers::forked_program_for : workers::program_for});
}

}  // namespace feedline
