#pragma once

#include <limits>
#include <vector>

#include "feedline/pipes/internal/span.h"
#include "feedline/reading_service/stats.h"
#include "schedule/stage_location.h"

namespace feedline::stats {

/// Where one plan's time has gone, summed over the steps delivered. Not thread-safe.
class Profile {
 public:
  explicit Profile(engine::PlanPtr plan);

  const engine::Plan& plan() const noexcept { return *plan_; }
  void add(const engine::Span& span);

  /// `fill` is the share of the step queue that was finished when the consumer came to it.
  void add_fill(double fill) { fill_.add(fill); }

  /// The consumer, which got its last step at `got`, has asked for another and gets it `now`.
  void add_step(double got, double asked, double now);

  /// Sets the fields of `stats` that describe the pipe.
  void report(const schedule::ExecutorInfo& executors, Stats& stats) const;

 private:
  struct Mean {
    void add(double value) {
      sum += value;
      ++count;
    }
    double value() const { return count == 0 ? 0 : sum / static_cast<double>(count); }

    double sum = 0;
    std::uint64_t count = 0;
  };

  struct Totals {
    std::uint64_t samples = 0;
    double busy = 0;
    double waited = 0;
    double serial = 0;   // the part of both that was spent in its cursor
    double stalled = 0;  // waiting for storage, which is part of neither
    Mean fill;
  };

  /// The share of the time that was lost to storage, and the stage that has waited most for it.
  struct StorageLoad {
    engine::StageId stage;
    double load;
  };
  StorageLoad storage_load(const schedule::ExecutorInfo& executors, double elapsed) const;

  /// How long the loop would have taken with this stage alone.
  static double demand(const Totals& totals, const schedule::StageLocation& location);

  engine::PlanPtr plan_;
  std::vector<Totals> totals_;
  double peers_waited_ = 0;
  Mean fill_;
  std::uint64_t steps_ = 0;
  /// Of the wait for the first step, only what followed the first task's start.
  double first_waited_ = 0;
  double first_task_at_ = std::numeric_limits<double>::infinity();
  double waited_ = 0;  // after the first step, like used_
  double used_ = 0;
};

/// A stage's name in statistics and traces.
std::string label_of(const engine::Stage& stage);

}  // namespace feedline::stats
