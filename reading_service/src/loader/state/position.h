#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "feedline/pipes/internal/input.h"
#include "feedline/pipes/internal/ledger.h"

namespace feedline::loading {

struct LanePosition {
  bool is_inside_group() const { return begun > 0; }

  std::uint64_t lane = 0;
  std::uint64_t taken = 0;
  engine::Mark mark{};
  /// Nothing follows, so there is no need to read up to the mark.
  bool dry = false;
  /// As in adjustable.h.
  Value states{};
  /// How many members of the next group have been delivered, where steps split groups.
  std::uint64_t begun = 0;
  /// As in gates.h.
  Value gates{};
  engine::Account account{};
};

/// The positions of all lanes, or null, used like a pointer to their list. After a step that moved
/// few of many lanes it holds only those, and makes the list when that is asked for. Immutable,
/// cheap to copy, and thread-safe.
class LanePositions {
 public:
  using All = std::vector<LanePosition>;

  LanePositions() = default;
  /// It takes the list's contents.
  LanePositions(const std::shared_ptr<All>& all);

  /// These positions, but with `moved` at `indexes`.
  LanePositions with(std::vector<std::size_t> indexes, All moved) const;

  explicit operator bool() const noexcept { return latest_ != nullptr; }
  const All& operator*() const;
  const All* operator->() const { return &**this; }

 private:
  struct Change;

  std::shared_ptr<Change> latest_;
};

/// The only rank that can resume from a position.
struct OwnerRank {
  std::uint64_t rank = 0;
  std::uint64_t world = 1;

  friend bool operator==(const OwnerRank&, const OwnerRank&) = default;
};

/// The version of the format that states are saved in.
inline constexpr std::int64_t kStateVersion = 2;

/// A place between two steps.
struct Position {
  bool at_start() const { return samples == 0 && skip_steps == 0; }
  /// Whether it is inside a batch that was split for equal steps.
  bool is_inside_group() const;
  /// Has a resume accept other samples after those that were delivered. See `Mark::forget_beyond`.
  void forget_read_ahead();
  Position start_of(std::uint64_t other_epoch) const {
    return {.seed = seed, .epoch = other_epoch};
  }

  std::uint64_t seed = 0;
  std::uint64_t epoch = 0;
  /// How many samples, and how many batches, all ranks have delivered in this epoch.
  std::uint64_t samples = 0;
  std::uint64_t batches = 0;

  // For streams only.
  /// Null at an epoch's start.
  LanePositions lanes{};
  /// Set if ranks do not tell each other about their lanes. The counts are then this rank's.
  std::optional<OwnerRank> owner{};
  /// Steps still to pass over, since a stream cannot jump, and their full size over all ranks.
  std::uint64_t skip_steps = 0;
  std::uint64_t skip_size = 0;
  /// The state version under which the epoch began. The epoch keeps the rules of that version.
  std::int64_t version = kStateVersion;
  /// How many of the excluded records were added inside this epoch. They are the list's last.
  std::uint64_t excluded_inside = 0;
  /// None, or the parts of the pipe that were removed in this epoch, each a `SavedPart`.
  Value absent{};
};

/// What a saved state holds. `lanes` is kept from epoch to epoch, and is 0 for an indexed pipe.
struct State {
  Position position;
  std::uint64_t lanes = 0;
  /// Whether the epoch is known to have no step left.
  bool spent = false;
  /// The list of excluded records, as `Exclusions` encodes it. Only `decode_state` sets it.
  Value excluded = List{};
  /// As in `PlanOptions`.
  std::vector<std::uint32_t> first_streams{};
  /// How the pipe differs from the one that the state was saved from, in words.
  std::string changes{};
};

/// The format that docs/reference/states.md describes.
Value encode_state(const engine::Plan& plan, const State& state);

/// Whether `value` was saved by the first release, or later in an epoch that began under it.
/// `first` is the plan with `PlanOptions::first_release`, whose signature is its own.
bool began_under_first_release(const engine::Plan& first, const Value& value);

/// Throws StateError, saying what differs, unless `value` is a state of this pipe and data, or of
/// one that it can go on from. `plan` is the pipe's, with its own random streams.
State decode_state(const Pipe& pipe, const engine::Plan& plan, const Value& value, bool strict);

/// Short and plain ASCII whatever the text, but still different for different texts.
std::string abridged(const std::string& text);

}  // namespace feedline::loading
