#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/party.h"

namespace feedline::engine {

/// One element of a sequence that several lanes take turns at.
template <class Place>
struct Turn {
  /// It grows along the sequence. 0 is for a last error, which every lane gets.
  std::uint64_t number = 0;
  std::size_t seat = 0;
  /// Where reading can be taken up after it, unless the sample has an error.
  Place after{};
  Sample sample{};
};

/// Reads a sequence once for several lanes of a rank, each of which owns some of its elements. What
/// a lane gets never depends on the others.
///
/// The lane that asks drives the reader, and the others' elements wait in their queues. A lane
/// whose queue is full is left behind, and gets another reader when it needs one. A reader always
/// keeps the lane that drives it, so at worst each lane ends up with its own.
///
/// `Reader::Place` has the `count` of numbers before it. `Reader::next(wants)` gives the next Turn
/// for which `wants(seat, number)` holds, and `Reader::passed()` the last number that it has seen.
template <class Reader>
class Fanout {
 public:
  using Place = typename Reader::Place;
  /// Makes a reader that starts at the place where a seat stands.
  using Open = std::function<std::unique_ptr<Reader>(const Place&, std::size_t seat)>;

  Fanout(const Context& context, Reread reread, std::size_t seats, const Place& start, Open open)
      : open_(std::move(open)),
        backlog_(context, reread),
        seats_(seats, Seat{start, start.count}) {}

  /// Call it before the seat's first `next`.
  void restore(std::size_t seat, const Place& place) {
    leave(seat);
    seats_[seat] = {place, place.count};
  }

  void leave(std::size_t index) noexcept {
    Seat& seat = seats_[index];
    seat.gone = true;
    seat.branch.reset();
    seat.queue.clear();
    backlog_.remove(std::exchange(seat.bytes, 0));
  }

  /// Starts a reader for the seat, unless it has one or has elements waiting.
  void prepare(std::size_t index) {
    if (!seats_[index].branch && seats_[index].queue.empty()) attach(seats_[index]);
  }

  /// What a reader throws, it throws again for each lane that needs it to go on.
  std::optional<Turn<Place>> next(std::size_t index) {
    Seat& seat = seats_[index];
    if (!seat.queue.empty()) return pop(seat);
    prepare(index);
    Branch& branch = *seat.branch;
    if (branch.failure) std::rethrow_exception(branch.failure);
    try {
      return drive(branch, index);
    } catch (...) {
      branch.failure = std::current_exception();
      throw;
    }
  }

 private:
  struct Branch {
    std::unique_ptr<Reader> reader;
    std::exception_ptr failure{};
  };

  struct Seat {
    /// After the last good element that it has had, in its queue or taken.
    Place place;
    /// It has had all its elements up to this number.
    std::uint64_t served;
    std::shared_ptr<Branch> branch{};
    std::deque<Turn<Place>> queue{};
    std::size_t bytes = 0;
    bool gone = false;
  };

  static std::size_t bytes_of(const Turn<Place>& turn) {
    return sizeof(turn) + turn.sample.bytes();
  }

  Turn<Place> pop(Seat& seat) {
    Turn<Place> turn = std::move(seat.queue.front());
    seat.queue.pop_front();
    seat.bytes -= bytes_of(turn);
    backlog_.remove(bytes_of(turn));
    return turn;
  }

  std::optional<Turn<Place>> drive(Branch& branch, std::size_t driver) {
    const auto wants = [&](std::size_t index, std::uint64_t number) {
      Seat& seat = seats_[index];
      if (seat.branch.get() != &branch || number <= seat.served) return false;
      if (index == driver || backlog_.has_room(seat.bytes)) return true;
      seat.branch.reset();
      seat.served = number - 1;
      return false;
    };
    for (;;) {
      std::optional<Turn<Place>> turn = branch.reader->next(wants);
      if (!turn || turn->number == 0) return turn;
      Seat& seat = seats_[turn->seat];
      seat.served = turn->number;
      if (!turn->sample.error) seat.place = turn->after;
      if (turn->seat == driver) return turn;
      const std::size_t bytes = bytes_of(seat.queue.emplace_back(std::move(*turn)));
      seat.bytes += bytes;
      backlog_.add(bytes);
    }
  }

  /// Takes the nearest reader that has yet to pass the seat. A new one starts early enough for all
  /// the seats that have none.
  void attach(Seat& seat) {
    for (const Seat& other : seats_) {
      if (!other.branch || other.branch->reader->passed() > seat.served) continue;
      if (!seat.branch || seat.branch->reader->passed() < other.branch->reader->passed()) {
        seat.branch = other.branch;
      }
    }
    if (seat.branch) return;
    const auto is_waiting = [](const Seat& other) { return !other.gone && !other.branch; };
    const auto first = std::ranges::min_element(seats_, {}, [&](const Seat& other) {
      return std::pair(!is_waiting(other), other.place.count);
    });
    const auto branch = std::make_shared<Branch>(
        Branch{open_(first->place, static_cast<std::size_t>(first - seats_.begin()))});
    for (Seat& other : seats_) {
      if (is_waiting(other)) other.branch = branch;
    }
  }

  Open open_;
  Backlog backlog_;
  std::vector<Seat> seats_;
};

}  // namespace feedline::engine
