#pragma once

#include <cstdint>
#include <vector>

#include "feedline/pipes/internal/sample.h"

namespace feedline::engine {

/// Some work of one stage. Spans travel with the samples that they made, and are counted when those
/// are delivered, so measuring shares nothing between threads.
struct Span {
  enum class Kind : std::uint8_t {
    kTask,     ///< an operation of a task
    kCursor,   ///< a cursor's share of a stretch of the feeder's time
    kPosted,   ///< work that a cursor gave to a thread, such as reading ahead
    kPeers,    ///< waiting for other ranks, which is no stage's
    kStalled,  ///< waiting for storage, in a task or in posted work
  };

  Kind kind = Kind::kTask;
  StageId stage = kNoStage;
  /// 0 for the rank's own process, and n + 1 for worker n.
  std::uint32_t process = 0;
  std::uint32_t thread = 0;
  /// How many good samples it gave.
  std::uint64_t samples = 0;
  /// In seconds. `start` is on the steady clock, which all processes of a machine share.
  double start = 0;
  double busy = 0;
  double waited = 0;
  /// The finished share of the queue that its task was taken from, or below 0 if there is none.
  double fill = -1;
};

using Spans = std::vector<Span>;

/// The steady clock in seconds.
double steady_seconds() noexcept;

/// A small number that tells this thread from the process's others.
std::uint32_t thread_number() noexcept;

}  // namespace feedline::engine
