#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "feedline/pipes/pipe.h"
#include "feedline/reading_service/reading_service.h"

namespace feedline {

/// Makes pipes that worker processes can make too. Code cannot be sent to another process, so a
/// worker is this program started again, which runs until it constructs the factory of that name,
/// and works from there on. Construct factories at the top of `main`, before MPI, CUDA or threads
/// are started and before anything that must happen only once. Thread-safe.
class PipeFactory {
 public:
  /// Must give the same pipe for the same argument in every process.
  using Make = std::function<Pipe(const Value& argument)>;
  using WorkerInit = std::function<void(std::size_t worker_id)>;

  /// Never returns in a worker that was started for `name`, which is unique in the program.
  /// `worker_init_fn` runs in each worker before its first task.
  PipeFactory(std::string name, Make make, const WorkerInit& worker_init_fn = {});

  /// The pipe to give to a loader as it is. `argument` is sent to the workers, so it holds no
  /// Object.
  Pipe operator()(const Value& argument = {}) const;

 private:
  std::string name_;
  Make make_;
  WorkerInit worker_init_fn_;
};

struct WorkerOptions {
  /// How often one task is run again after the worker that ran it has died.
  int max_restarts = 3;
  /// Makes the workers forks of this process, as it is at the loader's first step with each pipe.
  /// The pipe then needs no PipeFactory, but its functions must not use CUDA, MPI, oneTBB, OpenMP
  /// or any lock that another thread may hold at that moment.
  bool fork = false;
};

/// Runs the per-sample stages in worker processes, which start at a loader's first step and stay
/// until it shuts down. Tensors come back in shared memory. The pipe must come from a PipeFactory,
/// unless the workers are forked.
class MultiProcessingReadingService final : public ReadingService {
 public:
  /// By default, one worker for each of the rank's cores. With 0, the work stays in this process.
  /// Throws `std::invalid_argument`.
  explicit MultiProcessingReadingService(std::optional<int> num_workers = std::nullopt,
                                         WorkerOptions options = {});

  std::shared_ptr<const workers::Demand> worker_demand() const override { return demand_; }

 private:
  std::shared_ptr<const workers::Demand> demand_;
};

}  // namespace feedline
