#include "loader/streams/lane_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <span>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "feedline/pipes/internal/adjustable.h"
#include "feedline/pipes/internal/gates.h"
#include "feedline/pipes/internal/groups.h"

namespace feedline::loading {

using End = schedule::LaneCount::End;

LaneReader::LaneReader(const engine::Context& context, const LanePosition& start,
                       std::size_t window_bytes, bool splits)
    : run_(&context.run()),
      lane_(context.lane),
      hold_(engine::Hold::needed(run_->budget, "The input of one step",
                                 "Use a smaller batch_size, fewer lanes, or smaller samples.")),
      window_bytes_(window_bytes),
      known_(start.taken),
      splits_(splits),
      keeps_receipts_(engine::ledger_root(*run_->plan) != engine::kNoStage),
      begun_(start.begun) {
  try {
    if (run_->gates) run_->gates->load(lane_.index, start.gates);
    // Even a dry lane is opened, as a source that lanes share waits for all of them to join.
    engine::CursorPtr cursor = engine::open_lane(context, start.states, start.mark);
    if (start.mark.from.is_none() && start.taken == 0) report_.start = cursor->save();
    input_.emplace(context.run(), context.stage(), std::move(cursor));
    input_->restore(start.mark);
    if (start.dry) input_.reset();
  } catch (const TypeError& wrong) {
    failure_ = std::make_exception_ptr(
        StateError(std::string("a position in the state is damaged: ") + wrong.what()));
    input_.reset();
  } catch (...) {
    fail();
  }
}

void LaneReader::close() {
  if (input_) report_.trail = input_->mark(~std::uint64_t{0}).trail;
  input_.reset();
}

void LaneReader::fail() {
  try {
    throw;
  } catch (const engine::Cancelled&) {
    throw;
  } catch (const engine::OverBudget&) {
    throw;
  } catch (...) {
    failure_ = std::current_exception();
    close();
  }
}

bool LaneReader::reached(LaneGoal goal) const {
  if (!input_ || known_ >= goal.wanted) return true;
  return known_ >= goal.needed && (hold_.bytes() > window_bytes_ || !run_->budget->has_room());
}

void LaneReader::read(LaneGoal goal, std::uint64_t most) {
  try {
    if (input_ && input_->is_unchecked() && !reached(goal)) reread();
    for (const std::uint64_t start = known_; known_ - start < most && !reached(goal);) {
      const std::uint64_t left = std::min(goal.wanted - known_, most - (known_ - start));
      read_run(run_->budget->has_room(engine::Cursor::kRunBytes) ? left : 1);
      // A source that lanes share keeps what the others have yet to read.
      if (run_->lanes_here > 1 && !run_->budget->has_room()) break;
    }
  } catch (...) {
    fail();
  }
}

/// After a resume, no sample is delivered until all that are read again match the saved digest.
void LaneReader::reread() {
  try {
    while (input_ && input_->is_unchecked()) read_run(1);
  } catch (const StateError&) {
    known_ -= held();
    forget();
    report_.sizes.clear();
    report_.receipts.clear();
    throw;
  }
}

void LaneReader::read_run(std::uint64_t most) {
  if (taken_ >= held()) {
    read_.erase(read_.begin(), read_.begin() + static_cast<std::ptrdiff_t>(taken_));
    taken_ = 0;
  }
  const std::size_t first = read_.size();
  bool goes_on = false;
  try {
    goes_on = input_->read(read_, most);
  } catch (...) {
    enter(first);
    throw;
  }
  enter(first);
  if (!goes_on) close();
}

/// Takes note of the samples that have come in, from `first` on.
void LaneReader::enter(std::size_t first) {
  const auto fresh = std::span(read_).subspan(first);
  if (!fresh.empty() && std::exchange(is_first_, false) && begun_ > 0) {
    if (begun_ >= engine::count_members(fresh[0])) {
      read_.resize(first);
      engine::refuse_reread(*run_, run_->plan->groups());
    }
    engine::split_off(fresh[0], begun_);
  }
  for (engine::Sample& sample : fresh) {
    if (splits_) report_.sizes.push_back(engine::count_members(sample));
    if (keeps_receipts_) {
      const engine::Receipt receipt = std::move(sample.receipt);
      report_.receipts.push_back(receipt.empty() ? Value() : *receipt);
    }
  }
  known_ += fresh.size();
  hold_.add(engine::bytes_of(fresh));
}

void LaneReader::forget() {
  read_.clear();
  taken_ = 0;
}

LaneReport LaneReader::report() {
  report_.states = engine::save_lane_states(*run_, lane_.index);
  if (run_->gates) report_.gates = run_->gates->save(lane_.index);
  try {
    if (input_) report_.trail = input_->mark(~std::uint64_t{0}).trail;
    if (input_) report_.mark = input_->mark();
  } catch (...) {
    fail();
  }
  report_.known = known_;
  report_.end = input_ ? End::kOpen : failure_ ? End::kFailed : End::kDry;
  if (failure_) report_.failure = message_of(failure_);
  return std::exchange(report_, {});
}

void LaneReader::take(std::uint64_t count, engine::Samples& out) {
  const auto oldest = std::span(read_).subspan(taken_, count);
  hold_.remove(count == held() ? hold_.bytes() : engine::bytes_of(oldest));
  if (begun_ > 0) engine::number_part(oldest[0], std::exchange(begun_, 0));
  if (out.empty() && count == read_.size()) {
    out.swap(read_);
    read_.reserve(count);
    return;
  }
  out.insert(out.end(), std::make_move_iterator(oldest.begin()),
             std::make_move_iterator(oldest.end()));
  taken_ += count;
}

engine::Sample LaneReader::take(const schedule::Piece& piece) {
  if (piece.ends_group) {
    engine::Samples rest;
    take(1, rest);
    return std::move(rest[0]);
  }
  hold_.remove(read_[taken_].bytes());
  engine::Sample part = engine::split_off(read_[taken_], piece.members);
  hold_.add(read_[taken_].bytes());
  engine::number_part(part, std::exchange(begun_, begun_ + piece.members));
  return part;
}

std::uint64_t LaneReader::count_rest(bool to_the_end) {
  std::uint64_t count = held();
  forget();
  if (!to_the_end) return count;
  if (failure_) std::rethrow_exception(failure_);
  // The other ranks have left their loops, and this lane may be far longer, or have no end.
  constexpr double kMostSeconds = 2;
  for (const double deadline = engine::steady_seconds() + kMostSeconds; input_; ++count) {
    if (input_->skip(1) == 0) break;
    if (engine::steady_seconds() < deadline) continue;
    warn(
        fmt::format("uneven=\"drop\" leaves out more of lane {} than can be counted in {} s, so "
                    "stats().dropped is too low. uneven=\"balance\" delivers every sample",
                    lane_.index, kMostSeconds));
    input_.reset();
  }
  return count;
}

}  // namespace feedline::loading
