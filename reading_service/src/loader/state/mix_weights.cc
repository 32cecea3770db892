#include "loader/state/mix_weights.h"

#include <algorithm>

#include "feedline/core/errors.h"

namespace feedline::loading {
namespace {

using engine::WeightHistory;

std::vector<WeightHistory> decode_histories(const engine::Plan& plan, const Value& encoded) {
  std::vector<WeightHistory> histories(plan.mixes().size());
  if (encoded.is_none()) return histories;
  const List& entries = engine::fields_of(encoded, histories.size());
  for (std::size_t i = 0; i < histories.size(); ++i) {
    histories[i] = WeightHistory::decode(entries[i], plan[plan.mixes()[i]].inputs.size());
  }
  return histories;
}

Value encode_histories(const std::vector<WeightHistory>& histories) {
  if (std::ranges::all_of(histories, &WeightHistory::empty)) return {};
  List encoded;
  for (const WeightHistory& history : histories) encoded.push_back(history.encode());
  return encoded;
}

/// How far any lane has drawn from mix number `number`, whose sequence they share.
WeightHistory::Draw furthest_draw(const engine::Plan& plan, std::size_t number,
                                  std::uint64_t lane_count,
                                  const std::vector<LanePosition>& lanes) {
  if (lanes.size() < lane_count) {
    throw StateError(
        "the weights of mix have changed, but this state is one rank's own, and cannot say how far "
        "the others have read the sequence that they share. Resume this epoch with the old "
        "weights. With sharding_filter() right after mix, each rank mixes for itself and they can "
        "change.");
  }
  WeightHistory::Draw furthest;
  for (const LanePosition& lane : lanes) {
    if (lane.dry) return {engine::Length::kMax, engine::Length::kMax};
    furthest = std::max(furthest, decode_histories(plan, lane.histories)[number].reached());
  }
  return furthest;
}

}  // namespace

Value encode_weights(const engine::Plan& plan) {
  List encoded;
  for (const engine::StageId mix : plan.mixes()) {
    encoded.push_back(WeightHistory::encode_weights(plan[mix].traits().weights));
  }
  return encoded;
}

void change_weights(const engine::Plan& plan, const Value& saved, std::uint64_t lane_count,
                    std::vector<LanePosition>& lanes) {
  const List& entries = engine::fields_of(saved, plan.mixes().size());
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const engine::StageId mix = plan.mixes()[i];
    const auto old = WeightHistory::decode_weights(entries[i], plan[mix].inputs.size());
    const bool changed = old != plan[mix].traits().weights;
    const auto end = changed && !engine::is_read_by_lane(plan, mix, lane_count)
                         ? std::optional(furthest_draw(plan, i, lane_count, lanes))
                         : std::nullopt;
    for (LanePosition& lane : lanes) {
      std::vector<WeightHistory> histories = decode_histories(plan, lane.histories);
      if (end) {
        histories[i].extend(old, *end);
      } else if (changed && !lane.dry) {
        histories[i].retire(old);
      }
      lane.histories = encode_histories(histories);
      // What had been read ahead is drawn anew.
      if (changed) lane.mark.forget_beyond();
    }
  }
}

Value save_histories(engine::Run& run, engine::Lane lane) {
  std::vector<WeightHistory> histories;
  for (const engine::StageId mix : run.plan->mixes()) {
    WeightHistory& history = histories.emplace_back(run.histories[{lane.index, mix}]);
    if (engine::is_read_by_lane(*run.plan, mix, lane.count)) continue;
    history.extend((*run.plan)[mix].traits().weights, history.reached());
  }
  return encode_histories(histories);
}

void restore_histories(engine::Run& run, std::uint64_t lane, const Value& histories) {
  std::vector<WeightHistory> decoded = decode_histories(*run.plan, histories);
  for (std::size_t i = 0; i < decoded.size(); ++i) {
    run.histories[{lane, run.plan->mixes()[i]}] = std::move(decoded[i]);
  }
}

}  // namespace feedline::loading
