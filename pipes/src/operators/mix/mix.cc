#include "operators/mix/mix.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "operators/operator.h"
#include "operators/weights.h"

namespace feedline {
namespace engine {
namespace {

using Names = std::vector<std::string>;
using Places = std::vector<std::size_t>;

Length phase_length(const Node::Inputs& inputs, const std::vector<double>& weights, MixStop stop) {
  Length total = Length::of(0);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (weights[i] == 0) continue;
    if (stop == MixStop::kFirst && !inputs[i]->length().endless()) return {};
    total = total + inputs[i]->length();
  }
  return total;
}

Length mixed_length(const Node::Inputs& inputs, const Mixture& mixture, MixStop stop) {
  const Length first = phase_length(inputs, mixture.phases[0].weights, stop);
  for (const MixPhase& phase : mixture.phases) {
    if (first.endless() && phase_length(inputs, phase.weights, stop).endless()) continue;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (mixture.uses(i) && phase.weights[i] == 0) return {};
    }
  }
  return first;
}

std::string mix_signature(const std::string& sources, MixStop stop) {
  return fmt::format("mix({}{})", sources, stop == MixStop::kFirst ? ", first" : "");
}

Names slots_in(const Value* note, Names otherwise) {
  if (note == nullptr) return otherwise;
  Names slots;
  for (const Value& name : note->as_list()) slots.emplace_back(name.as_str());
  return slots;
}

/// The weights as an era keeps them: by slot, and without names.
Value by_slot(const Mixture& mixture, const Names& slots) {
  return Mixture{mixture.arranged(slots).phases}.encode();
}

Mixture in_slots(const Mixture& own, const Value& saved) {
  const Value note = Eras::note_in(saved, MixLane::kSlots);
  return own.arranged(slots_in(note.is_none() || own.names.empty() ? nullptr : &note, own.names));
}

Ledger delivered_in(const Value& state) {
  const Value note = Eras::note_in(state, MixLane::kDelivered);
  return note.is_none() ? Ledger() : Ledger::decode(note);
}

/// `state`, in which the mix passes over what `ledger` has from `counts` on.
Value with_delivered(const Value& state, Ledger ledger, const std::vector<std::uint64_t>& counts) {
  ledger.forget_before(counts);
  return Eras::with_note(state, MixLane::kDelivered, ledger.empty() ? Value() : ledger.encode());
}

/// Choices among `count` places, those first that differ least from all places in order.
std::vector<Places> arrangements(std::size_t count) {
  constexpr std::size_t kMost = 2000;
  std::vector<Places> found{Places(count)};
  std::iota(found[0].begin(), found[0].end(), 0);
  std::set<Places> known(found.begin(), found.end());
  const auto add = [&](const Places& places) {
    if (!places.empty() && known.insert(places).second) found.push_back(places);
  };
  // Each leads to those that lack one more, and to those in which one has moved.
  for (std::size_t next = 0; next < found.size() && found.size() < kMost; ++next) {
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): `add` may move the original.
    const Places from = found[next];
    for (std::size_t at = 0; at < from.size(); ++at) {
      Places without = from;
      without.erase(without.begin() + static_cast<std::ptrdiff_t>(at));
      add(without);
      for (std::size_t to = 0; to < from.size() && count <= 6; ++to) {
        Places moved = without;
        moved.insert(moved.begin() + static_cast<std::ptrdiff_t>(to), from[at]);
        add(moved);
      }
    }
  }
  return found;
}

}  // namespace

MixLane::MixLane(const Mixture& own, const Value& saved)
    : Eras(Mixture{in_slots(own, saved).phases}.encode(), saved),
      mixture(in_slots(own, saved)),
      delivered(delivered_in(saved)),
      drawn(own.phases[0].weights.size()) {
  for (std::size_t slot = 0; slot < mixture.phases[0].weights.size(); ++slot) {
    const std::size_t input = own.names.empty() ? slot : own.find(mixture.names[slot]);
    inputs.push_back(input < drawn.size() ? std::optional(input) : std::nullopt);
  }
}

MixNode::MixNode(const Inputs& inputs, const Mixture& mixture, MixStop stop)
    : Node({.name = "mix",
            .relation = Relation::kSelects,
            .signature =
                mix_signature(mixture.names.empty() ? std::to_string(inputs.size())
                                                    : fmt::to_string(fmt::join(mixture.names, " ")),
                              stop),
            .length = mixed_length(inputs, mixture, stop),
            .kind = kind::Blend{},
            .commutes = kWithLanes,
            .randomness = Randomness::kOrder},
           inputs),
      mixture_(mixture),
      stop_(stop),
      names_(mixture.names) {
  if (std::set(names_.begin(), names_.end()).size() < names_.size()) mixture_.names.clear();
}

std::string MixNode::fixed_signature() const {
  return mixture_.names.empty() ? traits().signature : mix_signature("by name", stop_);
}

Mixture MixNode::decode(const Value& settings) const {
  Mixture old = Mixture::decode(settings);
  if (old.names.empty() != mixture_.names.empty() ||
      (old.names.empty() && old.phases[0].weights.size() != inputs().size())) {
    throw StateError("the state is damaged: its weights do not fit the sources of mix");
  }
  return old;
}

std::vector<Change> MixNode::changes_from(const Value& old_settings) const {
  const Mixture old = decode(old_settings);
  std::vector<Change> changes;
  Names kept;
  for (const std::string& name : old.names) {
    if (mixture_.find(name) < inputs().size()) {
      kept.push_back(name);
    } else {
      changes.push_back({.words = fmt::format("source '{}' was removed", name), .restarts = true});
    }
  }
  bool refills = false;
  for (std::size_t input = 0; input < inputs().size(); ++input) {
    const std::size_t before = old.names.empty() ? input : old.find(names_[input]);
    if (old.names.empty() || before < old.names.size()) {
      refills |= mixture_.uses(input) && !old.uses(before);
    } else {
      changes.push_back({.words = fmt::format("source '{}' was added", names_[input]),
                         .restarts = true,
                         .refills = mixture_.uses(input)});
    }
  }
  if (!std::ranges::is_sorted(kept, {}, [&](const auto& name) { return mixture_.find(name); })) {
    changes.push_back({"the sources are in another order"});
  }
  if (by_slot(old, kept) != by_slot(mixture_, kept)) {
    changes.push_back({.words = "mix has other weights",
                       .needs_option = false,
                       .restarts = refills && !length().endless(),
                       .refills = refills});
  }
  return changes;
}

std::unique_ptr<LaneState> MixNode::load(const Value& saved) const {
  return std::make_unique<MixLane>(mixture_, saved);
}

void MixNode::adjust(const Value& old_settings, SavedLanes& saved) const {
  const Mixture old = decode(old_settings);
  bool differs = false;
  for (SavedLanes::Lane& lane : saved.lanes) {
    Names slots = in_slots(old, lane.state).names;
    for (const std::string& name : mixture_.names) {
      if (std::ranges::count(slots, name) == 0) slots.push_back(name);
    }
    differs |= by_slot(old, slots) != by_slot(mixture_, slots);
    const Value note = slots == mixture_.names ? Value() : Value(List(slots.begin(), slots.end()));
    lane.state = Eras::with_note(lane.state, MixLane::kSlots, note);
    if (lane.position.is_none()) continue;
    // The lane's mark has left the last restart behind.
    lane.state = with_delivered(Eras::with_note(lane.state, MixLane::kStart, {}),
                                delivered_in(lane.state), counts_in(lane.position));
  }
  if (!differs) return;
  const auto old_weights = [&](const Dict& notes) {
    return by_slot(old, slots_in(notes.find(MixLane::kSlots), mixture_.names));
  };
  Eras::retire(saved, old_weights, "weights of mix");
}

std::optional<Value> MixNode::restart(const Value& state, const Value& position,
                                      const Ledger& ledger) const {
  const Value from = position.is_none() ? Eras::note_in(state, MixLane::kStart) : position;
  MixPosition start = from.is_none() ? MixPosition{.counts = {0}} : MixPosition::decode(from);
  if (!ledger.reaches_back_to(start.counts)) return std::nullopt;
  // A source that had ended may be a mix that has gained a source.
  if (stop_ == MixStop::kAll) {
    start.draws -= std::min<std::uint64_t>(start.draws, std::exchange(start.ended, {}).size());
  }
  // A schedule goes on from what was delivered. An earlier restart has counted its own share, and
  // samples that were begun are drawn once more.
  const std::uint64_t whole = ledger.count_whole(start.counts);
  start.draws += whole - std::min(whole, delivered_in(state).count_whole(start.counts));
  const Value slots = Eras::with_note({}, MixLane::kSlots, Eras::note_in(state, MixLane::kSlots));
  return with_delivered(Eras::with_note(slots, MixLane::kStart, start.encode()), ledger,
                        start.counts);
}

std::vector<Node::Builder> MixNode::forerunners(std::string_view /*text*/, bool /*cut_off*/) const {
  std::vector<Builder> builders;
  for (const Places& places : arrangements(mixture_.names.size())) {
    builders.emplace_back([this, places](const Inputs& over) {
      if (places.empty())
        return std::make_shared<MixNode>(over, Mixture{mixture_.phases, names_}, stop_);
      Inputs chosen;
      Names names;
      for (const std::size_t place : places) {
        chosen.push_back(over[place]);
        names.push_back(names_[place]);
      }
      const Mixture even{{{0, std::vector<double>(places.size(), 1)}}, names};
      return std::make_shared<MixNode>(chosen, even, stop_);
    });
  }
  return builders;
}

}  // namespace engine

Pipe mix(const std::vector<Pipe>& pipes, const std::vector<double>& weights, MixStop stop,
         const std::vector<std::string>& names, const std::vector<MixPhase>& schedule) {
  engine::Mixture mixture{{{0, weights}}, names};
  for (const MixPhase& phase : schedule) {
    engine::at_least(0, phase.draws, "a number of draws in schedule");
    mixture.phases.push_back(phase);
  }
  std::ranges::stable_sort(mixture.phases, {}, &MixPhase::draws);
  for (std::size_t at = 0; at < mixture.phases.size(); ++at) {
    const MixPhase& phase = mixture.phases[at];
    if (pipes.size() != phase.weights.size() || (!names.empty() && names.size() != pipes.size())) {
      throw std::invalid_argument(fmt::format("mix needs one weight for each pipe, got {} for {}",
                                              phase.weights.size(), pipes.size()));
    }
    if (at > 1 && phase.draws == mixture.phases[at - 1].draws) {
      throw std::invalid_argument(
          fmt::format("schedule has two entries for {} draws", phase.draws));
    }
    engine::total_weight(phase.weights);
  }
  if (mixture.phases.size() > 1 && mixture.phases[1].draws == 0) {
    mixture.phases.erase(mixture.phases.begin());
  }
  return engine::make_operator<engine::MixNode>(
      engine::nodes_of(pipes[0], {pipes.begin() + 1, pipes.end()}), mixture, stop);
}

}  // namespace feedline
