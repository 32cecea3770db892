#include "ranks/routes.h"

#include <algorithm>
#include <bit>

#include "ranks/variables.h"

namespace feedline::ranks {
namespace {

/// Up to this size, relays would save few connections. Tests lower it through the variable.
constexpr int kMostDirectRanks = 8;
constexpr int kChildren = 4;

}  // namespace

Routes::Routes(int rank, int size)
    : rank_(rank),
      size_(size),
      has_relays_(size > number_in("FEEDLINE_DIRECT_RANKS").value_or(kMostDirectRanks)) {
  for (int length = 1; length < size; length += has_relays_ ? length : 1) {
    hops_.push_back({.to = (rank + length) % size,
                     .from = (rank - length + size) % size,
                     .origins = has_relays_ ? std::min(length, size - length) : 1});
  }
}

int Routes::last_sender(int origin) const {
  if (!has_relays_) return origin;
  const auto longest = static_cast<int>(std::bit_floor(static_cast<unsigned>(distance(origin))));
  return (rank_ - longest + size_) % size_;
}

std::vector<int> Routes::relays(int origin) const {
  std::vector<int> between;
  const int whole = has_relays_ ? distance(origin) : 0;
  for (int length = 1; 2 * length <= whole; length *= 2) {
    if ((whole & length) != 0) between.push_back((origin + whole % (2 * length)) % size_);
  }
  return between;
}

std::vector<int> tree_neighbours(int rank, int size) {
  std::vector<int> neighbours;
  if (rank > 0) neighbours.push_back((rank - 1) / kChildren);
  for (int child = rank * kChildren + 1; child <= (rank + 1) * kChildren && child < size; ++child) {
    neighbours.push_back(child);
  }
  return neighbours;
}

}  // namespace feedline::ranks
