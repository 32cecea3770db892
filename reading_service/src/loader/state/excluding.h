#pragma once

#include "loader/state/position.h"

namespace feedline::loading {

/// `plan` with the records that `state` excludes, and with `added`. It prepares the state's
/// position for those. Throws StateError, or `std::invalid_argument` for a wrong one in `added`.
engine::PlanPtr exclude_from(const engine::PlanPtr& plan, State& state, const List& added);

/// `plan` with the exclusions of `old`, whose pipe may be another. Records that only a number names
/// would be others in other data, so it warns and forgets those.
engine::PlanPtr inherit_exclusions(const engine::PlanPtr& plan, const engine::Plan& old);

}  // namespace feedline::loading
