#pragma once

#include <limits>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "stats/profile.h"
#include "stats/trace.h"

namespace feedline::stats {

/// The timings of steps that were computed together. They are delivered with the first one.
struct Measurements {
  engine::Spans spans{};
  /// The finished share of the queue that they were taken from, or below 0 for a later step.
  double fill = -1;
};

/// A loader's measurements of time, and its trace. Thread-safe.
class Recorder {
 public:
  explicit Recorder(const engine::PlanPtr& plan) : profile_(plan), later_{Profile(plan)} {}

  /// Starts a new profile. The totals of elapsed and waited time go on.
  void set_plan(const engine::PlanPtr& plan);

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
  /// The profile without the start-up, in which functions load what they need, workers start and
  /// buffers fill. That lasts until the consumer asks for its second step, and also includes each
  /// worker's first task of each stage.
  struct AfterStartUp {
    void add(engine::Span span);

    Profile profile;
    std::uint64_t steps = 0;
    double began_at = std::numeric_limits<double>::infinity();
    std::set<std::pair<std::uint32_t, engine::StageId>> warm{};  // workers and their stages
    bool has_work = false;
  };

  mutable std::mutex mutex_;  // guards the rest
  Profile profile_;
  AfterStartUp later_;
  std::unique_ptr<Trace> trace_;
  std::uint64_t steps_ = 0;
  double got_at_ = 0;
  double elapsed_ = 0;
  double waited_ = 0;
};

}  // namespace feedline::stats
