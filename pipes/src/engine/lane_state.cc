#include "feedline/pipes/internal/lane_state.h"

#include <algorithm>

#include "feedline/pipes/internal/adjustable.h"
#include "feedline/pipes/internal/gates.h"

namespace feedline::engine {
namespace {

/// What the engine itself keeps for a lane. It stands under kNoStage.
struct LaneRoster final : LaneState {
  Value save(bool /*shared*/) const override { return absent; }
  bool allows_reading_ahead() const override { return true; }

  /// For each adjustable stage, as in `LaneState::save`.
  std::vector<bool> shared;
  /// The states of stages that have left the pipe.
  List absent;
};

void load_lane_states(EpochRun& run, Lane lane, const Value& states) {
  const Plan& plan = *run.plan;
  List each = states.is_none() ? List() : states.as_list();
  each.resize(std::max(each.size(), plan.adjustables().size()));
  auto roster = std::make_unique<LaneRoster>();
  auto state = each.begin();
  for (const StageId id : plan.adjustables()) {
    run.lane_states[{lane.index, id}] = plan[id].find<Adjustable>()->load(*state++);
    roster->shared.push_back(!is_read_by_lane(plan, id, lane.count));
  }
  roster->absent.assign(state, each.end());
  run.lane_states[{lane.index, kNoStage}] = std::move(roster);
}

}  // namespace

const Value& reform_tag() {
  static const Value tag("~");
  return tag;
}

bool is_reformed(const Value& position) {
  return position.is_sequence() && !position.as_list().empty() && position[0] == reform_tag();
}

StageId reformer_of(const Plan& plan) {
  StageId last = kNoStage;
  for (const StageId id : plan.adjustables()) {
    if (plan[id].find<Reforming>() != nullptr) last = id;
  }
  return last;
}

CursorPtr open_lane(const Context& context, const Value& states, const Mark& mark) {
  const Plan& plan = context.plan();
  EpochRun& run = context.run();
  if (!plan.adjustables().empty()) load_lane_states(run, context.lane, states);
  CursorPtr lane = context.open();
  if (run.gates) lane = run.gates->guard_lane(context, std::move(lane));
  const StageId id = is_reformed(mark.from) ? reformer_of(plan) : kNoStage;
  if (id == kNoStage) return lane;
  return plan[id].find<Reforming>()->reform(Context(run, id, context.lane), std::move(lane));
}

Value save_lane_states(const EpochRun& run, std::uint64_t lane) {
  // A lane whose states could not be loaded has failed, and still reports that.
  const auto own = run.lane_states.find({lane, kNoStage});
  if (own == run.lane_states.end()) return {};
  const auto& roster = static_cast<const LaneRoster&>(*own->second);
  List states;
  for (const StageId id : run.plan->adjustables()) {
    states.push_back(run.lane_states.at({lane, id})->save(roster.shared[states.size()]));
  }
  states.insert(states.end(), roster.absent.begin(), roster.absent.end());
  return pack_lane_states(std::move(states));
}

Value pack_lane_states(List states) {
  return std::ranges::all_of(states, &Value::is_none) ? Value() : Value(std::move(states));
}

}  // namespace feedline::engine
