#include <algorithm>

#include "feedline/pipes/internal/adjustable.h"
#include "feedline/pipes/internal/input.h"

namespace feedline::engine {
namespace {

List unpack_states(const Plan& plan, const Value& states) {
  const std::size_t count = plan.adjustables().size();
  return states.is_none() ? List(count, List()) : fields_of(states, count);
}

Value pack_states(List states) {
  const auto is_empty = [](const Value& state) { return state.as_list().empty(); };
  return std::ranges::all_of(states, is_empty) ? Value() : Value(std::move(states));
}

}  // namespace

Value settings_of(const Plan& plan) {
  List settings;
  for (const StageId id : plan.adjustables()) {
    settings.push_back(plan[id].find<Adjustable>()->settings());
  }
  return settings;
}

void load_lane_states(EpochRun& run, std::uint64_t lane, const Value& states) {
  const Plan& plan = *run.plan;
  const List each = unpack_states(plan, states);
  for (std::size_t i = 0; i < each.size(); ++i) {
    const StageId id = plan.adjustables()[i];
    run.lane_states[{lane, id}] = plan[id].find<Adjustable>()->load(each[i].as_list());
  }
}

Value save_lane_states(const EpochRun& run, std::uint64_t lane, std::uint64_t lane_count) {
  List states;
  for (const StageId id : run.plan->adjustables()) {
    // A lane whose states could not be loaded has failed, and still reports that.
    const auto state = run.lane_states.find({lane, id});
    if (state == run.lane_states.end() || !state->second) return {};
    states.emplace_back(state->second->save(!is_read_by_lane(*run.plan, id, lane_count)));
  }
  return pack_states(std::move(states));
}

bool adjust_lane_states(const Plan& plan, const Value& old_settings, std::uint64_t lane_count,
                        std::span<const std::pair<Value*, bool>> lanes) {
  const List& settings = fields_of(old_settings, plan.adjustables().size());
  bool differ = false;
  for (std::size_t i = 0; i < settings.size(); ++i) {
    const StageId id = plan.adjustables()[i];
    std::vector<SavedLane> own;
    for (const auto& [states, dry] : lanes) {
      own.push_back({unpack_states(plan, *states)[i].as_list(), dry});
    }
    differ |= plan[id].find<Adjustable>()->adjust(
        settings[i], own, !is_read_by_lane(plan, id, lane_count), lanes.size() >= lane_count);
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
      List states = unpack_states(plan, *lanes[lane].first);
      states[i] = std::move(own[lane].state);
      *lanes[lane].first = pack_states(std::move(states));
    }
  }
  return differ;
}

}  // namespace feedline::engine
