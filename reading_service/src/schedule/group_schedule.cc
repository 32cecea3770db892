#include "schedule/group_schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <queue>
#include <tuple>

namespace feedline::schedule {
namespace {

/// A step is held back for at most this many later groups, none of which may be divisible.
constexpr std::uint64_t kMostHeldBack = 8192;

struct Group {
  std::uint64_t level;
  std::size_t lane;
  std::uint64_t size;
  std::uint64_t pieces = 1;
};

/// Whether the step's groups can go whole, however the sequence ends.
bool can_spare(const StepRule& rule, const Deal& deal, std::span<const GroupSizes> sizes) {
  std::uint64_t inside = 0;
  std::uint64_t beyond = 0;
  std::uint64_t later_groups = 0;
  for (std::size_t lane = 0; lane < sizes.size(); ++lane) {
    later_groups += sizes[lane].size() - deal.counts[lane];
    for (std::size_t i = 0; i < sizes[lane].size(); ++i) {
      if (i >= deal.counts[lane] && beyond + 1 >= rule.world) break;
      (i < deal.counts[lane] ? inside : beyond) += sizes[lane][i] - 1;
    }
  }
  return inside == 0 || beyond + 1 >= rule.world || later_groups >= kMostHeldBack;
}

std::vector<Group> in_order(std::span<const LaneCount> lanes, std::span<const GroupSizes> sizes) {
  std::vector<Group> groups;
  for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
    std::uint64_t level = lanes[lane].taken;
    for (const std::uint64_t size : sizes[lane]) groups.push_back({level++, lane, size});
  }
  std::ranges::sort(groups, {},
                    [](const Group& group) { return std::pair(group.level, group.lane); });
  return groups;
}

/// Makes `more` pieces out of as few of the last groups as will do, but at least those of the
/// incomplete step, each time from the one whose pieces are largest. False if they are too small.
bool split_last(std::span<Group> groups, std::uint64_t incomplete, std::uint64_t more) {
  std::size_t count = 0;
  for (std::uint64_t spare = 0; count < incomplete || spare < more; ++count) {
    if (count == groups.size()) return false;
    spare += groups[groups.size() - 1 - count].size - 1;
  }
  // Of equal ones, the earliest goes first.
  const auto comes_later = [](const Group* a, const Group* b) {
    return std::pair((a->size - 1) / a->pieces, b) < std::pair((b->size - 1) / b->pieces, a);
  };
  std::priority_queue<Group*, std::vector<Group*>, decltype(comes_later)> largest;
  for (Group& group : groups.last(count)) largest.push(&group);
  for (; more > 0; --more) {
    Group* const group = largest.top();
    largest.pop();
    ++group->pieces;
    largest.push(group);
  }
  return true;
}

Deal first_pieces(const StepRule& rule, std::size_t lanes, std::span<const Group> groups) {
  Deal deal{Deal::Outcome::kStep, std::vector<std::uint64_t>(lanes)};
  for (const Group& group : groups) {
    for (std::uint64_t i = 0; i < group.pieces && deal.pieces.size() < rule.world; ++i) {
      deal.pieces.push_back(
          {group.lane, dealt(group.size, group.pieces, i), i + 1 == group.pieces});
      ++deal.counts[group.lane];
    }
  }
  deal.moves = balancing_moves(rule, deal.counts);
  return deal;
}

}  // namespace

Deal deal_groups(const StepRule& rule, std::span<const LaneCount> lanes,
                 std::span<const GroupSizes> sizes) {
  const auto ended = [&](LaneCount::End end) {
    return static_cast<std::size_t>(std::ranges::count(lanes, end, &LaneCount::end));
  };
  const bool all_known = ended(LaneCount::End::kDry) == lanes.size();
  std::uint64_t stock = 0;
  for (const LaneCount& lane : lanes) stock += lane.stock();
  const std::uint64_t incomplete = stock % rule.world;

  if (!all_known || incomplete == 0 || stock > rule.world) {
    Deal deal = deal_step(rule, lanes);
    if (deal.outcome != Deal::Outcome::kStep || (all_known && incomplete == 0) ||
        ended(LaneCount::End::kFailed) > 0 || can_spare(rule, deal, sizes)) {
      return deal;
    }
    if (!all_known) return {Deal::Outcome::kUnknown};
  }

  std::vector<Group> groups = in_order(lanes, sizes);
  if (split_last(groups, incomplete, rule.world - incomplete)) {
    return first_pieces(rule, lanes.size(), groups);
  }
  if (stock > rule.world) return deal_step(rule, lanes);
  std::uint64_t members = 0;
  for (const Group& group : groups) members += group.size;
  refuse_balance(fmt::format("the last batches hold {} samples for {} ranks", members, rule.world));
}

}  // namespace feedline::schedule
