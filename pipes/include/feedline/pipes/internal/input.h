#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "feedline/pipes/internal/cursor.h"
#include "feedline/pipes/internal/trail.h"

namespace feedline::engine {

/// A place in a stream: a cursor's position, and how many samples to pass over from there. It lets
/// an operator that holds samples save where they came from instead.
struct Mark {
  /// None is the start.
  Value from{};
  std::uint64_t skip = 0;
  /// Of the samples after `from`, which a resume must find again. It usually covers `skip` of them.
  Trail trail{};

  /// Moves on by one sample.
  void pass(const Sample& sample) noexcept {
    if (trail.size() == skip++) trail.add(sample);
  }

  /// Gives up a trail that reaches beyond `skip`, since what follows there is expected to differ.
  void forget_beyond() noexcept {
    if (trail.size() > skip) trail = Trail();
  }

  /// Moves on by samples that are not at hand.
  Mark plus(std::uint64_t samples) const { return {from, skip + samples, trail}; }

  Value encode() const;

  /// A position that is no encoded mark is taken as one with nothing to skip. A state therefore
  /// still fits after a map is added to the pipe.
  static Mark decode(const Value& position);
};

/// Sets `EpochRun::rereads` while it exists, and `EpochRun::refills` if it `refills`.
class Rereading {
 public:
  explicit Rereading(EpochRun& run, bool active = true, bool refills = false)
      : run_(run), step_(active ? 1 : 0), outer_refills_(run.refills) {
    run_.rereads += step_;
    if (active || refills) run_.refills = refills;
  }
  ~Rereading() {
    run_.rereads -= step_;
    run_.refills = outer_refills_;
  }
  Rereading(const Rereading&) = delete;
  Rereading& operator=(const Rereading&) = delete;

 private:
  EpochRun& run_;
  int step_;
  bool outer_refills_;
};

/// An operator's input: the cursor of the stage before it, saved and restored by marks.
class Input {
 public:
  /// `stage` is the one that reads it, for messages.
  Input(EpochRun& run, StageId stage, CursorPtr cursor)
      : run_(&run), stage_(stage), cursor_(std::move(cursor)) {}

  /// Opens the input of `context`'s stage.
  explicit Input(const Context& context, std::size_t input = 0)
      : Input(context.run(), context.stage(), context.open_input(input)) {}

  std::optional<Sample> next() {
    if (resumed_) return next_resumed();
    auto sample = cursor_->next();
    if (sample) here_.pass(*sample);
    return sample;
  }

  /// As `Cursor::read`.
  bool read(Samples& out, std::size_t most);

  /// Discards up to `count` samples, and returns how many there were.
  std::uint64_t skip(std::uint64_t count);

  /// The place before the next sample. The cursor is asked for its position only if `stale` samples
  /// have passed since the last time.
  const Mark& mark(std::uint64_t stale = 1) const;

  /// Throws StateError, now or from `next`, if the mark does not fit or its samples have changed.
  void restore(const Mark& mark);

  /// Whether the restored mark's trail reaches further than it has been read.
  bool is_unchecked() const noexcept { return resumed_ != nullptr; }

 private:
  struct Resumed {
    std::uint64_t behind;
    Trail expected;
    Retrace found{};
  };

  std::optional<Sample> next_resumed();
  void catch_up();
  std::optional<Sample> retrace();
  std::uint64_t pass_over(std::uint64_t count);

  EpochRun* run_;
  StageId stage_;
  CursorPtr cursor_;
  mutable Mark here_;
  std::unique_ptr<Resumed> resumed_;
};

/// Throws StateError if what `stage` has read again is not what a state `expected`, and warns if it
/// may not be. An empty `expected` says nothing.
void check_reread(EpochRun& run, StageId stage, const Retrace& found, const Trail& expected);
[[noreturn]] void refuse_reread(const EpochRun& run, StageId stage);

/// The items of a saved position, which must be a list of `size`, or up to `optional` more. Throws
/// StateError.
const List& fields_of(const Value& position, std::size_t size, std::size_t optional = 0);

/// `fields` with `trail` as one more, unless it is empty. `trail_in` is the reverse, for a position
/// of `size` other fields.
Value with_trail(List fields, const Trail& trail);
Trail trail_in(const List& fields, std::size_t size, std::uint64_t first = 0);

/// A count in a saved position. Throws StateError.
std::uint64_t count_of(const Value& field);

}  // namespace feedline::engine
