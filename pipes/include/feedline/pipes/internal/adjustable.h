// The hook for a stage whose settings may change at a resume, as the weights of `mix` may.
//
// Later stages restore themselves by reading such a stage again from an older position, so it must
// give them what it gave before. It has two ways. Its `LaneState` can keep the old settings for
// that stretch. Or, where a ledger says what was delivered, the later stages can start afresh.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "feedline/pipes/internal/input.h"
#include "feedline/pipes/internal/lane_state.h"
#include "feedline/pipes/internal/ledger.h"

namespace feedline::engine {

/// One way in which a stage's settings differ from those in a state.
struct Change {
  /// As in "source 'code' was added".
  std::string words;
  /// Whether only `strict=False` accepts it.
  bool needs_option = true;
  /// Whether the later stages should start afresh, if they can.
  bool restarts = false;
  /// Whether the stage may now have samples for a lane that had run out.
  bool refills = false;
};

/// One stage's part of the lanes in a state.
struct SavedLanes {
  struct Lane {
    /// What `LaneState::save` returned.
    Value state{};
    bool dry = false;
    /// If the ledger is about this stage's inputs: as in `Account::position`.
    Value position{};
  };

  std::vector<Lane> lanes{};
  /// Several cursors read the stage's one sequence, as all lanes do before the shard point.
  bool shared = false;
  /// They are all the job's lanes.
  bool whole = true;
  bool strict = true;
  /// The epoch began under version 1, in which only a `kind::Blend` kept a state.
  bool legacy = false;
  /// The stage starts afresh, so nothing that it gave is read again.
  bool afresh = false;
  /// How many samples of a shared sequence were delivered, if those are known to be its first.
  std::optional<std::uint64_t> delivered{};
};

/// All its methods throw StateError for settings or states that are damaged.
struct Adjustable {
  virtual ~Adjustable() = default;

  /// The arguments that may change, as plain JSON data. Ranks must agree on them.
  virtual Value settings() const = 0;

  /// Its signature without those.
  virtual std::string fixed_signature() const = 0;

  virtual std::vector<Change> changes_from(const Value& old_settings) const = 0;

  /// The reverse of `LaneState::save`.
  virtual std::unique_ptr<LaneState> load(const Value& saved) const = 0;

  /// Rewrites the states, which were saved under `old_settings`, for this node's own.
  virtual void adjust(const Value& old_settings, SavedLanes& saved) const = 0;

  /// What it may have been in a pipe whose signature starts with `text`, and goes on if `cut_off`.
  /// A state of version 1 says no more than that. The first is the node as it is.
  virtual std::vector<Node::Builder> forerunners(std::string_view text, bool cut_off) const = 0;
};

/// An `Adjustable` whose inputs have names, and may come and go.
struct Naming {
  virtual ~Naming() = default;

  /// One for each input, or none if they cannot be told apart.
  virtual std::span<const std::string> input_names() const = 0;

  /// The state in which it starts at `position`, and passes over what `ledger` has. Nothing if the
  /// ledger does not reach back that far.
  virtual std::optional<Value> restart(const Value& state, const Value& position,
                                       const Ledger& ledger) const = 0;
};

/// An `Adjustable` whose settings decide the form of its samples. Those that it made before a
/// change, and that were not delivered, are brought into the new form at the lane's end.
struct Reforming {
  virtual ~Reforming() = default;

  /// Whether it makes several samples at a time.
  virtual bool works_ahead() const = 0;

  /// The position of a `reform` cursor that stands at the lane's `mark`. It is a list that starts
  /// with `reform_tag`.
  virtual Value reformed(const Mark& mark) const = 0;

  virtual CursorPtr reform(const Context& context, CursorPtr lane) const = 0;
};

const Value& reform_tag();
bool is_reformed(const Value& position);

/// The last stage of the plan that is `Reforming`, or kNoStage.
StageId reformer_of(const Plan& plan);

// For the loader. A lane's states are None, or a list with one for each of `Plan::adjustables`.
// Those of stages that have left the pipe follow, and are only kept.

/// Loads the lane's states, and opens the cursor that `mark` belongs to.
CursorPtr open_lane(const Context& context, const Value& states, const Mark& mark);

Value save_lane_states(const EpochRun& run, std::uint64_t lane);

/// None if they all are.
Value pack_lane_states(List states);

}  // namespace feedline::engine
