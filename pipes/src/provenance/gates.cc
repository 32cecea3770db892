#include "feedline/pipes/internal/gates.h"

#include <fmt/core.h>

#include <algorithm>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "feedline/pipes/internal/groups.h"
#include "feedline/pipes/internal/input.h"

namespace feedline::engine {
namespace {

/// An operator's own groups stay as they are, and lose their excluded members at the next gate.
bool has_gate(const Stage& stage) {
  const Relation relation = stage.traits().relation;
  return !stage.indexed && !stage.traits().groups_for_operator() &&
         (relation == Relation::kExpands || relation == Relation::kGroups ||
          relation == Relation::kOpaque);
}

bool yields_lists(const Plan& plan, StageId id) {
  const Stage& stage = plan[id];
  if (stage.traits().relation == Relation::kGroups) return true;
  return stage.traits().relation == Relation::kSelects &&
         std::ranges::all_of(stage.inputs,
                             [&](StageId input) { return yields_lists(plan, input); });
}

}  // namespace

class Gates::GateCursor final : public Cursor {
 public:
  GateCursor(Gates& gates, const Gate& gate, const Context& context, CursorPtr input)
      : gates_(gates),
        gate_(gate),
        memory_(gates.memory(context.owner(), gate)),
        context_(context),
        input_(std::move(input)) {}

  std::optional<Sample> next() override {
    catch_up();
    while (auto sample = input_->next()) {
      if (passes(*sample)) return sample;
      context_.run().cancellation->check();
    }
    return std::nullopt;
  }

  /// All entries apply from the first sample on that is not read again.
  void catch_up() {
    const bool is_new = context_.run().rereads == 0 && !gate_.shared;
    if (is_new) memory_.settled = exclusions().entries().size();
  }

  bool passes(Sample& sample) { return is_clean(sample) || admit(sample); }

  Value save() const override { return input_->save(); }
  void restore(const Value& position) override { input_->restore(position); }

 private:
  const Exclusions& exclusions() const { return gates_.exclusions_; }

  bool is_clean(const Sample& sample) {
    if (sample.lineage.empty()) return exclusions().entry_of(sample.origin) == Exclusions::kNoEntry;
    // The items of one group may all have its lineage.
    if (sample.lineage.parts().data() == clean_.parts().data()) return true;
    if (exclusions().taint_of(sample.provenance()) != Taint::kNone) return false;
    clean_ = sample.lineage;
    return true;
  }

  /// How many entries apply to a sample that has an excluded record in it.
  std::size_t entries_for(const Sample& sample) {
    if (!gate_.removes) return 0;
    if (gate_.shared) return memory_.settled;
    const std::uint64_t key = derive(identity_of(sample), context_.pass) >> 16U;
    if (memory_.settled < exclusions().entries().size())
      memory_.passed.emplace(key, memory_.settled);
    const auto known = memory_.passed.find(key);
    return known == memory_.passed.end() ? memory_.settled : known->second;
  }

  bool admit(Sample& sample) {
    gates_.note(gate_, sample.provenance());
    const std::size_t entries = entries_for(sample);
    const auto is_removed = [&](const Provenance& part) {
      if (exclusions().taint_of(part, entries) != Taint::kWhole) return false;
      context_.count_dropped(gates_.settle(part));
      return true;
    };
    if (is_removed(sample.provenance())) return false;
    if (gate_.has_lists && batch_members(sample.lineage) > 0) {
      // A group's receipt has one entry for each member.
      const Receipt before = sample.receipt;
      List receipts;
      std::size_t member = 0;
      remove_members(sample, [&](const Provenance& part) {
        const bool goes = is_removed(part);
        if (!before.empty() && !goes) receipts.push_back((*before).as_list().at(member));
        ++member;
        return goes;
      });
      if (!before.empty() && member > 0) sample.receipt = Receipt(std::move(receipts));
    }
    const Gate& last = gates_.gates_.at(gates_.has_reformer_ ? kReformed : kNoStage);
    if (&gate_ == &last && context_.run().rereads == 0) warn_if_kept(sample);
    return true;
  }

  void warn_if_kept(const Sample& sample) const {
    for_each_record(sample, [&](const Origin& origin) {
      if (exclusions().entry_of(origin) == Exclusions::kNoEntry) return;
      if (std::exchange(gates_.warned_, true)) return;
      warn(fmt::format(
          "the excluded record {} was given to a function together with other records, and what "
          "that made of them is delivered so as not to lose those. Resume from an earlier state, "
          "or call the function with map_batches() after sharding_filter(), and have it give one "
          "item for each sample.",
          to_string(exclusions().names().list({origin}).at(0))));
    });
  }

  Gates& gates_;
  const Gate& gate_;
  Memory& memory_;
  Context context_;
  CursorPtr input_;
  Lineage clean_;
};

Gates::Gates(PlanPtr plan, LaneRule rule, std::size_t recent)
    : plan_(std::move(plan)),
      exclusions_(*plan_->exclusions()),
      recent_(std::min(recent, exclusions_.entries().size())),
      pinned_(plan_->stages().size()) {
  const Plan& stages = *plan_;
  for (StageId id = stages.body() + 1; id-- > 0;) {
    const Traits& traits = stages[id].traits();
    const bool pins = pinned_[id] || traits.needs_positions || traits.relation == Relation::kPairs;
    for (const StageId input : stages[id].inputs) pinned_[input] = pinned_[input] || pins;
  }
  std::map<std::string, int> counts;
  for (StageId id = 0; id <= stages.spine(); ++id) {
    if (!has_gate(stages[id])) continue;
    const std::string label = exclusions_.names().label_of(id).value_or("");
    gates_[id] = {
        .name = fmt::format("{}#{}", label, counts[label]++),
        .removes = !pinned_[id],
        .shared = !takes_lane(stages, id, rule) || !is_read_by_lane(stages, id, rule.lanes),
        .has_lists = yields_lists(stages, stages[id].inputs[0])};
  }
  gates_[kNoStage] = {};
  gates_[kReformed] = {.name = "~"};
}

Gates::Memory& Gates::memory(std::uint64_t lane, const Gate& gate) {
  const Memory at_start{exclusions_.entries().size() - recent_};
  return lanes_[lane].try_emplace(gate.name, at_start).first->second;
}

/// Each gate is a list of its name, `settled`, and then the pairs of `passed`.
Value Gates::save(std::uint64_t lane) const {
  const auto own = lanes_.find(lane);
  if (!has_recent() || own == lanes_.end()) return {};
  List saved;
  for (const auto& [name, memory] : own->second) {
    List fields{name, memory.settled};
    for (const auto& [key, entries] : memory.passed) fields.insert(fields.end(), {key, entries});
    saved.emplace_back(std::move(fields));
  }
  return saved;
}

void Gates::load(std::uint64_t lane, const Value& saved) {
  if (saved.is_none()) return;
  for (const Value& gate : saved.as_list()) {
    const List& fields = fields_of(gate, std::max<std::size_t>(gate.as_list().size() / 2, 1) * 2);
    Memory& memory = lanes_[lane][std::string(fields[0].as_str())] = {count_of(fields[1])};
    for (std::size_t at = 2; at < fields.size(); at += 2) {
      memory.passed[count_of(fields[at])] = count_of(fields[at + 1]);
    }
  }
}

CursorPtr Gates::guard_input(const Context& reader, CursorPtr input) {
  const auto gate = gates_.find(reader.stage());
  if (gate == gates_.end()) return input;
  return std::make_unique<GateCursor>(*this, gate->second, reader, std::move(input));
}

CursorPtr Gates::guard_lane(const Context& lane, CursorPtr cursor) {
  Gate& last = gates_.at(kNoStage);
  last.has_lists = yields_lists(*plan_, lane.stage());
  return std::make_unique<GateCursor>(*this, last, lane, std::move(cursor));
}

bool Gates::allows_reading_ahead(const Context& context) const {
  const auto lane = lanes_.find(context.owner());
  if (!has_recent() || lane == lanes_.end()) return true;
  return std::all_of(gates_.begin(), gates_.upper_bound(context.stage()), [&](const auto& entry) {
    const Gate& gate = entry.second;
    const auto memory = lane->second.find(gate.name);
    return gate.shared || !gate.removes ||
           (memory != lane->second.end() && memory->second.settled >= exclusions_.entries().size());
  });
}

bool Gates::admits_reformed(const Context& lane, Sample& sample) {
  GateCursor gate(*this, gates_.at(kReformed), lane, nullptr);
  gate.catch_up();
  return gate.passes(sample);
}

bool Gates::omits(const Context& context, const Provenance& part) {
  if (exclusions_.taint_of(part) != Taint::kWhole) return false;
  const std::uint64_t count = settle(part);
  if (context.counts_draws()) context.run().dropped += count;
  return true;
}

bool Gates::forgives(const Context& context, const Origin& origin) const {
  const bool is_certain = (origin.record & Origin::kGrouped) == 0;
  return is_certain && !pinned_[context.stage()] &&
         exclusions_.entry_of(origin) != Exclusions::kNoEntry;
}

void Gates::note(const Gate& gate, const Provenance& sample) {
  for_each_record(sample, [&](const Origin& origin) {
    const std::size_t entry = exclusions_.entry_of(origin);
    if (entry == Exclusions::kNoEntry) return;
    Tally& tally = tallies_.try_emplace(entry, Tally{&gate}).first->second;
    tally.uncounted += tally.first_seen_by == &gate ? 1 : 0;
  });
}

/// How many samples count as dropped with `removed`. A pair is one.
std::uint64_t Gates::settle(const Provenance& removed) {
  std::uint64_t count = 0;
  for (const Provenance& part : removed.lineage.parts()) count += settle(part);
  if (removed.lineage.is(Lineage::Kind::kTuple)) return std::min<std::uint64_t>(count, 1);
  if (!removed.lineage.empty()) return count;
  const auto tally = tallies_.find(exclusions_.entry_of(removed.origin));
  if (tally == tallies_.end() || tally->second.uncounted == 0) return 0;
  --tally->second.uncounted;
  return 1;
}

}  // namespace feedline::engine
