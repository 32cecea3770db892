// A loader's position, and what it tells about itself.

#include "loader/loader.h"

#include <fmt/core.h>

#include "feedline/core/errors.h"
#include "feedline/reading_service/distributed.h"
#include "stats/explain.h"

namespace feedline {

using namespace loading;

Loader::~Loader() { shutdown(); }

Loader::Lock Loader::lock() const {
  if (in_forked_child()) {
    throw Error(
        "this loader was started before fork(), and works only in the parent. Make a new "
        "DataLoader in this process.");
  }
  return Lock(mutex_);
}

Ranks Loader::ranks() const {
  if (const Lock held = lock(); ranks_) return *ranks_;
  auto found = options_.reading_service ? options_.reading_service->ranks() : std::nullopt;
  Ranks ranks = found ? std::move(*found) : DistributedReadingService().ranks().value();
  if (ranks.rank < 0 || ranks.rank >= ranks.world_size) {
    throw std::invalid_argument(
        fmt::format("there is no rank {} in a world of {}", ranks.rank, ranks.world_size));
  }
  ranks.timeout = course().plan->settings().peer_timeout.value_or(ranks.timeout);
  return ranks;
}

Layout Loader::layout_at(const engine::Plan& plan, const Position& position) const {
  const Ranks found = ranks();
  const Lock held = lock();
  return lay_out(plan, options_.uneven, found, lanes_, position);
}

std::uint64_t Loader::epoch() const {
  const Lock held = lock();
  return running_ != 0 ? current_.epoch : coming_.epoch;
}

std::uint64_t Loader::size() const {
  Lock held = lock();
  const bool in_epoch = running_ != 0;
  held.unlock();
  const engine::PlanPtr plan = (in_epoch ? course() : fresh_course()).plan;
  return count_steps(*plan, layout_at(*plan, {}));
}

void Loader::set_epoch(std::uint64_t epoch) {
  const Lock held = lock();
  if (running_ != 0 || epoch != coming_.epoch) coming_ = coming_.start_of(epoch);
  if (running_ == 0) current_ = coming_;
}

void Loader::seed(std::uint64_t seed) {
  const Lock held = lock();
  leave_early(held);
  current_ = coming_ = {.seed = seed};
}

Loader::Position Loader::skipped(const engine::Plan& plan, Position position,
                                 std::uint64_t steps) const {
  const Layout layout = layout_at(plan, position);
  const schedule::StepRule& rule = layout.rule;
  if (!plan.indexed()) {
    position.skip_steps += steps;
    position.skip_size = rule.full();
    return position;
  }
  const std::uint64_t length = plan.length(1).count;
  const std::uint64_t per_epoch = rule.advance(length, length).steps;
  auto stretch = rule.advance(length - position.samples, steps);
  if (stretch.steps < steps && per_epoch > 0) {
    const std::uint64_t beyond = steps - stretch.steps - 1;
    position = position.start_of(position.epoch + 1 + beyond / per_epoch);
    stretch = rule.advance(length, beyond % per_epoch + 1);
  }
  position.samples += stretch.samples;
  position.batches += stretch.steps * rule.world;
  return position;
}

void Loader::skip(std::uint64_t steps) {
  if (steps == 0) return;
  Lock held = lock();
  const bool in_epoch = running_ != 0;
  const Position from = in_epoch ? current_ : coming_;
  held.unlock();
  if (!in_epoch) follow_buffers();
  const engine::PlanPtr plan = course().plan;
  const Position to = skipped(*plan, from, steps);
  held.lock();
  if (running_ != 0 && to.epoch == from.epoch) {
    current_ = to;
    // An indexed pipe jumps. A stream, which may not be able to start again, runs on.
    if (plan->indexed()) needs_start_ = true;
    if (!needs_start_) unwanted_ += steps;
    return;
  }
  skipped_out_ = running_;
  leave_early(held);
  current_ = coming_ = to;
}

Value Loader::state() const {
  Lock held = lock();
  const Position position = current_;
  const engine::PlanPtr plan = course_.plan;
  held.unlock();
  return encode_state(*plan, state_at(*plan, position));
}

State Loader::state_at(const engine::Plan& plan, const Position& position) const {
  if (!plan.indexed()) return {position, layout_at(plan, position).lanes};
  if (position.at_start()) return {position};
  const std::uint64_t left = plan.length(1).count - position.samples;
  return {position, 0, layout_at(plan, position).rule.step_size(left) == 0};
}

State Loader::fitted(const engine::Plan& plan, const Value& value) const {
  State state = decode_state(plan, value);
  check_fit(plan, lay_out(plan, options_.uneven, ranks(), state.lanes, state.position), state);
  return state;
}

void Loader::load_state(const Value& value) {
  Course fresh = fresh_course();
  const State state = fitted(*fresh.plan, value);
  const Lock held = lock();
  leave_early(held);
  change_course(held, fresh);
  if (feeder_ && state.lanes != lanes_) feeder_->cancel();
  current_ = coming_ = state.position;
  lanes_ = state.lanes;
}

Stats Loader::stats() const {
  Lock held = lock();
  Stats stats = stats_;
  if (runtime_ && runtime_->channel) stats.bytes_sent += runtime_->channel->bytes_sent();
  const std::optional<stats::ExecutorInfo> executors = executors_;
  held.unlock();
  recorder_.report(executors ? *executors : executors_for(options_, ranks()), stats);
  return stats;
}

void Loader::start_trace(const std::string& path) { recorder_.start_trace(path, ranks().rank); }

std::string Loader::explain() const {
  const engine::PlanPtr plan = fresh_course().plan;
  Lock held = lock();
  const std::optional<stats::ExecutorInfo> executors = executors_;
  held.unlock();
  return explain_layout(*plan, layout_at(*plan, {}), memory_limit_for(options_, ranks())) +
         stats::explain_stages(*plan, executors ? *executors : executors_for(options_, ranks()));
}

}  // namespace feedline
