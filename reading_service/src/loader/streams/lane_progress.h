#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "loader/steps/step_source.h"
#include "loader/streams/lane_reader.h"
#include "schedule/group_schedule.h"

namespace feedline::loading {

/// How far each lane has been read and delivered, from the lanes' reports and the steps so far. It
/// is equal on all ranks that exchange reports, and so are their schedules and states. It covers
/// all lanes, or only the rank's own if the layout is independent. Not thread-safe.
class LaneProgress {
 public:
  /// Throws OverBudget if there are too many lanes for `budget`.
  LaneProgress(const engine::Plan& plan, const Layout& layout, const Position& start,
               const engine::BudgetPtr& budget);

  std::size_t size() const noexcept { return counts_.size(); }
  std::span<const schedule::LaneCount> counts() const noexcept { return counts_; }
  /// Empty unless the layout splits groups.
  std::span<const schedule::GroupSizes> sizes() const noexcept { return sizes_; }

  /// The lane that entry `index` is about, and why it failed.
  std::uint64_t lane(std::size_t index) const { return entries_[index].lane; }
  const std::string& failure(std::size_t index) const { return entries_[index].failure; }

  /// How many samples a lane must read again before it can report, beyond those taken.
  std::uint64_t unchecked(std::size_t index) const;

  void record(std::size_t index, LaneReport report);

  /// Counts a step's samples as delivered.
  void take(const schedule::Deal& deal);

  /// Where each lane stands after the steps so far.
  LanePositions positions();

 private:
  /// A reported mark, with the sample that it stands before.
  struct Checkpoint {
    std::uint64_t at = 0;
    engine::Mark mark{};
    engine::Account account{};
  };

  struct Entry {
    std::uint64_t lane = 0;
    /// Those that may still be needed.
    std::deque<Checkpoint> marks;
    Value states{};
    std::uint64_t begun = 0;
    Value gates{};
    std::string failure{};
  };

  void take(std::size_t index, std::uint64_t count);
  void find_oldest();

  std::shared_ptr<LanePositions::All> positions_at(const std::vector<std::size_t>& indexes) const;

  /// The last answer of `positions`, unless a report has come since, the lanes that have moved
  /// since then, and how many answers it has built on.
  LanePositions last_;
  std::vector<std::size_t> moved_;
  std::size_t changes_ = 0;

  engine::Hold hold_;
  std::vector<schedule::LaneCount> counts_;
  std::vector<Entry> entries_;
  /// Set if the lanes share a ledger: a position of its root that none of them stands before.
  std::optional<Value> oldest_;
  std::vector<schedule::GroupSizes> sizes_;
};

}  // namespace feedline::loading
