#pragma once

#include <cstdint>

#include "loader/state/position.h"

namespace feedline::loading {

/// A loader's epoch state machine: its position, and which iterator may advance it. It is a plain
/// value with no side effects. An iterator is identified by the ticket that `begin` gave it.
class EpochState {
 public:
  enum class Phase : std::uint8_t {
    kIdle,      ///< no iterator is inside an epoch
    kStarting,  ///< one is, and needs a feeder that starts at `current()`
    kRunning,   ///< its feeder is making steps
  };

  enum class Reading : std::uint8_t { kTake, kPeek };

  /// What the iterator must do with a step or an epoch's end that the feeder gave it.
  enum class Action : std::uint8_t {
    kDeliver,    ///< return it to the caller
    kDiscard,    ///< `skip` has made it obsolete
    kNextEpoch,  ///< count it and go on, since a restored skip reaches into the next epoch
  };

  explicit EpochState(std::uint64_t seed) : current_{.seed = seed}, next_start_(current_) {}

  Phase phase() const noexcept { return phase_; }
  bool in_epoch() const noexcept { return phase_ != Phase::kIdle; }
  bool is_running(std::uint64_t ticket) const noexcept { return in_epoch() && ticket == ticket_; }

  /// Whether `skip` has moved past the end of this iterator's epoch.
  bool was_skipped_out(std::uint64_t ticket) const noexcept { return ticket == skipped_out_; }

  /// The position after the last step delivered, which is what a saved state holds.
  const Position& current() const noexcept { return current_; }
  /// Where the next iterator starts.
  const Position& next_start() const noexcept { return next_start_; }
  /// Where the next step comes from: `current()` inside an epoch, and otherwise `next_start()`.
  const Position& upcoming() const noexcept { return in_epoch() ? current_ : next_start_; }

  /// Starts an iterator, which invalidates any other. Returns its ticket, which is never 0.
  std::uint64_t begin();
  /// The feeder has started. A full step of its has `step_size` samples over all ranks.
  void start(std::uint64_t step_size);
  /// The feeder gave a step that ends at `after`, or, unless `is_step`, the epoch's end.
  Action receive(const Position& after, bool is_step, Reading reading);
  /// The running iterator was dropped, as by a `break`, or has thrown.
  void leave() noexcept { phase_ = Phase::kIdle; }
  void fail();

  /// As in DataLoader.
  void set_epoch(std::uint64_t epoch);
  /// Ends any running iterator. The next one starts at `position`.
  void move_to(const Position& position);
  /// `skip` moves `steps` steps ahead, to `position`. If that is inside the running epoch, this
  /// returns true and the iterator goes on: with a new feeder if the pipe `can_jump`, and otherwise
  /// by discarding as many steps. If it returns false, call `move_to(position)`.
  bool skip_within(const Position& position, std::uint64_t steps, bool can_jump);

 private:
  Phase phase_ = Phase::kIdle;
  Position current_;
  Position next_start_;
  std::uint64_t ticket_ = 0;  // the latest iterator's
  std::uint64_t skipped_out_ = 0;
  std::uint64_t to_discard_ = 0;  // steps of the running feeder
  std::uint64_t step_size_ = 0;
};

}  // namespace feedline::loading
