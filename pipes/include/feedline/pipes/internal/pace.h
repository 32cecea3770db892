#pragma once

#include <cstdint>

#include "feedline/pipes/internal/executor.h"

namespace feedline::engine {

/// Chooses how many samples go into a task: enough to hide the cost of handing it over, but not so
/// many that its results leave the processor's cache, and few at first, so that a loop that soon
/// ends has not caused much work. Output never depends on it.
class Pace {
 public:
  Pace(const Capacity& capacity, const Budget& budget);

  /// The seconds that some tasks have computed, and that they have waited for storage.
  struct Time {
    void add(const Result& result);

    double busy = 0;
    double stalled = 0;
  };

  /// `time` was spent on `samples`, which became `bytes` of results, and one stage added `growth`
  /// bytes on the way. Older measurements fade, at once if the samples have outgrown them.
  void record(std::uint64_t samples, Time time, std::size_t bytes = 0, std::size_t growth = 0);
  void record(std::uint64_t samples, const Result& result, std::size_t bytes = 0);

  /// How many tasks to have under way, where `usual` would do if none waited for storage. There are
  /// `copies` such queues.
  std::size_t in_flight(std::size_t usual, std::size_t copies = 1) const;

  /// The memory that the results of `samples` are likely to hold.
  std::size_t bytes_for(std::uint64_t samples) const;

  /// How many samples make a task of the best size. 0 before any was measured.
  std::uint64_t affordable() const;

  std::uint64_t chunk() const;

  /// Whether a task of `samples` is small, and over in about the time that a thread takes to wake.
  bool is_brief(std::uint64_t samples) const;

 private:
  bool on_threads_;
  double target_seconds_;
  double target_bytes_;
  double most_growth_;
  /// As many as fit in the budget if all their samples suddenly grow.
  double most_extra_tasks_;
  std::uint64_t seen_ = 0;
  double samples_ = 0;
  double tasks_ = 0;
  double seconds_ = 0;
  double stalled_ = 0;
  double bytes_ = 0;
  double growth_ = 0;
};

}  // namespace feedline::engine
