// The hook for a stage whose settings may change at a resume, as the weights of `mix` may. Such a
// stage needs more state in each lane than its cursor's position, because later stages restore
// themselves by reading it again from an older position.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "feedline/pipes/internal/lane_state.h"
#include "feedline/pipes/internal/plan.h"

namespace feedline::engine {

struct EpochRun;

/// One stage's part of a saved lane.
struct SavedLane {
  List state{};
  /// The lane has ended.
  bool dry = false;
};

struct Adjustable {
  virtual ~Adjustable() = default;

  /// The arguments that may change, as plain JSON data. Ranks must agree on them.
  virtual Value settings() const = 0;

  /// The reverse of `LaneState::save`. Throws StateError.
  virtual std::unique_ptr<LaneState> load(const List& saved) const = 0;

  /// Rewrites `lanes`, which were saved under `old_settings`, for this node's own. `whole` says
  /// that they are all the job's lanes. Returns whether the settings differ. Throws StateError.
  virtual bool adjust(const Value& old_settings, std::span<SavedLane> lanes, bool shared,
                      bool whole) const = 0;
};

// For the loader. A lane's states are None, or a list with one for each of `Plan::adjustables`.

/// The settings of each adjustable stage.
Value settings_of(const Plan& plan);

/// Call it before the lane's cursors are opened, also for a lane that starts afresh.
void load_lane_states(EpochRun& run, std::uint64_t lane, const Value& states);
Value save_lane_states(const EpochRun& run, std::uint64_t lane, std::uint64_t lane_count);

/// `Adjustable::adjust` for every stage, on the states of some of `lane_count` lanes, each with
/// whether it is dry. Returns whether any settings differ.
bool adjust_lane_states(const Plan& plan, const Value& old_settings, std::uint64_t lane_count,
                        std::span<const std::pair<Value*, bool>> lanes);

}  // namespace feedline::engine
