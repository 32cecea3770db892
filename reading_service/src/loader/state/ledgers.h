// The ledgers of a run's lanes. See ledger.h.
#pragma once

#include <cstdint>
#include <vector>

#include "loader/state/position.h"

namespace feedline::loading {

/// Whether all lanes read one sequence of the plan's ledger root. Each then needs the oldest
/// position of any, and a state holds one ledger for all.
bool shares_ledger(const engine::Plan& plan, std::uint64_t lane_count);

/// Gives the lanes that a rank keeps track of an account, if they can keep one and have none.
void open_accounts(const engine::Plan& plan, const Position& start, std::uint64_t lane_count,
                   std::vector<LanePosition>& lanes);

/// None if they keep none. Decoding throws StateError.
Value encode_ledgers(const engine::Plan& plan, const std::vector<LanePosition>& lanes,
                     std::uint64_t lane_count);
void decode_ledgers(const Value& encoded, std::vector<LanePosition>& lanes);

}  // namespace feedline::loading
