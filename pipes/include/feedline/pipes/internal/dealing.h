// Which stages yield one lane by themselves, and what each lane then gets.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "feedline/pipes/internal/cursor.h"

namespace feedline::engine {

/// How many lanes there are, and the state version whose rules deal files to them.
struct LaneRule {
  std::uint64_t lanes = 1;
  std::int64_t version = 0;
};

/// A source that can deal its files to lanes. It honours `Context::file_order`.
struct Dealing {
  virtual ~Dealing() = default;

  /// Whether it honours `Context::lane`. If not, it is only opened as a whole.
  virtual bool deals(LaneRule rule) const = 0;

  /// Whether `Context::file_order` changes anything.
  virtual bool reorders(std::int64_t version) const = 0;

  /// What the lanes of one rank read, as in "5 of 18 files, 28% of the data".
  virtual std::string describe_share(LaneRule rule, std::uint64_t rank,
                                     std::uint64_t world) const = 0;
};

/// Whether the stage can yield one lane by itself. Otherwise a stride reads all of it, and gives
/// sample i to lane i mod the number of lanes.
bool takes_lane(const Plan& plan, StageId stage, LaneRule rule);

/// The stage at which a stride reads all of `source`, or kNoStage if each lane reads its own share.
StageId stride_over(const Plan& plan, StageId source, LaneRule rule);

/// How many samples of the body fall to `lane`, if that follows from the sources' own lengths.
std::optional<std::uint64_t> lane_length(const Plan& plan, std::uint64_t lane, LaneRule rule);

/// How many of `count` items fall to `index` when they are dealt in turn to `players`.
inline std::uint64_t dealt(std::uint64_t count, std::uint64_t players, std::uint64_t index) {
  return count / players + (index < count % players ? 1 : 0);
}

}  // namespace feedline::engine
