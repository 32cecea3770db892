// Equal steps where each element is a batch of varying size, here called a group: the last groups
// are split until their number divides among the ranks.
#pragma once

#include <deque>

#include "schedule/lane_schedule.h"

namespace feedline::schedule {

/// How many members each known group of a lane has left.
using GroupSizes = std::deque<std::uint64_t>;

/// `deal_step` for `Uneven::kBalance` and one group for each rank. Throws UnevenError at the last
/// step if there are too few members to split.
Deal deal_groups(const StepRule& rule, std::span<const LaneCount> lanes,
                 std::span<const GroupSizes> sizes);

}  // namespace feedline::schedule
