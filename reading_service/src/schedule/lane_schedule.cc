#include "schedule/lane_schedule.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace feedline::schedule {
namespace {

using Counts = std::vector<std::uint64_t>;
using End = LaneCount::End;
using Outcome = Deal::Outcome;
using Lanes = std::span<const LaneCount>;

std::uint64_t stock_below(const LaneCount& lane, std::uint64_t level) {
  return std::clamp(level, lane.taken, lane.known) - lane.taken;
}

/// The first `size` known samples of the sequence, by lane.
Counts take(Lanes lanes, std::uint64_t size) {
  const auto total_below = [&](std::uint64_t level) {
    std::uint64_t total = 0;
    for (const LaneCount& lane : lanes) total += stock_below(lane, level);
    return total;
  };
  // The highest level below which there are at most `size`.
  std::uint64_t low = ~std::uint64_t{0};
  std::uint64_t high = 0;
  for (const LaneCount& lane : lanes) {
    if (lane.stock() == 0) continue;
    low = std::min(low, lane.taken);
    high = std::max(high, std::min(lane.known, lane.taken + size));
  }
  std::uint64_t missing = size;
  // Lanes that stand level give the same number, so the search starts just above that.
  for (std::uint64_t guess = low + size / lanes.size() + 1; low < high;) {
    const std::uint64_t middle = std::min(guess, high);
    if (const std::uint64_t total = total_below(middle); total <= size) {
      low = middle;
      missing = size - total;
    } else {
      high = middle - 1;
    }
    guess = high - (high - low) / 2;
  }
  Counts counts(lanes.size());
  for (std::size_t l = 0; l < lanes.size(); ++l) {
    const LaneCount& lane = lanes[l];
    const bool one_more = missing > 0 && lane.taken <= low && low < lane.known;
    counts[l] = stock_below(lane, low) + (one_more ? 1 : 0);
    missing -= one_more ? 1 : 0;
  }
  return counts;
}

/// The next step of one sequence, without moves.
Deal merge(const StepRule& rule, Lanes lanes) {
  std::uint64_t stock = 0;
  bool any_failed = false;
  std::size_t horizon = lanes.size();  // the lane with the first sample that is not known
  for (std::size_t l = 0; l < lanes.size(); ++l) {
    stock += lanes[l].stock();
    any_failed |= lanes[l].end == End::kFailed;
    if (lanes[l].end == End::kDry) continue;
    if (horizon == lanes.size() || lanes[l].known < lanes[horizon].known) horizon = l;
  }
  std::uint64_t size = rule.full();
  if (horizon == lanes.size()) {
    size = rule.step_size(stock);
    if (size == 0) return {Outcome::kEnd};
  } else {
    std::uint64_t certain = 0;
    for (std::size_t l = 0; l < lanes.size(); ++l) {
      certain += stock_below(lanes[l], lanes[horizon].known + (l < horizon ? 1 : 0));
    }
    if (certain < size && lanes[horizon].end == End::kFailed) {
      return {.outcome = Outcome::kFailed, .failed_lane = horizon};
    }
    if (certain < size || (stock < rule.lookahead() && !any_failed)) return {Outcome::kUnknown};
  }
  if (size < rule.world && rule.uneven == Uneven::kBalance) {
    refuse_balance(fmt::format("there are {} samples for {} ranks", size, rule.world));
  }
  return {Outcome::kStep, take(lanes, size)};
}

/// Each rank delivers only its own lanes, so the epoch ends when the first rank runs dry.
Deal deal_own_lanes(const StepRule& rule, Lanes lanes) {
  const StepRule alone{.batch = rule.batch, .uneven = Uneven::kAllow, .drop_last = rule.drop_last};
  Deal deal{Outcome::kStep, Counts(lanes.size())};
  std::vector<LaneCount> own;
  for (std::size_t rank = 0; rank < rule.world; ++rank) {
    own.clear();
    for (std::size_t l = rank; l < lanes.size(); l += rule.world) own.push_back(lanes[l]);
    const Deal part = merge(alone, own);
    if (part.outcome == Outcome::kEnd) return {Outcome::kEnd};
    if (part.outcome != Outcome::kStep && deal.outcome != Outcome::kUnknown) {
      deal.outcome = part.outcome;
      deal.failed_lane = rank + part.failed_lane * rule.world;
    }
    for (std::size_t i = 0; i < part.counts.size(); ++i) {
      deal.counts[rank + i * rule.world] = part.counts[i];
    }
  }
  return deal;
}

}  // namespace

/// Each rank keeps as many of its own as it may, and the surplus fills the others in order.
std::vector<Move> balancing_moves(const StepRule& rule, const Counts& counts) {
  Counts own(rule.world);
  for (std::size_t l = 0; l < counts.size(); ++l) own[l % rule.world] += counts[l];
  const std::uint64_t size = std::accumulate(own.begin(), own.end(), std::uint64_t{0});

  Counts due(rule.world, size / rule.world);
  std::uint64_t extras = size % rule.world;
  for (const bool needs_no_move : {true, false}) {
    for (std::size_t rank = 0; rank < rule.world && extras > 0; ++rank) {
      if ((own[rank] > size / rule.world) != needs_no_move) continue;
      ++due[rank];
      --extras;
    }
  }

  std::vector<Move> moves;
  const auto holder = static_cast<std::uint64_t>(
      std::ranges::find_if(own, [](std::uint64_t count) { return count > 0; }) - own.begin());
  for (std::size_t rank = 0; rank < rule.world; ++rank) {
    if (due[rank] == 0) moves.push_back({holder, rank, 1, true});
  }
  for (std::size_t to = 0, from = 0; to < rule.world; ++to) {
    while (own[to] < due[to]) {
      while (own[from] <= due[from]) ++from;
      const std::uint64_t count = std::min(own[from] - due[from], due[to] - own[to]);
      moves.push_back({from, to, count});
      own[from] -= count;
      own[to] += count;
    }
  }
  return moves;
}

Deal deal_step(const StepRule& rule, Lanes lanes) {
  const bool keeps_own_lanes = rule.uneven == Uneven::kDrop && lanes.size() % rule.world == 0;
  if (keeps_own_lanes && rule.world > 1) return deal_own_lanes(rule, lanes);
  Deal deal = merge(rule, lanes);
  if (deal.outcome == Outcome::kStep && rule.world > 1)
    deal.moves = balancing_moves(rule, deal.counts);
  return deal;
}

}  // namespace feedline::schedule
