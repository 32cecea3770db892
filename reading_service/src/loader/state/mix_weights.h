#pragma once

#include "feedline/pipes/internal/cursor.h"
#include "loader/state/position.h"

// How the weights of a plan's mixes, and their histories, stand in a state. A lane's histories are
// None, or a list with one for each mix.

namespace feedline::loading {

/// The weights of each mix.
Value encode_weights(const engine::Plan& plan);

/// Checks the histories of `lanes`, and retires in them those `saved` weights that the plan no
/// longer has. Throws StateError if that cannot be done without repeating or skipping samples.
void change_weights(const engine::Plan& plan, const Value& saved, std::uint64_t lane_count,
                    std::vector<LanePosition>& lanes);

Value save_histories(engine::Run& run, engine::Lane lane);
void restore_histories(engine::Run& run, std::uint64_t lane, const Value& histories);

}  // namespace feedline::loading
