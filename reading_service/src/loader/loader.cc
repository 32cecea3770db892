#include "loader/loader.h"

#include <fmt/core.h>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "feedline/pipes/internal/exclusions.h"
#include "feedline/pipes/internal/source_counter.h"
#include "loader/state/excluding.h"
#include "loader/state/layout.h"
#include "loader/step_origins.h"
#include "stats/explain.h"

namespace feedline {
namespace {

using namespace loading;

/// The ticket of an iterator that has finished or failed.
constexpr std::uint64_t kEnded = ~std::uint64_t{0};

Value mask_of(const StepFacts& facts) {
  const Tensor valid = Tensor::empty(DType::kBool, {static_cast<std::int64_t>(facts.size)});
  for (std::uint64_t i = 0; i < facts.size; ++i) valid.data<bool>()[i] = i < facts.valid;
  return valid;
}

}  // namespace

Loader::Loader(const Pipe& pipe, LoaderOptions options)
    : planned_{pipe, plan_for(pipe, options)},
      options_(checked(std::move(options), *planned_.plan)),
      recorder_(planned_.plan),
      session_(options_),
      epoch_(options_.seed) {
  name_sources();
}

Loader::Snapshot Loader::snapshot() const {
  const Lock held = session_.lock();
  return {planned_, epoch_};
}

Layout Loader::layout_at(const PlannedPipe& planned, const Position& position) const {
  return lay_out(*planned.plan, options_.uneven, ranks(), planned.lanes, position);
}

std::uint64_t Loader::size() const {
  auto [planned, epoch] = snapshot();
  if (!epoch.in_epoch()) planned = refreshed(planned);
  const Position start = epoch.upcoming().start_of(epoch.upcoming().epoch);
  return count_steps(*planned.plan, layout_at(planned, start), start);
}

Stats Loader::stats() const {
  Stats stats;
  {
    const Lock held = session_.lock();
    stats = stats_;
    stats.bytes_sent = session_.bytes_sent(held);
  }
  recorder_.report(session_.executors(*snapshot().planned.plan), stats);
  return stats;
}

std::string Loader::explain() const {
  const PlannedPipe planned = refreshed(snapshot().planned);
  const std::size_t memory_limit = memory_limit_for(options_, ranks());
  const Layout layout = layout_at(planned, {});
  const engine::LaneRule rule{layout.lanes, snapshot().epoch.upcoming().version};
  return explain_layout(*planned.plan, layout, memory_limit) +
         stats::explain_stages(*planned.plan, session_.executors(*planned.plan)) +
         stats::explain_shares(*planned.plan, rule, layout.rank, layout.rule.world);
}

void Loader::set_epoch(std::uint64_t epoch) {
  const Lock held = session_.lock();
  epoch_.set_epoch(epoch);
}

void Loader::seed(std::uint64_t seed) {
  const Lock held = session_.lock();
  leave_early(held);
  epoch_.move_to({.seed = seed});
}

void Loader::skip(std::uint64_t steps) {
  if (steps == 0) return;
  if (!snapshot().epoch.in_epoch()) follow_buffers();
  const auto [planned, epoch] = snapshot();
  const Position& from = epoch.upcoming();
  const Position to = skip_ahead(*planned.plan, layout_at(planned, from).rule, from, steps);
  const Lock held = session_.lock();
  if (epoch_.skip_within(to, steps, planned.plan->indexed())) return;
  leave_early(held);
  epoch_.move_to(to);
}

State Loader::state_at(const PlannedPipe& planned, const Position& position) const {
  if (!planned.plan->indexed()) return {position, layout_at(planned, position).lanes};
  if (position.at_start()) return {position};
  const schedule::StepRule rule = layout_at(planned, position).rule;
  return {position, 0,
          rule.step_size(samples_left(*planned.plan, position, rule.lookahead())) == 0};
}

Value Loader::state() const {
  const auto [planned, epoch] = snapshot();
  return encode_state(*planned.plan, state_at(planned, epoch.current()));
}

void Loader::renumber(PlannedPipe& planned, const std::vector<std::uint32_t>& first_streams) {
  engine::PlanOptions options = planned.plan->options();
  if (std::exchange(options.first_streams, first_streams) == first_streams) return;
  planned.plan = engine::excluding(std::make_shared<engine::Plan>(planned.pipe, options),
                                   engine::excluded_by(*planned.plan));
}

Position Loader::restore(PlannedPipe& planned, const Value& value,
                         const LoadOptions& options) const {
  renumber(planned, {});
  State state = decode_state(planned.pipe, *planned.plan, value, options.strict);
  renumber(planned, state.first_streams);
  planned.plan = exclude_from(planned.plan, state, options.exclude);
  planned.lanes = state.lanes;
  check_fit(*planned.plan, layout_at(planned, state.position), state);
  if (!options.strict && !state.changes.empty()) {
    log(Notice::kChanged, "the loader goes on from a state of another pipe: " + state.changes);
  }
  return state.position;
}

void Loader::load_state(const Value& value, const LoadOptions& options) {
  PlannedPipe planned = refreshed(snapshot().planned);
  if (engine::as_first_released(planned.pipe.node()) != planned.pipe.node()) {
    planned.plan = plan_for(planned.pipe, options_, true);
    if (!began_under_first_release(*planned.plan, value)) {
      planned.plan = plan_for(planned.pipe, options_);
    }
  }
  const Position position = restore(planned, value, options);
  move_to(std::move(planned), position);
}

void Loader::set_pipe(const Pipe& pipe) {
  PlannedPipe next{pipe, plan_for(pipe, options_)};
  const LoaderOptions asked = checked(options_, *next.plan);
  if (asked.uneven != options_.uneven || asked.pin_memory != options_.pin_memory) {
    throw std::invalid_argument(
        "a later pipe cannot add fullsync() or pin_memory(). Give the loader those options.");
  }
  const auto [old, epoch] = snapshot();
  next.plan = inherit_exclusions(next.plan, *old.plan);
  // Like a saved state, this cannot tell apart two datasets in memory that are equally long.
  const bool same_sequence = old.plan->signature() == next.plan->signature() &&
                             old.plan->data() == next.plan->data() &&
                             old.plan->settings().lanes == next.plan->settings().lanes;
  if (same_sequence) next.lanes = old.lanes;
  Position position = epoch.next_start();
  if (position.at_start()) return move_to(std::move(next), position.start_of(position.epoch));
  const State state = state_at(old, position);
  position = same_sequence && !state.spent
                 ? restore(next, encode_state(*old.plan, state))
                 : position.start_of(position.epoch + (state.spent ? 1 : 0));
  move_to(std::move(next), position);
}

Loader::PlannedPipe Loader::refreshed(PlannedPipe planned) const {
  const bool is_old = planned.plan->options().first_release;
  const bool stays_old = is_old && !snapshot().epoch.next_start().at_start();
  if (planned.plan->outdated() || is_old != stays_old) {
    const std::vector<std::uint32_t> first_streams = planned.plan->options().first_streams;
    planned.plan = engine::excluding(plan_for(planned.pipe, options_, stays_old),
                                     engine::excluded_by(*planned.plan));
    renumber(planned, first_streams);
  }
  return planned;
}

void Loader::follow_buffers() {
  const auto [old, epoch] = snapshot();
  PlannedPipe fresh = refreshed(old);
  Position position = epoch.next_start();
  // A new epoch is the pipe's own, whatever course the last one took.
  if (!position.lanes || fresh.plan->versions() != old.plan->versions()) renumber(fresh, {});
  if (fresh.plan == old.plan) return;
  if (!position.at_start() && fresh.plan->versions() != old.plan->versions()) {
    if (!state_at(old, position).spent) {
      throw StateError(fmt::format(
          "the loader stands inside epoch {}, but its replay buffer has changed since. Update the "
          "buffer once that epoch has ended.",
          position.epoch));
    }
    position = position.start_of(position.epoch + 1);
  }
  move_to(std::move(fresh), position);
}

void Loader::move_to(PlannedPipe planned, const Position& position) {
  const Lock held = session_.lock();
  leave_early(held);
  epoch_.move_to(position);
  // The old pipe is destroyed after the lock is released, as that may wait for an interpreter.
  std::swap(planned_, planned);
  if (planned_.plan != planned.plan || planned_.lanes != planned.lanes)
    session_.cancel_feeder(held);
  if (planned_.plan == planned.plan) return;
  has_origins_ = false;
  recorder_.set_plan(planned_.plan);
  name_sources();
}

void Loader::name_sources() {
  sources_.clear();
  for (const std::string& name : engine::source_names(*planned_.plan)) {
    sources_.push_back(&stats_.sources[name]);
  }
}

std::optional<Value> Loader::next(std::uint64_t& ticket, Reading reading) {
  if (ticket == kEnded) return std::nullopt;
  const double asked = engine::steady_seconds();
  const bool is_first = ticket == 0;
  if (is_first) {
    follow_buffers();
    const Lock held = session_.lock();
    session_.check_open(held);
    leave_early(held);
    gatherer_.begin_epoch();
    ticket = epoch_.begin();
  }
  std::optional<Value> batch;
  try {
    batch = step(ticket, reading);
  } catch (...) {
    if (session_.in_forked_child()) throw;
    const Lock held = session_.lock();
    check_running(held, std::exchange(ticket, kEnded));
    epoch_.fail();
    session_.fail(held, epoch_.current().batches, std::current_exception());
  }
  recorder_.add_step(asked, is_first);
  if (!batch && reading == Reading::kTake) ticket = kEnded;
  return batch;
}

std::optional<Value> Loader::step(std::uint64_t ticket, Reading reading) {
  using Action = EpochState::Action;
  for (;;) {
    std::shared_ptr<Feeder> feeder;
    {
      const Lock held = session_.lock();
      if (epoch_.was_skipped_out(ticket)) return std::nullopt;
      check_running(held, ticket);
      if (epoch_.phase() == EpochState::Phase::kRunning) {
        feeder = session_.feeder(held, epoch_.current().batches);
      }
    }
    if (!feeder) {
      start(ticket);
      continue;
    }
    Delivery delivery = feeder->next();
    StepFacts& facts = delivery.facts;
    for (const auto& text : std::exchange(facts.skip_messages, {})) log(Notice::kSkipped, text);
    recorder_.add(std::exchange(delivery.measurements, {}));
    const bool is_step = facts.size > 0;
    const Value valid = is_step && options_.uneven == Uneven::kMask ? mask_of(facts) : Value();
    {
      const Lock held = session_.lock();
      check_running(held, ticket);
      const Action action = epoch_.receive(facts.after, is_step, reading);
      if (action == Action::kDiscard) continue;
      if (action == Action::kDeliver && reading == Reading::kPeek) {
        feeder->put_back(delivery);
      } else {
        count(facts);
        if (action == Action::kNextEpoch) continue;
        if (!is_step) session_.leave(held, fmt::format("has finished epoch {}", facts.after.epoch));
        has_origins_ |= is_step;
        if (is_step) gatherer_.note_step(*planned_.plan, delivery.batch, std::move(facts));
      }
    }
    if (!is_step) return std::nullopt;
    if (valid.is_none()) return std::move(delivery.batch);
    return Value::tuple({std::move(delivery.batch), feeder->place(valid)});
  }
}

void Loader::start(std::uint64_t ticket) {
  const auto [planned, position, is_jump] = [&] {
    const Lock held = session_.lock();
    // The peers agree on an iterator's first start. A jump in mid-loop does not concern them.
    return std::tuple(planned_, epoch_.current(), gatherer_.has_step());
  }();
  const Ranks ranks = session_.ranks(*planned.plan);
  const Layout layout = lay_out(*planned.plan, options_.uneven, ranks, planned.lanes, position);
  auto feeder = session_.start(planned.pipe, planned.plan, ranks, layout, position, !is_jump);
  const Lock held = session_.lock();
  check_running(held, ticket);
  session_.adopt(held, std::move(feeder));
  epoch_.start(layout.rule.full());
  gatherer_.set_layout(layout);
  if (!planned.plan->indexed()) planned_.lanes = layout.lanes;
}

void Loader::count(const StepFacts& facts) {
  stats_.steps += facts.size > 0 ? 1 : 0;
  stats_.samples += facts.valid;
  stats_.padded += facts.size - facts.valid;
  stats_.skipped += facts.skipped;
  stats_.dropped += facts.dropped;
  stats_.moved += facts.moved;
  for (std::size_t i = 0; i < facts.sources.size(); ++i) *sources_[i] += facts.sources[i];
}

Value Loader::origins() const {
  const auto [plan, layout, step] = [&] {
    const Lock held = session_.lock();
    if (!has_origins_ || !gatherer_.has_step()) {
      throw Error("origins() tells where the running step came from, and none was delivered yet");
    }
    return std::tuple(planned_.plan, gatherer_.layout(), gatherer_.step());
  }();
  return origins_of(*plan, layout, step);
}

Value Loader::gather(const Value& outputs) {
  auto [call, peers, in_epoch] = [&] {
    const Lock held = session_.lock();
    session_.check_open(held);
    return std::tuple{gatherer_.next_call(), session_.peers(held, "call gather()"),
                      epoch_.in_epoch()};
  }();
  Value combined = call.gather(outputs, peers, in_epoch);
  const Lock held = session_.lock();
  gatherer_.learn_from(call);
  return combined;
}

void Loader::check_running(const Lock& held, std::uint64_t ticket) const {
  if (epoch_.is_running(ticket)) return;
  session_.check_open(held);
  throw Error(
      "this iterator is no longer valid: a newer one has started, or the loader's seed or position "
      "was changed");
}

void Loader::leave_early(const Lock& held) {
  if (!epoch_.in_epoch()) return;
  session_.leave(held, fmt::format("left epoch {} early, by a break or an exception in its loop",
                                   epoch_.current().epoch));
  epoch_.leave();
}

void Loader::drop(std::uint64_t ticket) noexcept {
  if (session_.in_forked_child()) return;
  if (const Lock held = session_.lock(); epoch_.is_running(ticket)) leave_early(held);
}

void Loader::shutdown() {
  if (!session_.in_forked_child()) {
    const Lock held = session_.lock();
    leave_early(held);
    session_.close(held);
  }
  session_.release();
}

}  // namespace feedline
