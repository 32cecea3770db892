#pragma once

#include <cstddef>
#include <string>

#include "feedline/pipes/internal/executor.h"
#include "feedline/pipes/internal/plan.h"

namespace feedline::schedule {

/// The threads and the executor that a loader runs its stages on.
struct ExecutorInfo {
  std::size_t threads = 0;  ///< in the rank's own process
  bool serial_interpreter = true;
  /// The service's executor in words, or empty if the rank's own threads do all.
  std::string executor{};
  engine::Capacity capacity{};  ///< the executor's, once it exists
};

/// Where one stage runs.
struct StageLocation {
  enum class Kind : std::uint8_t {
    kInOrder,      ///< on the thread that decides the order
    kFiles,        ///< likewise, with threads that read ahead
    kInterpreter,  ///< one call at a time
    kThreads,
    kExecutor,
  };

  Kind kind = Kind::kInOrder;
  std::string words;      ///< for `explain()` and `stats()`
  std::size_t width = 1;  ///< how many threads or workers can run it at once
};

StageLocation location_of(const engine::Plan& plan, engine::StageId id,
                          const ExecutorInfo& executors);

/// Whether the tasks that make steps are worth a trip to a service's executor. Those of a stream
/// that only need batching are not.
bool steps_have_work(const engine::Plan& plan);

}  // namespace feedline::schedule
