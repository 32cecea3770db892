#include "loader/epoch_state.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <array>
#include <functional>

namespace feedline::loading {
namespace {

using Event = std::function<void(EpochState&)>;
using Action = EpochState::Action;
using Reading = EpochState::Reading;

constexpr std::uint64_t kStepSize = 4;

Position at(std::uint64_t epoch, std::uint64_t samples, std::uint64_t skip_steps = 0) {
  return {.epoch = epoch, .samples = samples, .skip_steps = skip_steps, .skip_size = kStepSize};
}

/// "epoch:samples", and "+steps" for those still to skip.
std::string show(const Position& position) {
  EXPECT_TRUE(position.skip_steps == 0 || position.skip_size == kStepSize);
  return fmt::format("{}:{}{}", position.epoch, position.samples,
                     position.skip_steps > 0 ? fmt::format("+{}", position.skip_steps) : "");
}

/// The phase, the current position, and where the next iterator starts.
std::string show(const EpochState& state) {
  constexpr std::array kPhases{"idle", "starting", "running"};
  return fmt::format("{} {} {}", kPhases.at(static_cast<std::size_t>(state.phase())),
                     show(state.current()), show(state.next_start()));
}

Event receive(const Position& after, bool is_step, Action expected, Reading reading) {
  return [=](EpochState& state) { EXPECT_EQ(state.receive(after, is_step, reading), expected); };
}
Event step(const Position& after, Action expected = Action::kDeliver) {
  return receive(after, true, expected, Reading::kTake);
}
Event end(const Position& after, Action expected = Action::kDeliver) {
  return receive(after, false, expected, Reading::kTake);
}
Event peek(const Position& after, bool is_step, Action expected = Action::kDeliver) {
  return receive(after, is_step, expected, Reading::kPeek);
}
Event set_epoch(std::uint64_t epoch) {
  return [=](EpochState& state) { state.set_epoch(epoch); };
}
Event load(const Position& position) {
  return [=](EpochState& state) { state.move_to(position); };
}
Event skip(const Position& to, std::uint64_t steps, bool can_jump) {
  return [=](EpochState& state) {
    if (!state.skip_within(to, steps, can_jump)) state.move_to(to);
  };
}

TEST(EpochStateTest, EachSequenceOfEventsEndsInItsState) {
  const Event begin = &EpochState::begin;
  const Event leave = &EpochState::leave;
  const Event fail = &EpochState::fail;
  const Event start = [](EpochState& state) { state.start(kStepSize); };
  const Event one_step = [&](EpochState& state) {
    for (const Event& event : {begin, start, step(at(0, 4))}) event(state);
  };
  const Event skip_two = skip(at(0, 4, 2), 2, false);
  struct Row {
    const char* name;
    std::vector<Event> events;
    const char* state;
  };
  const std::vector<Row> rows{
      {"new", {}, "idle 0:0 0:0"},
      {"begun", {begin}, "starting 0:0 1:0"},
      {"a step", {one_step}, "running 0:4 1:0"},
      {"the end", {one_step, end(at(0, 4))}, "idle 1:0 1:0"},
      {"a peeked step", {one_step, peek(at(0, 8), true)}, "running 0:4 1:0"},
      {"a peeked end", {one_step, peek(at(0, 4), false)}, "running 0:4 1:0"},
      {"break", {one_step, leave}, "idle 0:4 1:0"},
      {"a second iterator", {one_step, begin}, "starting 1:0 2:0"},
      {"failure at the start", {load(at(2, 8)), begin, fail}, "idle 2:8 2:8"},
      {"failure later", {one_step, fail}, "idle 0:4 1:0"},
      {"a state loaded in the loop", {one_step, load(at(3, 8))}, "idle 3:8 3:8"},
      {"set_epoch of the restored epoch", {load(at(2, 8)), set_epoch(2)}, "idle 2:8 2:8"},
      {"set_epoch of another", {load(at(2, 8)), set_epoch(5)}, "idle 5:0 5:0"},
      {"set_epoch in the loop", {one_step, set_epoch(5), step(at(0, 8))}, "running 0:8 5:0"},
      {"set_epoch to repeat", {one_step, set_epoch(0), begin}, "starting 0:0 1:0"},
      {"set_epoch for this loop", {one_step, set_epoch(0), step(at(0, 8))}, "running 0:8 1:0"},
      {"a jump between loops", {skip(at(0, 8), 2, true)}, "idle 0:8 0:8"},
      {"a jump in the loop", {one_step, skip(at(0, 12), 2, true)}, "starting 0:12 1:0"},
      {"a step from before a jump",
       {one_step, skip(at(0, 12), 2, true), step(at(0, 8), Action::kDiscard)},
       "starting 0:12 1:0"},
      {"a jump out of the epoch", {one_step, skip(at(1, 4), 9, true)}, "idle 1:4 1:4"},
      {"a stream discards steps",
       {one_step, skip_two, step(at(0, 8), Action::kDiscard)},
       "running 0:8+1 1:0"},
      {"and then delivers again",
       {one_step, skip_two, step(at(0, 8), Action::kDiscard), step(at(0, 12), Action::kDiscard),
        step(at(0, 16))},
       "running 0:16 1:0"},
      {"a stream ends while it discards", {one_step, skip_two, end(at(0, 4))}, "idle 1:0+2 1:0+2"},
      {"a new iterator discards nothing",
       {one_step, skip_two, begin, start, step(at(1, 4))},
       "running 1:4 2:0"},
      {"a feeder that has yet to start does the skipping",
       {begin, skip(at(0, 0, 2), 2, false), start, step(at(0, 12))},
       "running 0:12 1:0"},
      {"a restored skip passes the end",
       {load(at(0, 0, 5)), begin, start, peek(at(0, 8, 3), false, Action::kNextEpoch)},
       "starting 1:0+3 2:0"},
      {"but not that of an empty epoch",
       {load(at(0, 0, 5)), begin, start, end(at(0, 0, 5))},
       "idle 1:0 1:0"},
  };
  for (const Row& row : rows) {
    SCOPED_TRACE(row.name);
    EpochState state(0);
    for (const Event& event : row.events) event(state);
    EXPECT_EQ(show(state), row.state);
  }
}

TEST(EpochStateTest, OnlyTheLatestIteratorRunsAndOneThatWasSkippedOutIsToldApart) {
  EpochState state(7);
  const std::uint64_t first = state.begin();
  const std::uint64_t second = state.begin();
  EXPECT_FALSE(state.is_running(first));
  EXPECT_TRUE(state.is_running(second));
  EXPECT_EQ(state.upcoming().seed, 7U);
  EXPECT_EQ(state.upcoming().epoch, 1U);

  skip(at(3, 4), 9, true)(state);
  EXPECT_FALSE(state.is_running(second));
  EXPECT_TRUE(state.was_skipped_out(second));
  EXPECT_FALSE(state.was_skipped_out(first));
}

}  // namespace
}  // namespace feedline::loading
