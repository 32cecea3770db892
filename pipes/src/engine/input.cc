#include "feedline/pipes/internal/input.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"

namespace feedline::engine {
namespace {

const Value& mark_tag() {
  static const Value tag("+");
  return tag;
}

[[noreturn]] void misfit() {
  throw StateError(
      "a position in the state does not fit this pipe: it is damaged, or was saved "
      "from a pipe with other stages");
}

/// Whether a map, which may differ from run to run, can change what a user's generator yields.
bool maps_feed_generators(const Plan& plan) {
  std::vector<bool> mapped(plan.stages().size());
  for (StageId id = 0; id <= plan.spine(); ++id) {
    const Traits& traits = plan[id].traits();
    const bool after_map =
        std::ranges::any_of(plan[id].inputs, [&](StageId input) -> bool { return mapped[input]; });
    if (after_map && (traits.is<kind::Expand>() || traits.runs_reader())) return true;
    mapped[id] = after_map || traits.is<kind::Map>();
  }
  return false;
}

}  // namespace

Value Mark::encode() const { return with_trail({mark_tag(), skip, from}, trail); }

Mark Mark::decode(const Value& position) {
  if (!position.is_sequence() || position.as_list().empty() || position[0] != mark_tag()) {
    return {position};
  }
  const List& fields = fields_of(position, 3, 1);
  return {fields[2], count_of(fields[1]), trail_in(fields, 3)};
}

const List& fields_of(const Value& position, std::size_t size, std::size_t optional) {
  if (!position.is_sequence()) misfit();
  const List& fields = position.as_list();
  if (fields.size() < size || fields.size() > size + optional) misfit();
  return fields;
}

Value with_trail(List fields, const Trail& trail) {
  if (trail.size() > 0) fields.push_back(trail.encode());
  return fields;
}

Trail trail_in(const List& fields, std::size_t size, std::uint64_t first) {
  return Trail::decode(fields.size() > size ? fields[size] : Value(), first);
}

std::uint64_t count_of(const Value& field) {
  if (!field.is(Value::Kind::kInt) || field.as_int() < 0) misfit();
  return static_cast<std::uint64_t>(field.as_int());
}

bool Cursor::read(Samples& out, std::size_t /*most*/) {
  auto sample = next();
  if (sample) out.push_back(std::move(*sample));
  return sample.has_value();
}

std::uint64_t Cursor::skip(std::uint64_t count) {
  std::uint64_t skipped = 0;
  while (skipped < count && next()) ++skipped;
  return skipped;
}

void refuse_reread(const EpochRun& run, StageId stage) {
  throw StateError(fmt::format(
      "to resume, stage {} reads some samples again, and they are not the ones that it had when "
      "the state was saved. Going on would lose some and repeat others. The data has changed, or a "
      "function that selects, orders or groups samples has, or it draws from a global generator "
      "rather than from fl.rng(). Finish this epoch with the pipe as it was, or start the next "
      "with set_epoch().",
      (*run.plan)[stage].traits().name));
}

void check_reread(EpochRun& run, StageId stage, const Retrace& found, const Trail& expected) {
  const Likeness likeness = expected.size() == 0 ? Likeness::kSame : found.compare(expected);
  if (likeness == Likeness::kSame) return;
  if (likeness == Likeness::kOtherSamples ||
      (likeness == Likeness::kOtherContents && !maps_feed_generators(*run.plan))) {
    refuse_reread(run, stage);
  }
  if (std::exchange(run.doubts_resume, true)) return;
  warn(fmt::format(
      "to resume, stage {} reads some items again, and they differ from those that it had when the "
      "state was saved. That is harmless if they are only augmented or mapped differently. If they "
      "come in another order, this epoch loses some and repeats others. Draw random numbers from "
      "fl.rng(), or augment in a later map.",
      (*run.plan)[stage].traits().name));
}

const Mark& Input::mark(std::uint64_t stale) const {
  if (!resumed_ && here_.skip >= stale) here_ = {cursor_->save()};
  return here_;
}

void Input::restore(const Mark& mark) {
  if (!mark.from.is_none()) cursor_->restore(mark.from);
  here_ = mark;
  if (mark.skip > 0 || mark.trail.size() > 0) {
    resumed_ = std::make_unique<Resumed>(Resumed{mark.skip, mark.trail});
  }
}

bool Input::read(Samples& out, std::size_t most) {
  if (resumed_) {
    auto sample = next_resumed();
    if (sample) out.push_back(std::move(*sample));
    return sample.has_value();
  }
  const auto pass_new = [&, first = out.size()] {
    for (const Sample& sample : std::span(out).subspan(first)) here_.pass(sample);
  };
  try {
    const bool goes_on = cursor_->read(out, most);
    pass_new();
    return goes_on;
  } catch (...) {
    pass_new();
    throw;
  }
}

std::uint64_t Input::skip(std::uint64_t count) {
  std::uint64_t skipped = 0;
  if (resumed_) catch_up();
  while (resumed_ && skipped < count && next_resumed()) ++skipped;
  const std::uint64_t unseen = pass_over(count - skipped);
  here_.skip += unseen;
  return skipped + unseen;
}

std::uint64_t Input::pass_over(std::uint64_t count) {
  // A cursor that skips without reading cannot know which samples are bad, and so do not count.
  const bool may_be_bad = run_->plan->options().skip_errors || run_->gates;
  return may_be_bad ? cursor_->Cursor::skip(count) : cursor_->skip(count);
}

std::optional<Sample> Input::next_resumed() {
  catch_up();
  if (!resumed_) return next();
  auto sample = retrace();
  here_.pass(*sample);
  if (resumed_->found.trail().size() == resumed_->expected.size()) resumed_.reset();
  return sample;
}

/// The next of the samples that the restored trail covers.
std::optional<Sample> Input::retrace() {
  auto sample = cursor_->next();
  if (!sample) refuse_reread(*run_, stage_);
  resumed_->found.add(*sample);
  if (resumed_->found.trail().size() == resumed_->expected.size()) {
    check_reread(*run_, stage_, resumed_->found, resumed_->expected);
  }
  return sample;
}

void Input::catch_up() {
  const Rereading rereading(*run_);
  std::uint64_t& behind = resumed_->behind;
  const Trail& found = resumed_->found.trail();
  for (; behind > 0 && found.size() < resumed_->expected.size(); --behind) retrace();
  if (pass_over(behind) < behind) {
    throw StateError("the data ends before the position in the state, so it has changed");
  }
  behind = 0;
  here_.trail = found;
  if (found.size() == resumed_->expected.size()) resumed_.reset();
}

}  // namespace feedline::engine
