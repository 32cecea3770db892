#pragma once

#include <exception>
#include <optional>
#include <string>

#include "loader/state/position.h"
#include "schedule/lane_schedule.h"

namespace feedline::loading {

/// What a lane's rank tells the others after each round of reading.
struct LaneReport {
  std::uint64_t known = 0;
  schedule::LaneCount::End end = schedule::LaneCount::End::kOpen;
  /// Where sample number `known` begins, if the lane is open.
  engine::Mark mark{};
  std::string failure{};
  Value states{};
  /// Of all that was read since the last report's mark.
  engine::Trail trail{};
  /// In a lane's first report: the position that stands for None in that mark. A cursor may have
  /// taken something from this run's layout that a resume must keep.
  Value start{};
  /// Of the groups that are new in this report, where those may be split.
  std::vector<std::uint64_t> sizes{};
  Value gates{};
  /// Of the samples that are new in this report, if the plan has a ledger root.
  List receipts{};
};

/// How far to read a lane, in samples from its start.
struct LaneGoal {
  std::uint64_t needed = 0;  ///< for the next step
  std::uint64_t wanted = 0;  ///< if there is memory for them
};

/// Reads one of this rank's lanes, and owns its samples until a step takes them. Not thread-safe.
class LaneReader {
 public:
  /// It reads ahead by at most `window_bytes`. With `splits`, its samples are groups.
  LaneReader(const engine::Context& context, const LanePosition& start, std::size_t window_bytes,
             bool splits);

  /// Reads until it has reached `goal`, or has `most` more. An error ends the lane.
  void read(LaneGoal goal, std::uint64_t most = ~std::uint64_t{0});
  bool reached(LaneGoal goal) const;

  /// How many samples have been read, those taken included.
  std::uint64_t known() const noexcept { return known_; }

  LaneReport report();

  /// Appends the oldest `count` samples that are held.
  void take(std::uint64_t count, engine::Samples& out);

  /// A piece of the oldest one.
  engine::Sample take(const schedule::Piece& piece);

  /// How many samples no step has taken. With `to_the_end`, it reads the rest to count them.
  std::uint64_t count_rest(bool to_the_end);

  /// The mean size of the samples that are held.
  std::size_t sample_bytes() const { return held() == 0 ? 0 : hold_.bytes() / held(); }

  const std::exception_ptr& failure() const noexcept { return failure_; }

 private:
  std::size_t held() const noexcept { return read_.size() - taken_; }
  void read_run(std::uint64_t most);
  void enter(std::size_t first);
  void forget();
  void reread();
  void close();
  void fail();

  engine::EpochRun* run_;
  engine::Lane lane_;
  std::optional<engine::Input> input_;  // gone once the lane has ended
  engine::Samples read_;
  std::size_t taken_ = 0;  // of read_
  engine::Hold hold_;
  std::size_t window_bytes_;
  std::uint64_t known_;
  bool splits_;
  bool keeps_receipts_;
  std::uint64_t begun_;  // members that the first group has lost
  bool is_first_ = true;
  LaneReport report_;
  std::exception_ptr failure_;
};

}  // namespace feedline::loading
