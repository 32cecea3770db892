#include "loader/streams/lane_progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "loader/state/ledgers.h"

namespace feedline::loading {
namespace {

using End = schedule::LaneCount::End;

/// About the least memory that a lane takes on its own rank, and in each rank's LaneProgress.
constexpr std::size_t kOwnLaneBytes = 4096;
constexpr std::size_t kTrackedLaneBytes = 1024;

/// How many steps' positions may build on one list of all lanes.
constexpr std::size_t kMostChanges = 256;

/// Throws OverBudget before the memory is allocated.
engine::Hold hold_for_lanes(const engine::BudgetPtr& budget, const Layout& layout) {
  constexpr const char* kRemedy =
      "Give sharding_filter() fewer lanes: a multiple of every world size that you may use is "
      "enough.";
  const std::string holder = fmt::format("Keeping track of lanes={}", layout.lanes);
  const std::uint64_t lanes = std::min(layout.lanes, std::uint64_t{1} << 48U);
  const std::size_t bytes = lanes * kTrackedLaneBytes + lanes / layout.rule.world * kOwnLaneBytes;
  if (bytes > budget->limit()) {
    throw engine::OverBudget(budget->limit(),
                             fmt::format("{} would take {}. {}", holder,
                                         engine::in_units(static_cast<double>(bytes)), kRemedy));
  }
  engine::Hold hold = engine::Hold::needed(budget, holder, kRemedy);
  hold.set(bytes);
  return hold;
}

/// The lanes that this rank keeps track of, as they stand at `start`.
std::vector<LanePosition> starting_lanes(const engine::Plan& plan, const Layout& layout,
                                         const Position& start) {
  std::vector<LanePosition> lanes;
  const auto wanted = [&](std::uint64_t lane) {
    return !layout.independent || lane % layout.rule.world == layout.rank;
  };
  if (start.lanes) {
    std::ranges::copy_if(*start.lanes, std::back_inserter(lanes), wanted, &LanePosition::lane);
    // A run that opened its lanes after the maps of its groups has a mark within each mark.
    for (LanePosition& lane : lanes) {
      const engine::Mark inner = engine::Mark::decode(lane.mark.from);
      if (layout.spine == plan.spine() || inner.from == lane.mark.from) continue;
      lane.mark = inner.plus(lane.mark.skip);
    }
    return lanes;
  }
  // A position without lanes is the start, or comes from a run that did not skip errors and so was
  // indexed. The cursor of an indexed pipe goes by how many of its lane's indexes it has used.
  for (std::uint64_t lane = 0; lane < layout.lanes; ++lane) {
    const std::uint64_t taken = schedule::dealt(start.samples, layout.lanes, lane);
    if (wanted(lane)) lanes.push_back({lane, taken, {taken == 0 ? Value() : Value(taken)}});
  }
  return lanes;
}

}  // namespace

LaneProgress::LaneProgress(const engine::Plan& plan, const Layout& layout, const Position& start,
                           const engine::BudgetPtr& budget)
    : hold_(hold_for_lanes(budget, layout)) {
  std::vector<LanePosition> lanes = starting_lanes(plan, layout, start);
  open_accounts(plan, start, layout.lanes, lanes);
  if (shares_ledger(plan, layout.lanes)) oldest_.emplace();
  for (LanePosition& lane : lanes) {
    if (layout.splits) sizes_.emplace_back();
    counts_.push_back({lane.taken, lane.taken, lane.dry ? End::kDry : End::kOpen});
    entries_.push_back({lane.lane,
                        {{lane.taken, std::move(lane.mark), lane.account}},
                        lane.states,
                        lane.begun,
                        lane.gates});
  }
}

std::uint64_t LaneProgress::unchecked(std::size_t index) const {
  return entries_[index].marks.front().mark.trail.size();
}

void LaneProgress::record(std::size_t index, LaneReport report) {
  last_ = {};
  if (counts_[index].end == End::kOpen) {
    engine::Account& account = entries_[index].marks.back().account;
    if (account.ledger) account.receipts = std::move(report.receipts);
    engine::Mark& last = entries_[index].marks.back().mark;
    last.trail = report.trail;
    if (last.from.is_none()) last.from = report.start;
    if (!report.start.is_none() && report.mark.from.is_none()) report.mark.from = report.start;
  }
  if (!sizes_.empty())
    sizes_[index].insert(sizes_[index].end(), report.sizes.begin(), report.sizes.end());
  counts_[index].known = report.known;
  counts_[index].end = report.end;
  entries_[index].failure = std::move(report.failure);
  entries_[index].states = std::move(report.states);
  entries_[index].gates = std::move(report.gates);
  if (oldest_ && index == 0) find_oldest();
  if (report.end != End::kOpen) return;
  auto& marks = entries_[index].marks;
  engine::Account account = marks.back().account.at(report.mark, oldest_ ? &*oldest_ : nullptr);
  marks.push_back({report.known, std::move(report.mark), std::move(account)});
}

void LaneProgress::find_oldest() {
  const auto position_of = [](const Entry& entry) { return entry.marks.front().account.position; };
  oldest_ = position_of(*std::ranges::min_element(entries_, engine::is_earlier, position_of));
}

void LaneProgress::take(const schedule::Deal& deal) {
  for (std::size_t index = 0; index < size() && deal.pieces.empty(); ++index) {
    if (deal.counts[index] > 0) take(index, deal.counts[index]);
  }
  for (const schedule::Piece& piece : deal.pieces) {
    moved_.push_back(piece.lane);
    entries_[piece.lane].begun += piece.members;
    sizes_[piece.lane].front() -= piece.members;
    if (piece.ends_group) take(piece.lane, 1);
  }
}

void LaneProgress::take(std::size_t index, std::uint64_t count) {
  moved_.push_back(index);
  entries_[index].begun = 0;
  for (std::uint64_t i = 0; i < count && !sizes_.empty(); ++i) sizes_[index].pop_front();
  const std::uint64_t taken = counts_[index].taken += count;
  auto& marks = entries_[index].marks;
  while (marks.size() > 1 && marks[1].at <= taken) marks.pop_front();
}

LanePositions LaneProgress::positions() {
  std::vector<std::size_t> moved = std::exchange(moved_, {});
  if (last_ && moved.size() < size() / 2 && ++changes_ < kMostChanges) {
    const auto positions = positions_at(moved);
    return last_ = last_.with(std::move(moved), std::move(*positions));
  }
  changes_ = 0;
  moved.resize(size());
  std::iota(moved.begin(), moved.end(), std::size_t{0});
  return last_ = positions_at(moved);
}

std::shared_ptr<LanePositions::All> LaneProgress::positions_at(
    const std::vector<std::size_t>& indexes) const {
  auto positions = std::make_shared<std::vector<LanePosition>>();
  positions->reserve(indexes.size());
  for (const std::size_t index : indexes) {
    const schedule::LaneCount& count = counts_[index];
    const auto& [at, mark, account] = entries_[index].marks.front();
    positions->push_back({entries_[index].lane, count.taken, mark.plus(count.taken - at),
                          count.end == End::kDry && count.stock() == 0, entries_[index].states,
                          entries_[index].begun, entries_[index].gates, account});
    positions->back().account.count = count.taken - at;
  }
  return positions;
}

}  // namespace feedline::loading
