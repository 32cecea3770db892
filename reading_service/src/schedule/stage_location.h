#pragma once

#include <cstddef>
#include <string>

#include "feedline/pipes/internal/executor.h"
#include "feedline/pipes/internal/plan.h"

namespace feedline::schedule {

/// What a loader has to run its stages on.
struct ExecutorInfo {
  /// Of the rank's own process.
  std::size_t threads = 0;
  bool serial_interpreter = true;
  /// The service's executor in words, or empty if the rank's own threads do all.
  std::string executor{};
  /// The executor's, once it exists.
  engine::Capacity capacity{};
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
  std::string words;
  /// How many can work on it at once.
  std::size_t width = 1;
};

StageLocation location_of(const engine::Plan& plan, engine::StageId id,
                          const ExecutorInfo& executors);

/// Whether the tasks that make steps are worth a trip to a service's executor. Those of a stream
/// that only need batching are not.
bool steps_have_work(const engine::Plan& plan);

}  // namespace feedline::schedule
