#pragma once

#include <chrono>

#include "feedline/pipes/internal/cursor.h"

namespace feedline::engine {

/// Decides when a cursor has gathered enough input for a task. The samples may be larger than
/// earlier ones were. And if a user's stream trickles, as from a socket, a full window of full
/// tasks would keep the loop waiting for minutes.
class Intake {
 public:
  explicit Intake(const Context& context)
      : live_(context.run().plan->any(&Traits::runs_reader)),
        budget_(*context.run().budget),
        most_bytes_(budget_.task_bytes()) {}

  void begin_task() {
    slow_ = false;
    bytes_ = 0;
    if (live_) deadline_ = Clock::now() + std::chrono::milliseconds(5);
  }

  void took(const std::optional<Sample>& sample) {
    if (sample) bytes_ += sample->bytes();
    slow_ = live_ && Clock::now() > deadline_;
  }

  /// If so, the task should go as it is.
  bool enough() const noexcept {
    return slow_ || bytes_ > most_bytes_ || (bytes_ > most_bytes_ / 64 && !budget_.has_room());
  }

  /// If so, finished samples should go before any more are asked for.
  bool slow() const noexcept { return slow_; }

 private:
  using Clock = std::chrono::steady_clock;

  bool live_;
  const Budget& budget_;
  std::size_t most_bytes_;
  std::size_t bytes_ = 0;
  bool slow_ = false;
  Clock::time_point deadline_;
};

}  // namespace feedline::engine
