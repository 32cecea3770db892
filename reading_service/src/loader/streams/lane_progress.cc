#include "loader/streams/lane_progress.h"

namespace feedline::loading {

using End = schedule::LaneCount::End;

LaneProgress::LaneProgress(std::vector<LanePosition> start, bool splits)
    : sizes_(splits ? start.size() : 0) {
  for (LanePosition& lane : start) {
    counts_.push_back({lane.taken, lane.taken, lane.dry ? End::kDry : End::kOpen});
    entries_.push_back(
        {lane.lane, {{lane.taken, std::move(lane.mark)}}, lane.histories, lane.begun});
  }
}

std::uint64_t LaneProgress::unchecked(std::size_t index) const {
  return entries_[index].marks.front().second.trail.size();
}

void LaneProgress::record(std::size_t index, LaneReport report) {
  if (counts_[index].end == End::kOpen) {
    engine::Mark& last = entries_[index].marks.back().second;
    last.trail = report.trail;
    if (last.from.is_none()) last.from = report.start;
    if (!report.start.is_none() && report.mark.from.is_none()) report.mark.from = report.start;
  }
  if (!sizes_.empty())
    sizes_[index].insert(sizes_[index].end(), report.sizes.begin(), report.sizes.end());
  counts_[index].known = report.known;
  counts_[index].end = report.end;
  entries_[index].failure = std::move(report.failure);
  entries_[index].histories = std::move(report.histories);
  if (report.end == End::kOpen)
    entries_[index].marks.emplace_back(report.known, std::move(report.mark));
}

void LaneProgress::take(const schedule::Deal& deal) {
  for (std::size_t index = 0; index < size() && deal.pieces.empty(); ++index) {
    take(index, deal.counts[index]);
  }
  for (const schedule::Piece& piece : deal.pieces) {
    entries_[piece.lane].begun += piece.members;
    sizes_[piece.lane].front() -= piece.members;
    if (piece.ends_group) take(piece.lane, 1);
  }
}

void LaneProgress::take(std::size_t index, std::uint64_t count) {
  if (count > 0) entries_[index].begun = 0;
  for (std::uint64_t i = 0; i < count && !sizes_.empty(); ++i) sizes_[index].pop_front();
  const std::uint64_t taken = counts_[index].taken += count;
  auto& marks = entries_[index].marks;
  while (marks.size() > 1 && marks[1].first <= taken) marks.pop_front();
}

std::shared_ptr<const std::vector<LanePosition>> LaneProgress::positions() const {
  auto positions = std::make_shared<std::vector<LanePosition>>();
  positions->reserve(size());
  for (std::size_t index = 0; index < size(); ++index) {
    const schedule::LaneCount& count = counts_[index];
    const auto& [at, mark] = entries_[index].marks.front();
    positions->push_back({entries_[index].lane, count.taken, mark.plus(count.taken - at),
                          count.end == End::kDry && count.stock() == 0, entries_[index].histories,
                          entries_[index].begun});
  }
  return positions;
}

}  // namespace feedline::loading
