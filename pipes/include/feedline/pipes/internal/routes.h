// What the routes of an indexed plan say about its samples, without reading any.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "feedline/pipes/internal/plan.h"
#include "feedline/pipes/internal/task.h"

namespace feedline::engine {

/// Where an element of the plan's body comes from in the epoch of `key`. Its batches lack their
/// excluded members.
Provenance trace(const Plan& plan, std::uint64_t key, const Ref& ref);

/// Walks the positions of the plan's body in one epoch, and passes over the excluded ones. It looks
/// only as far ahead as it is asked to. The plan must outlive it.
class KeptPositions {
 public:
  KeptPositions(const Plan& plan, std::uint64_t key, std::uint64_t position);

  /// After the last one that was taken.
  std::uint64_t position() const noexcept { return position_; }

  /// How many are left. Any answer from `enough` on only means that there are at least so many.
  std::uint64_t left(std::uint64_t enough = Length::kMax);

  /// Turns indexes that count kept positions from `position()` on into the body's own. `left` must
  /// have counted them.
  void place(std::span<Ref> refs) const;

  struct Taken {
    /// How many samples it has passed over, members of batches included.
    std::uint64_t dropped = 0;
    /// As in `Task::omitted`.
    std::vector<Origin> omitted{};
  };
  /// Moves past `count` kept positions, which `left` has counted.
  Taken take(std::uint64_t count);

  /// Moves to the end, and returns how many samples it has passed over.
  std::uint64_t take_rest();

 private:
  /// An element that has excluded records in it.
  struct Touched {
    std::uint64_t position;
    Taken loss;
  };

  std::uint64_t nth(std::uint64_t number) const;
  void search(std::uint64_t first, std::uint64_t count);

  const Plan& plan_;
  std::uint64_t key_;
  std::uint64_t length_;
  std::uint64_t position_;
  std::uint64_t searched_;  // up to where the next two are complete
  std::deque<std::uint64_t> gaps_;
  std::deque<Touched> touched_;
};

}  // namespace feedline::engine
