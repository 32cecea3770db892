#include "feedline/pipes/internal/dealing.h"

#include <algorithm>

namespace feedline::engine {
namespace {

/// Whether a source under this stage deals its files, with nothing in between that cares where the
/// shard point is.
bool deals_files(const Plan& plan, StageId id, LaneRule rule) {
  const Stage& stage = plan[id];
  if (stage.indexed) return false;
  if (stage.traits().is<kind::Blend>()) return true;
  if (stage.traits().files() > 0) return stage.find<Dealing>()->deals(rule);
  return stage.traits().commutes_with(kWithLanes) &&
         std::ranges::any_of(stage.inputs,
                             [&](StageId input) { return deals_files(plan, input, rule); });
}

std::optional<std::uint64_t> length_in(const Plan& plan, StageId id, std::uint64_t lane,
                                       LaneRule rule) {
  const Stage& stage = plan[id];
  const Traits& traits = stage.traits();
  if (!traits.length.known()) return std::nullopt;
  if (stage.indexed || stage.inputs.empty() || !takes_lane(plan, id, rule)) {
    return dealt(traits.length.count, rule.lanes, lane);
  }
  // A stage that yields each sample of its inputs equally often does so in every lane.
  std::uint64_t all = 0;
  std::uint64_t own = 0;
  for (const StageId input : stage.inputs) {
    const auto length = length_in(plan, input, lane, rule);
    if (!length) return std::nullopt;
    all += plan[input].traits().length.count;
    own += *length;
  }
  if (!traits.keeps_origins() || traits.length_by_lane) return std::nullopt;
  if (all == 0 || traits.length.count % all != 0) return std::nullopt;
  const std::uint64_t times = traits.length.count / all;
  return times == 1 || stage.inputs.size() == 1 ? std::optional(own * times) : std::nullopt;
}

}  // namespace

bool takes_lane(const Plan& plan, StageId id, LaneRule rule) {
  const Stage& stage = plan[id];
  return rule.lanes == 1 || stage.indexed || stage.node->sharded() ||
         stage.traits().is<kind::Map, kind::Cache>() || deals_files(plan, id, rule);
}

StageId stride_over(const Plan& plan, StageId source, LaneRule rule) {
  StageId last = source <= plan.spine() && !takes_lane(plan, source, rule) ? source : kNoStage;
  for (const StageId id : plan.after(source, plan.spine())) {
    if (!takes_lane(plan, id, rule)) last = id;
  }
  return last;
}

std::optional<std::uint64_t> lane_length(const Plan& plan, std::uint64_t lane, LaneRule rule) {
  if (plan.any(&Traits::claims_length) || !plan.length(rule.lanes).known()) return std::nullopt;
  return length_in(plan, plan.body(), lane, rule);
}

bool is_read_by_lane(const Plan& plan, StageId stage, std::uint64_t lanes) {
  // How many cursors a lane has of each stage, where 2 stands for more, and for a shared sequence.
  // The stages after a `kind::Blend` take lanes or not whatever the version.
  std::vector<int> readers(plan.stages().size());
  readers[plan.spine()] = 1;
  for (StageId id = plan.spine() + 1; id-- > stage;) {
    if (readers[id] > 0 && !takes_lane(plan, id, {lanes})) readers[id] = 2;
    for (const StageId input : plan[id].inputs) {
      readers[input] = std::min(2, readers[input] + readers[id]);
    }
  }
  return readers[stage] == 1;
}

}  // namespace feedline::engine
