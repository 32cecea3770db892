// How a stream leaves out excluded records without moving any saved position.
//
// An excluded sample keeps its place through shuffles, mixes and maps. A gate removes it before a
// stage that joins or expands samples, and at the lane's end. What an earlier run has taken through
// a gate passes again when a resume reads it again, since the positions after the gate count it. A
// later gate removes it then, or `pack` leaves its tokens out of their row.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "feedline/pipes/internal/dealing.h"
#include "feedline/pipes/internal/exclusions.h"

namespace feedline::engine {

/// The gates of one epoch in one rank. Only the thread that reads the cursors may use it.
class Gates {
 public:
  /// The last `recent` entries of the plan's exclusions were added inside this epoch.
  Gates(PlanPtr plan, LaneRule rule, std::size_t recent);

  /// Whether the stream's order depends on where in the epoch records were excluded.
  bool has_recent() const noexcept { return recent_ > 0; }

  /// What a lane's gates must remember, as plain JSON data. Load it before the lane's cursors are
  /// opened. Throws StateError.
  void load(std::uint64_t lane, const Value& saved);
  Value save(std::uint64_t lane) const;

  /// `input`, behind the gate of the stage that reads it, if that has one.
  CursorPtr guard_input(const Context& reader, CursorPtr input);
  /// `cursor`, which is a whole lane, behind the last gate.
  CursorPtr guard_lane(const Context& lane, CursorPtr cursor);

  /// The samples that are read again decide what passes a gate, so none may be read early.
  bool allows_reading_ahead(const Context& context) const;

  /// Whether a stage must leave out what it holds of `part`. If so, it is counted.
  bool omits(const Context& context, const Provenance& part);

  /// Says that the lanes end in a `Reforming::reform` cursor. Its position counts what it is given,
  /// so earlier stages then omit nothing, and it does so in their place.
  void add_reformer() noexcept { has_reformer_ = true; }
  bool has_reformer() const noexcept { return has_reformer_; }
  /// The gate behind that cursor.
  bool admits_reformed(const Context& lane, Sample& sample);

  /// Whether a sample that has failed is an excluded record, which can go at once: no run that
  /// raises errors has passed it.
  bool forgives(const Context& context, const Origin& origin) const;

 private:
  class GateCursor;

  static constexpr StageId kReformed = kNoStage - 1;

  struct Gate {
    /// Stays the same when the pipe gains or loses a map, or a source of a mix.
    std::string name;
    /// A later stage needs every sample in its position, so it only notes what passes.
    bool removes = true;
    /// Lanes stand at different places in its sequence, so recent entries never apply.
    bool shared = false;
    /// Its batches are still the lists that they were made as.
    bool has_lists = false;
  };

  /// What one gate remembers in one lane.
  struct Memory {
    /// How many entries applied to the samples that earlier runs took.
    std::size_t settled = 0;
    /// The samples to which fewer applied, by a hash, each with how many.
    std::map<std::uint64_t, std::size_t> passed{};
  };

  /// So that a record counts as dropped once, however many samples were made of it.
  struct Tally {
    const Gate* first_seen_by = nullptr;
    std::uint64_t uncounted = 0;
  };

  Memory& memory(std::uint64_t lane, const Gate& gate);
  void note(const Gate& gate, const Provenance& sample);
  std::uint64_t settle(const Provenance& removed);

  PlanPtr plan_;
  const Exclusions& exclusions_;
  std::size_t recent_;
  std::vector<bool> pinned_;       // by stage: whether a later one needs its samples' positions
  std::map<StageId, Gate> gates_;  // by the stage that each stands before; kNoStage is the last
  std::map<std::uint64_t, std::map<std::string, Memory>> lanes_;
  std::map<std::size_t, Tally> tallies_;  // by entry
  bool has_reformer_ = false;
  bool warned_ = false;
};

}  // namespace feedline::engine
