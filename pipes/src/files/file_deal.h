#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "files/file_units.h"

namespace feedline::engine {

/// How the records of one unit are divided among some lanes. Each lane's are spread evenly over the
/// whole unit, so the lanes go through it side by side, and need not know where it ends.
class UnitSplit {
 public:
  /// Lane i gets `weights[i]` of every so many records as they add up to.
  UnitSplit(std::span<const std::uint64_t> weights, std::uint64_t phase);

  /// The place among the weights of the lane that gets a record.
  std::size_t sharer_of(std::uint64_t record_number) const noexcept;

 private:
  std::vector<std::uint64_t> ends_;
  std::uint64_t step_;
  std::uint64_t phase_;
};

/// Which lane reads what in one pass. It depends on neither the ranks nor the machine.
///
/// The units lie end to end, each as long as its weight, and each lane gets an equal stretch. So a
/// lane has some whole units, and a share of at most two more. Neighbours fall to the same rank
/// where they can, as lanes that differ by a multiple of the world size do.
class FileDeal {
 public:
  /// A lane's share of a unit that others read too.
  struct Edge {
    std::size_t place;
    std::uint64_t weight;
  };

  /// Units are named by their place in the deal.
  struct Hand {
    /// The whole ones, and their weight.
    std::size_t first = 0;
    std::size_t count = 0;
    std::uint64_t weight = 0;
    std::vector<Edge> edges{};
  };

  struct Sharers {
    std::vector<std::uint64_t> lanes;
    std::vector<std::uint64_t> weights;
  };

  /// `units` must outlive it. `order` is the key that shuffles them.
  FileDeal(const FileUnits& units, std::uint64_t lanes, std::optional<std::uint64_t> order);

  const FileUnit& operator[](std::size_t place) const { return units_.all[order_[place]]; }
  Hand hand(std::uint64_t lane) const;
  Sharers sharers(std::size_t place) const;

 private:
  std::size_t place_at(std::uint64_t point) const;
  std::uint64_t snapped(std::uint64_t cut, std::uint64_t share) const;

  const FileUnits& units_;
  std::vector<std::size_t> order_;
  /// Where each unit and each stretch begins, and where the last ends.
  std::vector<std::uint64_t> starts_{0};
  std::vector<std::uint64_t> cuts_{0};
  /// The lane of each stretch, and the reverse.
  std::vector<std::uint64_t> lanes_;
  std::vector<std::size_t> stretches_;
};

}  // namespace feedline::engine
