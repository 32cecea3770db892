#pragma once

#include <vector>

namespace feedline::ranks {

/// The ways by which a message for all ranks spreads, as one rank sees them. In a small job its
/// origin sends it to everybody. In a larger one each rank has a hop to the ranks 1, 2, 4, ...
/// above it, around the ring, and a message takes the hops that add up to its distance, shortest
/// first. That is the pattern of Bruck's all-gather.
///
/// There is one route between any two ranks, and the rest of a route is the route from there on. So
/// if each hop keeps the order, a rank's own messages never overtake those that it has passed on.
class Routes {
 public:
  struct Hop {
    int to;
    /// The rank whose hop of the same length ends here.
    int from;
    /// It carries the messages of so many origins: this rank and those just below it.
    int origins;
  };

  Routes(int rank, int size);

  int rank() const noexcept { return rank_; }
  int size() const noexcept { return size_; }
  /// Whether any rank passes on another's messages.
  bool has_relays() const noexcept { return has_relays_; }
  const std::vector<Hop>& hops() const noexcept { return hops_; }

  /// How far below this rank `origin` is, around the ring.
  int distance(int origin) const { return (rank_ - origin + size_) % size_; }

  /// The rank that hands this one the messages of another, which may be `origin` itself.
  int last_sender(int origin) const;

  /// The ranks between `origin` and this one.
  std::vector<int> relays(int origin) const;

 private:
  int rank_;
  int size_;
  bool has_relays_;
  std::vector<Hop> hops_;
};

/// The tree along which ranks find each other has rank 0 at its root. This lists a rank's parent,
/// if it has one, and then its children.
std::vector<int> tree_neighbours(int rank, int size);

}  // namespace feedline::ranks
