// For each lane, a state has null or a list: the ledger, and for a dry lane, whose mark is gone,
// the root's position. A ledger of null stands for that of the lane before.

#include "loader/state/ledgers.h"

#include <algorithm>
#include <span>

namespace feedline::loading {

bool shares_ledger(const engine::Plan& plan, std::uint64_t lane_count) {
  const engine::StageId root = engine::ledger_root(plan);
  return root != engine::kNoStage && !engine::is_read_by_lane(plan, root, lane_count);
}

void open_accounts(const engine::Plan& plan, const Position& start, std::uint64_t lane_count,
                   std::vector<LanePosition>& lanes) {
  if (engine::ledger_root(plan) == engine::kNoStage) return;
  const bool is_legacy = start.version == 1;
  // Lanes that take up counting in mid-epoch would each number a shared sequence in their own way.
  const bool can_keep =
      !shares_ledger(plan, lane_count) || (lanes.size() == lane_count && !is_legacy);
  const auto empty = std::make_shared<const engine::Ledger>();
  for (LanePosition& lane : lanes) {
    if (!can_keep) {
      lane.account = {};
    } else if (!start.lanes || (is_legacy && !lane.account.ledger && !lane.dry)) {
      lane.account = {.ledger = empty, .usable = !is_legacy};
    }
  }
}

Value encode_ledgers(const engine::Plan& plan, const std::vector<LanePosition>& lanes,
                     std::uint64_t lane_count) {
  const auto is_kept = [](const LanePosition& lane) {
    return lane.account.ledger && lane.account.usable;
  };
  if (std::ranges::none_of(lanes, is_kept)) return {};
  const bool shared = shares_ledger(plan, lane_count);
  List encoded;
  for (const LanePosition& lane : lanes) {
    if (!is_kept(lane)) {
      encoded.emplace_back();
      continue;
    }
    List entry(1);
    if (!shared || encoded.empty()) {
      engine::Ledger ledger = lane.account.settled();
      for (const LanePosition& other : std::span(lanes).subspan(1, shared ? lanes.size() - 1 : 0)) {
        if (is_kept(other)) ledger.merge(other.account.settled());
      }
      entry[0] = ledger.encode();
    }
    if (lane.dry) entry.push_back(lane.account.position);
    encoded.emplace_back(std::move(entry));
  }
  return encoded;
}

void decode_ledgers(const Value& encoded, std::vector<LanePosition>& lanes) {
  std::shared_ptr<const engine::Ledger> ledger;
  auto lane = lanes.begin();
  for (const Value& entry : engine::fields_of(encoded, lanes.size())) {
    engine::Account& account = (lane++)->account;
    if (entry.is_none()) continue;
    const List& fields = engine::fields_of(entry, 1, 1);
    if (!fields[0].is_none())
      ledger = std::make_shared<engine::Ledger>(engine::Ledger::decode(fields[0]));
    account = {ledger, fields.size() > 1 ? fields[1] : Value()};
  }
}

}  // namespace feedline::loading
