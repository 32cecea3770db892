#pragma once

#include <optional>
#include <string>
#include <vector>

#include "feedline/pipes/internal/adjustable.h"
#include "operators/eras.h"
#include "operators/mix/mixture.h"

namespace feedline::engine {

/// What a mix keeps in one lane.
///
/// Within an epoch each source has a fixed slot: first those that the epoch began with, then the
/// others as they were added. Positions, tickets and draws go by slot, so the order of the inputs
/// means nothing, and a source that was removed keeps its place.
struct MixLane final : Eras {
  // Its notes.
  /// The name in each slot, unless those are the inputs' own.
  static constexpr const char* kSlots = "slots";
  /// After a restart: the position to start from, and the `Ledger` of what to pass over.
  static constexpr const char* kStart = "start";
  static constexpr const char* kDelivered = "delivered";

  /// `own` has the weights by input.
  MixLane(const Mixture& own, const Value& saved);

  /// By slot.
  Mixture mixture;
  /// The input in each slot, unless its source has been removed.
  std::vector<std::optional<std::size_t>> inputs;
  Ledger delivered;
  /// The samples drawn from each input that the `SourceCounter` has not taken yet.
  std::vector<std::uint64_t> drawn;
};

/// The fields of a mix's position. The counts of ledger.h may follow.
struct MixPosition {
  static MixPosition decode(const Value& position);
  Value encode() const;

  /// Those that found their source at its end are included.
  std::uint64_t draws = 0;
  /// The slots that have ended.
  List ended{};
  /// By slot. Sources that were added later are missing.
  List marks{};
  std::vector<std::uint64_t> counts{};
};

CursorPtr open_mix(const Context& context, MixStop stop);

class MixNode final : public Node, public Streamed, public Adjustable, public Naming {
 public:
  MixNode(const Inputs& inputs, const Mixture& mixture, MixStop stop);

  /// One for each input, or none.
  const std::vector<std::string>& names() const noexcept { return names_; }

  CursorPtr open(const Context& context) const override { return open_mix(context, stop_); }

  Value settings() const override { return mixture_.encode(); }
  std::string fixed_signature() const override;
  std::vector<Change> changes_from(const Value& old_settings) const override;
  std::unique_ptr<LaneState> load(const Value& saved) const override;
  void adjust(const Value& old_settings, SavedLanes& saved) const override;
  std::vector<Builder> forerunners(std::string_view text, bool cut_off) const override;

  std::span<const std::string> input_names() const override { return mixture_.names; }
  std::optional<Value> restart(const Value& state, const Value& position,
                               const Ledger& ledger) const override;

 private:
  Mixture decode(const Value& settings) const;

  /// It has no names if two are equal.
  Mixture mixture_;
  MixStop stop_;
  std::vector<std::string> names_;
};

}  // namespace feedline::engine
