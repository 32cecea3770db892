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

  /// `seconds` were spent on `samples`, which became `bytes` of results, and one stage added
  /// `growth` bytes on the way. Older measurements fade, at once if the samples have outgrown them.
  void record(std::uint64_t samples, double seconds, std::size_t bytes = 0, std::size_t growth = 0);

  /// The memory that the results of `samples` are likely to hold.
  std::size_t bytes_for(std::uint64_t samples) const;

  /// How many samples make a task of the best size. 0 before any was measured.
  std::uint64_t affordable() const;

  std::uint64_t chunk() const;

  /// Whether a task of `samples` is small, and over in about the time that a thread takes to wake.
  bool is_brief(std::uint64_t samples) const;

 private:
  double target_seconds_;
  double target_bytes_;
  double most_growth_;
  std::uint64_t seen_ = 0;
  double samples_ = 0;
  double seconds_ = 0;
  double bytes_ = 0;
  double growth_ = 0;
};

}  // namespace feedline::engine
