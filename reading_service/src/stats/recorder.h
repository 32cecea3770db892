#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "stats/profile.h"
#include "stats/start_up.h"
#include "stats/trace.h"

namespace feedline::stats {

/// What the consumer learns about the work behind some steps, with the first of them.
struct Measurements {
  engine::Spans spans{};
  /// The finished share of the queue that they were taken from, or below 0 for a later step.
  double fill = -1;
};

/// A loader's measurements of time, and its trace. Thread-safe.
class Recorder {
 public:
  explicit Recorder(engine::PlanPtr plan)
      : plan_(std::move(plan)), profile_(plan_), later_(plan_) {}

  /// Starts the profile again.
  void set_plan(engine::PlanPtr plan);

  void add(const Measurements& measurements);

  /// The consumer, which asked at `asked` on the steady clock, gets a step or the epoch's end.
  /// `is_first` says that it is an iterator's first.
  void add_step(double asked, bool is_first);

  /// Sets the times in `stats`, and the fields that describe the pipe.
  void report(const schedule::ExecutorInfo& executors, Stats& stats) const;

  /// As in DataLoader.
  void start_trace(const std::string& path, int rank);
  void stop_trace();

 private:
  mutable std::mutex mutex_;  // guards the rest
  engine::PlanPtr plan_;
  Profile profile_;
  ProfileAfterStartUp later_;
  std::unique_ptr<Trace> trace_;
  std::uint64_t steps_ = 0;
  double got_at_ = 0;
  double elapsed_ = 0;
  double waited_ = 0;
};

}  // namespace feedline::stats
