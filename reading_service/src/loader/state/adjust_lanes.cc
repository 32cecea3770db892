// Carries the saved lanes over a change of settings, in one of the two ways of adjustable.h.

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "feedline/core/errors.h"
#include "loader/state/course.h"
#include "schedule/step_rule.h"

namespace feedline::loading {
namespace {

using engine::Change;
using engine::kNoStage;
using engine::StageId;
using engine::Traits;
namespace kind = engine::kind;

/// The first stage between `id` and the lanes' ends for which `holds` is false, or kNoStage.
template <class Holds>
StageId first_after_unless(const engine::Plan& plan, StageId id, const Holds& holds) {
  for (const StageId later : plan.after(id, plan.spine())) {
    if (!holds(plan[later].traits())) return later;
  }
  return kNoStage;
}

class LaneAdjustment {
 public:
  LaneAdjustment(const engine::Plan& plan, std::vector<LanePosition>& lanes,
                 const engine::SavedLanes& facts, std::uint64_t lane_count)
      : plan_(plan),
        lanes_(lanes),
        facts_(facts),
        lane_count_(lane_count),
        root_(engine::ledger_root(plan)),
        was_reformed_(std::ranges::any_of(
            lanes, [](const LanePosition& lane) { return engine::is_reformed(lane.mark.from); })) {
    for (LanePosition& lane : lanes) {
      if (!lane.dry && root_ != kNoStage) {
        lane.account.position = engine::find_root_position(lane.mark.from);
      }
    }
  }

  void run(const std::vector<AdjustedStage>& stages) {
    const auto has = [](const AdjustedStage& stage, bool Change::* property) {
      return std::ranges::any_of(stage.changes, property);
    };
    const bool wants_restart = std::ranges::any_of(stages, [&](const AdjustedStage& stage) {
      if (root_ == kNoStage) return false;
      if (follows_root(stage.id)) return leaves_old_forms(stage);
      // The root may have given up on an input that has samples again.
      return has(stage, &Change::restarts) && (stage.id == root_ || has(stage, &Change::refills));
    });
    for (const AdjustedStage& stage : stages) {
      if (stage.id == root_) adjust(stage, false);
    }
    const bool restarted = wants_restart && restart();

    bool changed = false;
    bool reforms = false;
    for (const AdjustedStage& stage : stages) {
      if (has(stage, &Change::refills) && any_is_dry()) refuse_refill();
      if (!stage.changes.empty()) expect_no_old_batches(stage);
      const bool afresh = restarted && follows_root(stage.id);
      if (!afresh && leaves_old_forms(stage)) {
        expect_reformable(stage.id);
        reforms = true;
      }
      if (stage.id != root_) adjust(stage, afresh);
      changed |= !stage.changes.empty();
    }
    // What had been read ahead is made anew.
    for (std::size_t i = 0; changed && i < lanes_.size(); ++i) lanes_[i].mark.forget_beyond();

    const StageId reformer = engine::reformer_of(plan_);
    if (reformer == kNoStage) return;
    if (reforms || (was_reformed_ && changed && !(restarted && follows_root(reformer)))) {
      reform(reformer);
    }
  }

 private:
  bool follows_root(StageId id) const { return root_ != kNoStage && id > root_; }
  bool is_shared(StageId id) const { return !engine::is_read_by_lane(plan_, id, lane_count_); }
  bool any_is_dry() const { return std::ranges::any_of(lanes_, &LanePosition::dry); }

  void set_state(LanePosition& lane, StageId id, Value state) const {
    List states = std::move(lane.states).take_list();
    states[place_of(plan_, id)] = std::move(state);
    lane.states = std::move(states);
  }

  std::uint64_t total_taken() const {
    std::uint64_t total = 0;
    for (const LanePosition& lane : lanes_) total += lane.taken;
    return total;
  }

  /// As in `SavedLanes::delivered`. The stage must have made all samples of the epoch, and in the
  /// form in which they were delivered.
  std::optional<std::uint64_t> delivered_by(StageId id) const {
    const auto keeps_places = [](const Traits& later) {
      return later.is<kind::Map, kind::Shard>();
    };
    const auto has_gates = [](const LanePosition& lane) { return !lane.gates.is_none(); };
    if (std::ranges::any_of(lanes_, has_gates) || !facts_.whole || was_reformed_ || any_is_dry() ||
        plan_.options().skip_errors || (root_ != kNoStage && !facts_.legacy) ||
        first_after_unless(plan_, id, keeps_places) != kNoStage) {
      return std::nullopt;
    }
    const std::uint64_t total = total_taken();
    const bool are_first = std::ranges::all_of(lanes_, [&](const LanePosition& lane) {
      return lane.taken == schedule::dealt(total, lane_count_, lane.lane);
    });
    return are_first ? std::optional(total) : std::nullopt;
  }

  void adjust(const AdjustedStage& stage, bool afresh) {
    engine::SavedLanes saved = facts_;
    saved.shared = is_shared(stage.id);
    saved.afresh = afresh;
    if (saved.shared) saved.delivered = delivered_by(stage.id);
    for (const LanePosition& lane : lanes_) {
      saved.lanes.push_back({lane.states[place_of(plan_, stage.id)], lane.dry,
                             stage.id == root_ ? lane.account.position : Value()});
    }
    plan_[stage.id].find<engine::Adjustable>()->adjust(stage.saved.settings, saved);
    for (std::size_t i = 0; i < lanes_.size(); ++i) {
      set_state(lanes_[i], stage.id, std::move(saved.lanes[i].state));
    }
  }

  /// Has the stages after the root start afresh in all lanes, if the ledgers allow it in all.
  bool restart() {
    const auto is_earlier = [](const LanePosition& a, const LanePosition& b) {
      return engine::is_earlier(a.account.position, b.account.position);
    };
    const bool shared = is_shared(root_);
    List states;
    for (const LanePosition& lane :
         shared ? std::span(std::ranges::min_element(lanes_, is_earlier), 1) : std::span(lanes_)) {
      if (!lane.account.ledger || !lane.account.usable) return false;
      auto state = plan_[root_].find<engine::Naming>()->restart(
          lane.states[place_of(plan_, root_)], lane.account.position, *lane.account.ledger);
      if (!state) return false;
      states.push_back(std::move(*state));
    }

    // Lanes that had run out take their turns again, and must not seem to be behind.
    const bool levels = any_is_dry();
    const std::uint64_t total = total_taken();
    for (std::size_t i = 0; i < lanes_.size(); ++i) {
      LanePosition& lane = lanes_[i];
      set_state(lane, root_, states[shared ? 0 : i]);
      if (levels) lane.taken = schedule::dealt(total, lanes_.size(), i);
      lane.mark = {};
      lane.dry = false;
      lane.account.position = {};
    }
    return true;
  }

  /// Whether samples that it made under other settings may reach a lane's end.
  bool leaves_old_forms(const AdjustedStage& stage) const {
    const auto* reforming = plan_[stage.id].find<engine::Reforming>();
    if (reforming == nullptr) return false;
    if (stage.changes.empty()) {
      return stage.returns && std::ranges::any_of(lanes_, [&](const LanePosition& lane) {
               return !lane.states[place_of(plan_, stage.id)].is_none();
             });
    }
    if (reforming->works_ahead()) return true;
    if (is_shared(stage.id)) return !delivered_by(stage.id);
    return first_after_unless(plan_, stage.id, [](const Traits& later) {
             return later.is<kind::Map, kind::Filter, kind::Shard>();
           }) != kNoStage;
  }

  /// A batch of an old size is only made again to be passed over.
  void expect_no_old_batches(const AdjustedStage& stage) const {
    if (!plan_[stage.id].traits().is<kind::VaryingBatch>()) return;
    const auto is_map = [](const Traits& later) { return later.is<kind::Map, kind::Filter>(); };
    if (first_after_unless(plan_, stage.id, is_map) == kNoStage &&
        std::ranges::none_of(lanes_, &LanePosition::is_inside_group)) {
      return;
    }
    throw StateError(fmt::format(
        "{}. Inside an epoch it can change only if no stages but maps and filters follow it, and "
        "not inside a batch that was split for equal steps. Finish this epoch with the old size.",
        stage.changes[0].words));
  }

  void expect_reformable(StageId id) const {
    const StageId other = first_after_unless(plan_, id, [](const Traits& later) {
      return later.relation == engine::Relation::kSelects && !later.is<kind::Cache>();
    });
    if (other == kNoStage) return;
    throw StateError(fmt::format(
        "stage {0} has changed, but some samples that it made before are still to be delivered, "
        "and they cannot be made again once stage {1} has had them. Finish this epoch with {0} as "
        "it was, or start the next with set_epoch().",
        plan_[id].traits().name, plan_[other].traits().name));
  }

  void reform(StageId reformer) {
    const Value settings = plan_[reformer].find<engine::Adjustable>()->settings();
    for (const StageId id : plan_.adjustables()) {
      if (plan_[id].find<engine::Reforming>() == nullptr) continue;
      if (plan_[id].find<engine::Adjustable>()->settings() == settings) continue;
      throw StateError(fmt::format(
          "the pipe has {} and {}, so the samples that were made before the change could belong to "
          "either. Finish this epoch with the pipe as it was.",
          plan_[id].traits().signature, plan_[reformer].traits().signature));
    }
    for (LanePosition& lane : lanes_) {
      if (!lane.dry) lane.mark = {plan_[reformer].find<engine::Reforming>()->reformed(lane.mark)};
    }
  }

  [[noreturn]] static void refuse_refill() {
    throw StateError(
        "some lanes had run out when the state was saved, and cannot start again for a source that "
        "is new or had no weight. Finish this epoch with the pipe as it was, or start the next "
        "with set_epoch().");
  }

  const engine::Plan& plan_;
  std::vector<LanePosition>& lanes_;
  const engine::SavedLanes& facts_;
  std::uint64_t lane_count_;
  StageId root_;
  bool was_reformed_;
};

}  // namespace

void adjust_lanes(const engine::Plan& plan, const std::vector<AdjustedStage>& stages,
                  std::vector<LanePosition>& lanes, const engine::SavedLanes& facts,
                  std::uint64_t lane_count) {
  if (!lanes.empty()) LaneAdjustment(plan, lanes, facts, lane_count).run(stages);
}

}  // namespace feedline::loading
