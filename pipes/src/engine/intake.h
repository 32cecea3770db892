#pragma once

#include <chrono>

#include "feedline/pipes/internal/cursor.h"
#include "feedline/pipes/internal/pace.h"

namespace feedline::engine {

/// Gathers the input of a cursor's tasks. A task gets fewer samples than its pace allows if they
/// are larger than earlier ones were. It also does if a user's stream trickles, as from a socket,
/// where a full window of full tasks would keep the loop waiting for minutes.
class Intake {
 public:
  /// `context` must outlive it.
  explicit Intake(const Context& context)
      : pace(context.run().executor->capacity(), *context.run().budget),
        context_(context),
        may_trickle_(context.plan().any(&Traits::runs_reader)) {}

  /// Passes one task's samples from `next()` to `add(sample)`. Returns what either has thrown,
  /// which must wait until the samples before it have been yielded.
  template <class Next, class Add>
  std::exception_ptr gather(const Next& next, const Add& add) {
    using Clock = std::chrono::steady_clock;
    const auto deadline = Clock::now() + std::chrono::milliseconds(5);
    const Budget& budget = *context_.run().budget;
    const std::size_t most_bytes = budget.task_bytes();
    std::size_t bytes = 0;
    try {
      for (std::uint64_t left = context_.may_read_ahead() ? pace.chunk() : 1; left > 0; --left) {
        std::optional<Sample> sample = next();
        slow_ = may_trickle_ && Clock::now() > deadline;
        ended_ = !sample;
        if (ended_) break;
        bytes += sample->bytes();
        add(std::move(*sample));
        if (slow_ || bytes > most_bytes || (bytes > most_bytes / 64 && !budget.has_room())) break;
      }
      return nullptr;
    } catch (...) {
      ended_ = true;
      return std::current_exception();
    }
  }

  bool ended() const noexcept { return ended_; }

  /// If so, finished samples should be yielded before any more are asked for.
  bool slow() const noexcept { return slow_; }

  Pace pace;

 private:
  const Context& context_;
  bool may_trickle_;
  bool ended_ = false;
  bool slow_ = false;
};

}  // namespace feedline::engine
