#include "files/file_deal.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "feedline/core/internal/permutation.h"
#include "feedline/pipes/internal/dealing.h"

namespace feedline::engine {
namespace {

// All these figures decide the order of samples, so saved states depend on them.

/// A split costs other ranks a whole file's reading. So files stay whole if the lanes' surplus is
/// then at most one in this many bytes, and a cut moves by one in that many of a share.
constexpr std::uint64_t kSurplusTolerance = 200;
constexpr std::uint64_t kCutTolerance = 400;
/// A surplus of this many bytes is hardly a record.
constexpr std::uint64_t kSlightSurplus = 64;

/// Any this many consecutive parts of a shuffled deal come from as many regions of the data.
constexpr std::size_t kRegions = 16;

std::vector<std::size_t> across_regions(std::size_t count, std::uint64_t key) {
  std::vector<std::size_t> within(count);
  std::iota(within.begin(), within.end(), std::size_t{0});
  std::vector<std::span<std::size_t>> regions;
  Rng rng(key);
  for (std::size_t region = 0; region < kRegions; ++region) {
    const std::size_t first = region * count / kRegions;
    regions.push_back(std::span(within).subspan(first, (region + 1) * count / kRegions - first));
    rng.shuffle(regions.back());
  }
  rng.shuffle(std::span(regions));
  std::vector<std::size_t> order;
  for (std::size_t round = 0; order.size() < count; ++round) {
    for (const std::span<std::size_t> region : regions) {
      if (round < region.size()) order.push_back(region[round]);
    }
  }
  return order;
}

std::vector<std::size_t> order_of(const FileUnits& units, std::optional<std::uint64_t> key) {
  if (key && units.kind == FileUnits::Kind::kParts) return across_regions(units.all.size(), *key);
  std::vector<std::size_t> order(units.all.size());
  std::iota(order.begin(), order.end(), std::size_t{0});
  if (key) std::ranges::transform(order, order.begin(), Permutation(order.size(), *key));
  return order;
}

/// Whether `teams` get equal weights when whole units are dealt to them in turn.
bool is_even(const FileUnits& units, const std::vector<std::size_t>& order, std::uint64_t teams) {
  std::vector<std::uint64_t> loads(teams);
  for (std::size_t i = 0; i < order.size(); ++i) loads[i % teams] += units.all[order[i]].weight;
  std::uint64_t surplus = 0;
  for (std::uint64_t team = 0; team < teams; ++team) {
    surplus += loads[team] - std::min(loads[team], dealt(units.weight, teams, team));
  }
  if (units.kind == FileUnits::Kind::kParts) return surplus == 0;
  return surplus <= std::max(units.weight / kSurplusTolerance, kSlightSurplus);
}

/// The most teams of lanes that whole units can be dealt to. Lane l is in team l mod their number,
/// so a world size that divides that number reads no unit twice.
std::uint64_t count_teams(const FileUnits& units, const std::vector<std::size_t>& order,
                          std::uint64_t lanes) {
  if (units.kind == FileUnits::Kind::kVersion1Files) return lanes;
  // Dealing many parts in turn would keep some regions from a lane, and save little.
  if (units.kind == FileUnits::Kind::kParts && order.size() > 4 * lanes) return 1;
  std::uint64_t teams = std::min<std::uint64_t>(lanes, order.size());
  while (teams > 1 && (lanes % teams != 0 || !is_even(units, order, teams))) --teams;
  return std::max<std::uint64_t>(teams, 1);
}

/// The numbers below `count`, with those that are equal modulo 2 together, among them those that
/// are equal modulo 4, and so on through the prime factors of `count`.
std::vector<std::uint64_t> by_residues(std::uint64_t count) {
  std::vector<std::uint64_t> numbers{0};
  for (std::uint64_t factor = 2; numbers.size() < count;) {
    const std::uint64_t modulus = numbers.size();
    if (count / modulus % factor != 0) {
      ++factor;
      continue;
    }
    std::vector<std::uint64_t> finer;
    for (const std::uint64_t number : numbers) {
      for (std::uint64_t i = 0; i < factor; ++i) finer.push_back(number + i * modulus);
    }
    numbers = std::move(finer);
  }
  return numbers;
}

}  // namespace

/// Multiples of the golden ratio fill any interval more evenly than those of other numbers. A step
/// that has no factor in common with the total also visits each point once.
UnitSplit::UnitSplit(std::span<const std::uint64_t> weights, std::uint64_t phase)
    : ends_(weights.size()) {
  std::inclusive_scan(weights.begin(), weights.end(), ends_.begin());
  step_ = static_cast<std::uint64_t>(static_cast<double>(ends_.back()) / std::numbers::phi);
  while (std::gcd(step_, ends_.back()) != 1) ++step_;
  phase_ = phase % ends_.back();
}

std::size_t UnitSplit::sharer_of(std::uint64_t record_number) const noexcept {
  __extension__ using Wide = unsigned __int128;
  const auto point =
      static_cast<std::uint64_t>((Wide{record_number} * step_ + phase_) % ends_.back());
  return static_cast<std::size_t>(std::ranges::upper_bound(ends_, point) - ends_.begin());
}

FileDeal::FileDeal(const FileUnits& units, std::uint64_t lanes, std::optional<std::uint64_t> order)
    : units_(units), stretches_(lanes) {
  const std::vector<std::size_t> shuffled = order_of(units, order);
  const std::uint64_t teams = count_teams(units, shuffled, lanes);
  const std::vector<std::uint64_t> members = by_residues(lanes / teams);
  for (std::uint64_t team = 0; team < teams; ++team) {
    std::uint64_t cut = starts_.back();
    for (std::size_t i = team; i < shuffled.size(); i += teams) {
      order_.push_back(shuffled[i]);
      starts_.push_back(starts_.back() + units.all[shuffled[i]].weight);
    }
    const std::uint64_t load = starts_.back() - cut;
    for (const std::uint64_t member : members) {
      cut += dealt(load, members.size(), member);
      cuts_.push_back(snapped(cut, load / members.size()));
      stretches_[member * teams + team] = lanes_.size();
      lanes_.push_back(member * teams + team);
    }
  }
}

std::size_t FileDeal::place_at(std::uint64_t point) const {
  return static_cast<std::size_t>(std::ranges::upper_bound(starts_, point) - starts_.begin()) - 1;
}

/// Parts are cut exactly, so that the length of each lane is known.
std::uint64_t FileDeal::snapped(std::uint64_t cut, std::uint64_t share) const {
  if (units_.kind == FileUnits::Kind::kParts) return cut;
  const std::size_t place = place_at(cut);
  if (cut - starts_[place] <= share / kCutTolerance) return starts_[place];
  return starts_[place + 1] - cut <= share / kCutTolerance ? starts_[place + 1] : cut;
}

FileDeal::Hand FileDeal::hand(std::uint64_t lane) const {
  const std::uint64_t begin = cuts_[stretches_[lane]];
  const std::uint64_t end = cuts_[stretches_[lane] + 1];
  if (begin == end) return {};
  Hand hand{.first = place_at(begin)};
  if (starts_[hand.first] < begin) {
    hand.edges.push_back({hand.first, std::min(end, starts_[hand.first + 1]) - begin});
    ++hand.first;
  }
  const std::size_t last = place_at(end);
  if (last < hand.first) return hand;
  if (starts_[last] < end) hand.edges.push_back({last, end - starts_[last]});
  hand.count = last - hand.first;
  hand.weight = starts_[last] - starts_[hand.first];
  return hand;
}

FileDeal::Sharers FileDeal::sharers(std::size_t place) const {
  Sharers sharers;
  const std::uint64_t begin = starts_[place];
  const std::uint64_t end = starts_[place + 1];
  for (auto cut = std::ranges::upper_bound(cuts_, begin) - 1; *cut < end; ++cut) {
    const std::uint64_t weight = std::min(cut[1], end) - std::max(*cut, begin);
    if (weight == 0) continue;
    sharers.lanes.push_back(lanes_[static_cast<std::size_t>(cut - cuts_.begin())]);
    sharers.weights.push_back(weight);
  }
  return sharers;
}

}  // namespace feedline::engine
