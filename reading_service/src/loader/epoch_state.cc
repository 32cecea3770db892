#include "loader/epoch_state.h"

#include <utility>

namespace feedline::loading {

std::uint64_t EpochState::begin() {
  phase_ = Phase::kStarting;
  current_ = std::exchange(next_start_, next_start_.start_of(next_start_.epoch + 1));
  to_discard_ = 0;
  return ++ticket_;
}

void EpochState::start(std::uint64_t step_size) {
  phase_ = Phase::kRunning;
  step_size_ = step_size;
}

EpochState::Action EpochState::receive(const Position& after, bool is_step, Reading reading) {
  // The loop has gone on, so a set_epoch() that named the running epoch was meant for this loop.
  if (next_start_.epoch == current_.epoch) next_start_ = current_.start_of(current_.epoch + 1);
  if (phase_ == Phase::kStarting) return Action::kDiscard;
  if (to_discard_ > 0) {
    // The steps that this epoch lacks are skipped in the next one.
    if (is_step) current_ = after;
    Position& skipping = is_step ? current_ : next_start_;
    skipping.skip_steps = is_step ? --to_discard_ : std::exchange(to_discard_, 0);
    skipping.skip_size = step_size_;
    if (is_step) return Action::kDiscard;
  }
  if (!is_step && after.skip_steps > 0 && after.samples > 0) {
    phase_ = Phase::kStarting;
    current_ = after.start_of(after.epoch + 1);
    current_.skip_steps = after.skip_steps;
    current_.skip_size = after.skip_size;
    next_start_ = after.start_of(after.epoch + 2);
    return Action::kNextEpoch;
  }
  if (reading == Reading::kTake) {
    current_ = is_step ? after : next_start_;
    if (!is_step) leave();
  }
  return Action::kDeliver;
}

void EpochState::fail() {
  // No feeder started at this position, so the next iterator tries it again.
  if (phase_ == Phase::kStarting) next_start_ = current_;
  leave();
}

void EpochState::set_epoch(std::uint64_t epoch) {
  if (in_epoch() || epoch != next_start_.epoch) next_start_ = next_start_.start_of(epoch);
  if (!in_epoch()) current_ = next_start_;
}

void EpochState::move_to(const Position& position) {
  leave();
  current_ = next_start_ = position;
}

bool EpochState::skip_within(const Position& position, std::uint64_t steps, bool can_jump) {
  if (!in_epoch() || position.epoch != current_.epoch) {
    skipped_out_ = in_epoch() ? ticket_ : 0;
    return false;
  }
  current_ = position;
  if (can_jump) phase_ = Phase::kStarting;
  if (phase_ == Phase::kRunning) to_discard_ += steps;
  return true;
}

}  // namespace feedline::loading
