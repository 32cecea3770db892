#pragma once

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "loader/streams/lane_reader.h"
#include "schedule/group_schedule.h"

namespace feedline::loading {

/// What is known about a set of lanes, from their reports and from the steps so far. Ranks that
/// exchange reports keep equal ledgers, which is why their schedules and states are equal.
class LaneProgress {
 public:
  /// With `splits`, the reports give the sizes of their groups.
  LaneProgress(std::vector<LanePosition> start, bool splits);

  std::size_t size() const noexcept { return counts_.size(); }
  std::span<const schedule::LaneCount> counts() const noexcept { return counts_; }
  /// Empty unless the reports have sizes.
  std::span<const schedule::GroupSizes> sizes() const noexcept { return sizes_; }

  /// The lane that entry `index` is about, and why it failed.
  std::uint64_t lane(std::size_t index) const { return entries_[index].lane; }
  const std::string& failure(std::size_t index) const { return entries_[index].failure; }

  /// How many samples a lane must read again before it can report, beyond those taken.
  std::uint64_t unchecked(std::size_t index) const;

  void record(std::size_t index, LaneReport report);

  /// Enters a step.
  void take(const schedule::Deal& deal);

  /// Where each lane stands after the steps so far.
  std::shared_ptr<const std::vector<LanePosition>> positions() const;

 private:
  struct Entry {
    std::uint64_t lane = 0;
    /// The reported marks that may still be needed, with the sample that each stands before.
    std::deque<std::pair<std::uint64_t, engine::Mark>> marks;
    Value histories{};
    std::uint64_t begun = 0;
    std::string failure{};
  };

  void take(std::size_t index, std::uint64_t count);

  std::vector<schedule::LaneCount> counts_;
  std::vector<Entry> entries_;
  std::vector<schedule::GroupSizes> sizes_;
};

}  // namespace feedline::loading
