// How a loader comes by its plan, and by another when its pipe or a replay buffer changes.

#include <fmt/core.h>

#include "feedline/core/errors.h"
#include "loader/loader.h"
#include "loader/steps/source_counter.h"

namespace feedline {
namespace {

using namespace loading;

engine::PlanPtr plan_for(const Pipe& pipe, const LoaderOptions& options) {
  return std::make_shared<engine::Plan>(
      pipe, engine::PlanOptions{options.on_error == OnError::kSkip, options.tensors});
}

LoaderOptions checked(LoaderOptions options, const engine::Plan& plan) {
  const auto expect = [](bool holds, const char* message) {
    if (!holds) throw std::invalid_argument(message);
  };
  expect(options.prefetch >= 0, "prefetch must be at least 0");
  expect(options.max_errors >= 0, "max_errors must be at least 0");
  const double share = options.max_error_share.value_or(0);
  expect(share >= 0 && share < 1,
         "max_errors must be a whole number, or a share from 0 to below 1");
  expect(options.memory_limit.value_or(1) > 0, "memory_limit must be above 0 bytes, or None");
  expect(!options.timeout || *options.timeout > 0, "timeout must be above 0, or None");
  expect(plan.sharded() || !options.reading_service || !options.reading_service->distributes(),
         "a distributed reading service needs a pipe with a sharding_filter(), or every rank would "
         "get every sample");
  const engine::Settings& settings = plan.settings();
  options.pin_memory = options.pin_memory || settings.pin_memory;
  gpu::Destination::parse(options);
  if (settings.fullsync) {
    expect(options.uneven == Uneven::kBalance || options.uneven == Uneven::kDrop,
           "the pipe's fullsync() means uneven=\"drop\", but the loader names another policy");
    options.uneven = Uneven::kDrop;
  }
  return options;
}

}  // namespace

Loader::Loader(const Pipe& pipe, LoaderOptions options)
    : course_{pipe, plan_for(pipe, options)},
      options_(checked(std::move(options), *course_.plan)),
      recorder_(course_.plan),
      current_{.seed = options_.seed},
      coming_(current_) {
  name_sources();
}

Loader::Course Loader::course() const {
  const Lock held = lock();
  return course_;
}

Loader::Course Loader::fresh_course() const {
  Course fresh = course();
  if (fresh.plan->outdated()) fresh.plan = plan_for(fresh.pipe, options_);
  return fresh;
}

void Loader::change_course(const Lock& held, Course& course) {
  if (course.plan == course_.plan) return;
  leave_early(held);
  if (feeder_) feeder_->cancel();
  std::swap(course_, course);
  recorder_.set_plan(course_.plan);
  name_sources();
}

void Loader::name_sources() {
  sources_.clear();
  for (const std::string& name : source_names(*course_.plan)) {
    sources_.push_back(&stats_.sources[name]);
  }
}

void Loader::follow_buffers() {
  Course fresh = fresh_course();
  Lock held = lock();
  const engine::PlanPtr old = course_.plan;
  if (fresh.plan == old) return;
  Position position = coming_;
  held.unlock();
  if (!position.at_start() && fresh.plan->recalls() != old->recalls()) {
    if (!state_at(*old, position).spent) {
      throw StateError(fmt::format(
          "the loader stands inside epoch {}, but its replay buffer has changed since. Update the "
          "buffer once that epoch has ended.",
          position.epoch));
    }
    position = position.start_of(position.epoch + 1);
  }
  held.lock();
  change_course(held, fresh);
  current_ = coming_ = position;
  held.unlock();
}

void Loader::set_pipe(const Pipe& pipe) {
  Course next{pipe, plan_for(pipe, options_)};
  const LoaderOptions asked = checked(options_, *next.plan);
  if (asked.uneven != options_.uneven || asked.pin_memory != options_.pin_memory) {
    throw std::invalid_argument(
        "a later pipe cannot add fullsync() or pin_memory(). Give the loader those options.");
  }
  Lock held = lock();
  const engine::PlanPtr old = course_.plan;
  const Position position = coming_;
  const std::uint64_t lanes = lanes_;
  held.unlock();

  // A state cannot tell two datasets in memory apart if they are equally long, and nor can this.
  const bool same_sequence = old->signature() == next.plan->signature() &&
                             old->data() == next.plan->data() &&
                             old->settings().lanes == next.plan->settings().lanes;
  State state{position.start_of(position.epoch), same_sequence ? lanes : 0};
  if (!position.at_start()) {
    const State restored = state_at(*old, position);
    if (restored.spent) {
      ++state.position.epoch;
    } else if (same_sequence) {
      state = fitted(*next.plan, encode_state(*old, restored));
    }
  }
  held.lock();
  change_course(held, next);
  current_ = coming_ = state.position;
  lanes_ = state.lanes;
  held.unlock();
}

}  // namespace feedline
