#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "feedline/pipes/internal/cursor.h"

namespace feedline::engine {

/// The names of the inputs of a plan's mixes, one mix after the other.
std::vector<std::string> source_names(const Plan& plan);

/// Counts samples by the input of a mix that they came through. Where their origin tells, it counts
/// those that are delivered. Elsewhere it counts draws, which run somewhat ahead.
class SourceCounter {
 public:
  explicit SourceCounter(const Plan& plan);

  /// In the order of `source_names`: the counts for `delivered`, and of what `run` has drawn since.
  std::vector<std::uint64_t> count(std::span<const Sample> delivered, EpochRun& run) const;

 private:
  std::size_t size_ = 0;
  /// By source stage: the counts that its samples add to.
  std::vector<std::vector<std::size_t>> by_origin_;
  /// The mixes that are counted by draws, each with its first count.
  std::vector<std::pair<StageId, std::size_t>> by_draws_;
};

}  // namespace feedline::engine
