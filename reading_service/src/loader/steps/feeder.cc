#include "loader/steps/feeder.h"

#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "loader/steps/bad_samples.h"

namespace feedline::loading {
namespace {

constexpr auto kPollInterval = std::chrono::milliseconds(50);

/// How much of an executor's start does not count against the timeout.
constexpr auto kTimeToStart = std::chrono::seconds(60);

engine::Executor& executor_for_steps(Runtime& runtime, const Layout& layout) {
  const engine::Plan& plan = *runtime.plan();
  return stats::steps_have_work(plan) || layout.spine != plan.spine() ? runtime.executor()
                                                                      : runtime.local();
}

/// A loop may change the user's objects between epochs. And ranks that exchange, as those with
/// groups to split may next time, agree on each epoch first.
bool may_go_on(const engine::Plan& plan, const Layout& layout) {
  const bool exchanges = !plan.indexed() && layout.rule.world > 1 &&
                         (!layout.independent || plan.groups() != engine::kNoStage);
  return !plan.any(&engine::Traits::calls_user) && !exchanges;
}

}  // namespace

Feeder::Feeder(std::shared_ptr<Runtime> runtime, FeederOptions options, Position start,
               std::shared_ptr<Feeder> previous)
    : runtime_(std::move(runtime)),
      options_(std::move(options)),
      queue_(std::make_shared<StepQueue>(
          runtime_->plan(), executor_for_steps(*runtime_, options_.layout), runtime_->prefetcher(),
          options_.prefetch, runtime_->budget())),
      goes_on_(runtime_->pool().size() > 0 && may_go_on(*runtime_->plan(), options_.layout)),
      start_(start),
      current_start_(std::move(start)),
      current_epoch_(start_.epoch) {
  if (runtime_->pool().size() == 0) return;
  thread_ = std::thread([this, previous = std::move(previous)]() mutable {
    pthread_setname_np(pthread_self(), "feedline-feeder");
    previous.reset();
    feed();
  });
}

Feeder::~Feeder() {
  cancel();
  if (thread_.joinable()) thread_.join();
}

void Feeder::cancel() {
  queue_->cancel();
  const std::lock_guard lock(mutex_);
  proceeded_.notify_all();
}

void Feeder::feed() {
  while (produce() && goes_on_) {
    // Go no further than one epoch ahead.
    std::unique_lock lock(mutex_);
    proceeded_.wait(lock, [&] {
      return current_epoch_ >= start_.epoch || queue_->cancellation()->cancelled();
    });
    start_ = start_.start_of(start_.epoch + 1);
    produced_all_ = false;
  }
}

/// Adds steps until the epoch ends, or, on the consumer's thread, until there is no room. Returns
/// whether it reached the end without an error.
bool Feeder::produce() {
  try {
    while (!produced_all_) {
      if (runtime_->pool().size() > 0) {
        queue_->wait_for_room();
      } else if (!queue_->has_room()) {
        return false;
      }
      const engine::Meter::Shift shift(*meter_);
      if (!source_) open(start_);
      produced_all_ = !add_steps();
    }
    source_.reset();
    return true;
  } catch (...) {
    queue_->add({{}, {.error = std::current_exception()}});
    source_.reset();
    produced_all_ = true;
    return false;
  }
}

void Feeder::open(const Position& start) {
  if (runtime_->plan()->indexed()) {
    source_ = indexed_steps(*runtime_->plan(), options_.layout, start);
    return;
  }
  engine::Run run{.plan = runtime_->plan(),
                  .executor = &runtime_->executor(),
                  .post = [pool = &runtime_->pool()](auto work) { pool->post(std::move(work)); },
                  .threads = runtime_->pool().size(),
                  .cancellation = queue_->cancellation(),
                  .key = engine::epoch_key(start.seed, start.epoch),
                  .rank = options_.rank,
                  .epoch = start.epoch,
                  .version = start.version,
                  .budget = runtime_->budget(),
                  .reject = {},
                  .turn = runtime_->local().turn(),
                  .waiting_in = &waiting_in_,
                  .meter = meter_};
  Peers peers;
  if (options_.layout.rule.world > 1) {
    peers = {runtime_->channel.get(), options_.run, [this] { return peer_waiter(); }};
  }
  source_ =
      stream_steps(std::move(run), options_.layout, start, std::move(peers), options_.max_errors);
}

/// Adds one task's worth of steps. Returns false at the epoch's end.
bool Feeder::add_steps() {
  const engine::Plan& plan = *runtime_->plan();
  const engine::Budget& budget = *runtime_->budget();
  // Buffers that wait for reuse may be of sizes that never come again.
  if (BufferPool::global().idle_bytes() > budget.limit() / 2) BufferPool::global().trim();
  engine::Task task{.top = plan.root(),
                    .bottom = options_.layout.spine,
                    .key = engine::epoch_key(start_.seed, start_.epoch),
                    .rank = options_.rank,
                    .epoch = start_.epoch};
  std::vector<StepFacts> steps;
  std::size_t bytes = 0;
  std::optional<StepFacts> end;
  std::exception_ptr failure;
  try {
    const std::uint64_t wanted =
        std::max<std::uint64_t>(queue_->wanted_samples() / plan.batch_size(), 1);
    do {
      StepFacts facts = source_->next(task);
      if (facts.size == 0) {
        end = std::move(facts);
        break;
      }
      if (plan.batch() != engine::kNoStage) task.steps.push_back({facts.number, facts.size});
      bytes += facts.bytes;
      steps.push_back(std::move(facts));
    } while (steps.size() < wanted && bytes < budget.task_bytes() && source_->ready());
  } catch (...) {
    failure = std::current_exception();
  }
  if (!steps.empty()) queue_->add(std::move(steps), std::move(task), meter_->flush());
  if (failure) std::rethrow_exception(failure);
  if (end) {
    queue_->add({{std::move(*end)}, {}, {meter_->flush()}});
    return false;
  }
  source_->work_ahead();
  return true;
}

/// A peer is late only while this rank's consumer waits too: all may pause together for any time.
PeerChannel::Waiter Feeder::peer_waiter() {
  return [this, start = Clock::now()](const std::vector<int>& missing) {
    queue_->cancellation()->check();
    if (runtime_->pool().size() == 0 && options_.poll) options_.poll();
    waited_for_peer_at_ = Clock::now();
    awaited_peer_ = missing.front();
    const double limit =
        std::min(options_.peer_timeout, options_.timeout.value_or(options_.peer_timeout));
    const Clock::time_point since = std::max(start, consumer_waits_since_.load());
    if (since != Clock::time_point::max() && seconds_since(since) > limit) {
      throw_stalled(missing, limit, "send its part of the next steps");
    }
  };
}

Steps Feeder::wait_for_steps() {
  const Clock::time_point since = Clock::now();
  Clock::time_point started = since;
  std::string activity;
  bool warned = false;
  consumer_waits_since_ = since;
  for (;;) {
    if (runtime_->pool().size() == 0) produce();
    auto steps = queue_->take(kPollInterval);
    if (!warned && (!steps || runtime_->pool().size() == 0))
      warned = warn_if_slow(seconds_since(since));
    if (steps) {
      consumer_waits_since_ = Clock::time_point::max();
      return std::move(*steps);
    }
    queue_->cancellation()->check();
    if (options_.poll) options_.poll();
    if (runtime_->executor().starting()) started = std::min(Clock::now(), since + kTimeToStart);
    if (!options_.timeout) continue;
    // Steps that share a task each have their own time, for as long as the task gets on.
    const std::string before = std::exchange(activity, runtime_->executor().activity());
    const double shared_time = *options_.timeout * (static_cast<double>(queue_->awaited()) - 1);
    if (before != activity && seconds_since(since) < shared_time) started = Clock::now();
    check_timeout(started);
  }
}

std::string Feeder::hold_up() const {
  if (std::string trouble = runtime_->executor().trouble(); !trouble.empty()) return trouble;
  std::string stuck = runtime_->executor().activity();
  if (stuck.empty() && seconds_since(waited_for_peer_at_) < 0.5) return {};
  if (const engine::StageId stage = waiting_in_; stuck.empty() && stage != engine::kNoStage) {
    stuck = "stage " + (*runtime_->plan())[stage].traits().name;
  }
  return stuck.empty() ? "the pipe is starting, or its stages drop every sample"
                       : "it is stuck in " + stuck;
}

void Feeder::check_timeout(Clock::time_point since) const {
  if (!options_.timeout || seconds_since(since) <= *options_.timeout) return;
  const std::string cause = hold_up();
  // A wait for a peer ends by itself, with an error that names the rank.
  if (cause.empty()) return;
  throw StepTimeoutError(fmt::format("no step arrived within the timeout of {} s on rank {}: {}",
                                     *options_.timeout, options_.rank, cause));
}

bool Feeder::warn_if_slow(double seconds) const {
  // Trouble with the executor does not pass by itself, so it is told sooner.
  if (seconds < options_.patience / 12) return false;
  if (seconds < options_.patience && runtime_->executor().trouble().empty()) return false;
  std::string cause = runtime_->pool().size() == 0 ? "stats() names the slowest stage" : hold_up();
  if (cause.empty()) cause = fmt::format("rank {} has not sent its part", awaited_peer_.load());
  warn(fmt::format(
      "rank {} has waited {:.0f} s for one step: {}.{}", options_.rank, seconds, cause,
      options_.timeout ? "" : " Give DataLoader a timeout to make such a wait an error."));
  return true;
}

Delivery Feeder::next() {
  if (runtime_->prefetcher()) runtime_->prefetcher()->reclaim(options_.poll);
  if (taken_ >= steps_.facts.size()) {
    steps_ = wait_for_steps();
    taken_ = 0;
    // An error is not kept: a Python exception comes to hold the frames that hold this loader.
    if (steps_.result.error) std::rethrow_exception(std::exchange(steps_, {}).result.error);
  }
  Delivery delivery{std::move(steps_.facts[taken_++]), std::exchange(steps_.measurements, {})};
  const Position& after = delivery.facts.after;
  saw_end_ = delivery.facts.size == 0;
  at_end_ =
      saw_end_ ||
      (runtime_->plan()->indexed() &&
       options_.layout.rule.step_size(runtime_->plan()->length(1).count - after.samples) == 0);
  if (saw_end_) return delivery;
  engine::Sample& batch = steps_.result.samples.at(taken_ - 1);
  if (batch.error) {
    at_end_ = false;
    const std::exception_ptr error = std::exchange(steps_, {}).result.samples[taken_ - 1].error;
    // This is a stage after the one that makes the steps, so skipping is no remedy.
    if (runtime_->plan()->options().skip_errors) std::rethrow_exception(error);
    raise_bad_sample(error);
  }
  delivery.batch = std::move(batch.value);
  if (const auto& prefetcher = runtime_->prefetcher(); prefetcher && prefetcher->sends()) {
    delivery.batch = prefetcher->deliver(delivery.batch);
    send_ahead(*prefetcher);
  }
  return delivery;
}

void Feeder::send_ahead(gpu::Prefetcher& prefetcher) {
  std::uint64_t left = options_.prefetch;
  const auto send = [&](engine::Samples& batches, std::size_t next) {
    for (; next < batches.size() && left > 0; ++next, --left) {
      batches[next].value = prefetcher.send(batches[next].value);
    }
  };
  send(steps_.result.samples, taken_);
  for (const auto& steps : queue_->peek(left)) send(steps->result.samples, 0);
}

Value Feeder::place(const Value& extra) const {
  const auto& prefetcher = runtime_->prefetcher();
  return prefetcher ? prefetcher->deliver(prefetcher->pin(extra)) : extra;
}

bool Feeder::proceed_to(const Position& start) {
  if (!is_at_epoch_end() || queue_->cancellation()->cancelled() || !start.at_start() ||
      start.seed != current_start_.seed || start.epoch != current_start_.epoch + 1) {
    return false;
  }
  while (!saw_end_) next();
  at_end_ = saw_end_ = false;
  current_start_ = start;
  const std::lock_guard lock(mutex_);
  current_epoch_ = start.epoch;
  proceeded_.notify_all();
  return true;
}

}  // namespace feedline::loading
