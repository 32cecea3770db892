#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "schedule/step_rule.h"

// Which samples of which lanes make each step, and which rank delivers them. These are pure
// functions of counts that all ranks know, so all derive the same schedule.
//
// The lanes form one sequence: sample 0 of each lane, then sample 1 of each that has one, etc.

namespace feedline::schedule {

struct LaneCount {
  enum class End : std::uint8_t { kOpen, kDry, kFailed };

  std::uint64_t stock() const { return known - taken; }

  std::uint64_t taken = 0;  ///< by earlier steps
  std::uint64_t known = 0;  ///< how many it is known to have, those taken included
  End end = End::kOpen;     ///< what follows the known ones
};

/// Samples that change rank within a step: the last ones that the sender still has.
struct Move {
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  std::uint64_t count = 0;
  /// Instead, a copy of the sender's first sample, for a rank that has only padding to deliver.
  bool padding = false;

  friend bool operator==(const Move&, const Move&) = default;
};

/// Some members of the first group that a lane has left.
struct Piece {
  std::size_t lane = 0;
  std::uint64_t members = 0;
  bool ends_group = false;

  friend bool operator==(const Piece&, const Piece&) = default;
};

/// One step's samples, by lane and by rank, or else the reason why there is no step.
struct Deal {
  enum class Outcome : std::uint8_t {
    kStep,
    kUnknown,  ///< the open lanes must be read further
    kEnd,
    kFailed,  ///< the step would need the sample at which `failed_lane` failed
  };

  Outcome outcome = Outcome::kUnknown;
  std::vector<std::uint64_t> counts{};  ///< from each lane
  std::vector<Move> moves{};
  std::size_t failed_lane = 0;
  /// For a step that splits groups: its elements in order, which are what `counts` counts.
  std::vector<Piece> pieces{};
};

/// The next step. Lane l is read by rank l mod `rule.world`. The answer, once there is one, stays
/// the same however much more is known. Throws UnevenError if fewer samples than ranks are left
/// under `Uneven::kBalance`.
Deal deal_step(const StepRule& rule, std::span<const LaneCount> lanes);

/// The moves that give each rank its share of a step that takes `counts` from the lanes.
std::vector<Move> balancing_moves(const StepRule& rule, const std::vector<std::uint64_t>& counts);

}  // namespace feedline::schedule
