#include "loader/steps/feeder.h"

#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "feedline/pipes/internal/provenance.h"
#include "loader/steps/bad_samples.h"

namespace feedline::loading {
namespace {

constexpr auto kPollInterval = std::chrono::milliseconds(50);

/// How much of an executor's start does not count against the timeout.
constexpr double kSecondsToStart = 60;

double seconds_since(double start) { return engine::steady_seconds() - start; }

engine::Executor& executor_for_steps(Runtime& runtime, const Layout& layout) {
  const engine::Plan& plan = *runtime.plan();
  return schedule::steps_have_work(plan) || layout.spine != plan.spine() ? runtime.executor()
                                                                         : runtime.local();
}

/// Whether the next epoch may be read ahead. Not if the pipe calls user code, since the loop may
/// change the user's objects between epochs. And not if the ranks may exchange samples, since they
/// must agree on each epoch first.
bool may_go_on(const engine::Plan& plan, const Layout& layout) {
  const bool exchanges = !plan.indexed() && layout.rule.world > 1 &&
                         (!layout.independent || plan.groups() != engine::kNoStage);
  return !plan.any(&engine::Traits::calls_user) && !exchanges;
}

}  // namespace

Feeder::Feeder(std::shared_ptr<Runtime> runtime, const Layout& layout, Peers peers, Position start,
               std::shared_ptr<Feeder> previous)
    : runtime_(std::move(runtime)),
      options_(runtime_->options),
      layout_(layout),
      peers_(layout.rule.world > 1 ? std::move(peers) : Peers{}),
      prefetch_(runtime_->plan()->settings().prefetch.value_or(options_.prefetch)),
      queue_(
          std::make_shared<StepQueue>(*runtime_, executor_for_steps(*runtime_, layout), prefetch_)),
      seed_(start.seed),
      has_thread_(runtime_->pool().size() > 0),
      goes_on_(has_thread_ && may_go_on(*runtime_->plan(), layout)),
      start_(std::move(start)),
      current_epoch_(start_.epoch) {
  peers_.waiter = [this] { return peer_waiter(); };
  if (!has_thread_) return;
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
      if (has_thread_) {
        queue_->wait_for_room();
      } else if (!queue_->has_room()) {
        return false;
      }
      const engine::Meter::Shift shift(*meter_);
      if (!source_) open();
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

void Feeder::open() {
  if (runtime_->plan()->indexed()) {
    source_ = indexed_steps(*runtime_->plan(), layout_, start_);
    return;
  }
  engine::EpochRun run{
      .plan = runtime_->plan(),
      .executor = &runtime_->executor(),
      .post = [pool = &runtime_->pool()](auto work) { pool->post(std::move(work)); },
      .threads = runtime_->pool().size(),
      .cancellation = queue_->cancellation(),
      .key = engine::epoch_key(start_.seed, start_.epoch),
      .rank = runtime_->ranks.rank,
      .epoch = start_.epoch,
      .version = start_.version,
      .budget = runtime_->budget,
      .reject = {},
      .turn = runtime_->local().turn(),
      .waiting_in = &waiting_in_,
      .meter = meter_};
  source_ = stream_steps(std::move(run), layout_, start_, peers_, options_);
}

/// Adds one task's worth of steps. Returns false at the epoch's end.
bool Feeder::add_steps() {
  const engine::Plan& plan = *runtime_->plan();
  const engine::Budget& budget = *runtime_->budget;
  // Buffers that wait for reuse may be of sizes that never come again.
  if (BufferPool::global().idle_bytes() > budget.limit() / 2) BufferPool::global().trim();
  engine::Task task{.top = plan.root(),
                    .bottom = layout_.spine,
                    .key = engine::epoch_key(start_.seed, start_.epoch),
                    .rank = runtime_->ranks.rank,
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

/// A peer's time counts only while this rank's consumer waits too, as all ranks may pause together.
PeerChannel::Waiter Feeder::peer_waiter() {
  return [this, start = engine::steady_seconds()](const std::vector<int>& missing) {
    queue_->cancellation()->check();
    if (!has_thread_ && options_.poll) options_.poll();
    waited_for_peer_at_ = engine::steady_seconds();
    awaited_peer_ = missing.front();
    const double limit = std::min(runtime_->ranks.timeout, options_.timeout.value_or(kNever));
    if (seconds_since(std::max(start, consumer_waits_since_.load())) > limit) {
      throw_stalled(missing, limit, "send its part of the next steps");
    }
  };
}

Steps Feeder::wait_for_steps() {
  const double since = engine::steady_seconds();
  double started = since;
  std::string activity;
  bool warned = false;
  consumer_waits_since_ = since;
  for (;;) {
    if (!has_thread_) produce();
    auto steps = queue_->take(kPollInterval);
    if (!warned && (!steps || !has_thread_)) warned = warn_if_slow(seconds_since(since));
    if (steps) {
      consumer_waits_since_ = kNever;
      return std::move(*steps);
    }
    queue_->cancellation()->check();
    if (options_.poll) options_.poll();
    if (runtime_->executor().starting())
      started = std::min(engine::steady_seconds(), since + kSecondsToStart);
    if (!options_.timeout) continue;
    // A task of several steps gets the timeout once for each, as long as it makes progress.
    const std::string before = std::exchange(activity, runtime_->executor().activity());
    const double shared_time = *options_.timeout * (static_cast<double>(queue_->awaited()) - 1);
    if (before != activity && seconds_since(since) < shared_time)
      started = engine::steady_seconds();
    check_timeout(started);
  }
}

std::string Feeder::cause_of_wait() const {
  if (std::string trouble = runtime_->executor().trouble(); !trouble.empty()) return trouble;
  std::string stuck = runtime_->executor().activity();
  if (stuck.empty() && seconds_since(waited_for_peer_at_) < 0.5) return {};
  if (const engine::StageId stage = waiting_in_; stuck.empty() && stage != engine::kNoStage) {
    stuck = "stage " + (*runtime_->plan())[stage].traits().name;
  }
  return stuck.empty() ? "the pipe is starting, or its stages drop every sample"
                       : "it is stuck in " + stuck;
}

void Feeder::check_timeout(double since) const {
  if (!options_.timeout || seconds_since(since) <= *options_.timeout) return;
  const std::string cause = cause_of_wait();
  // A wait for a peer ends by itself, with an error that names the rank.
  if (cause.empty()) return;
  throw StepTimeoutError(fmt::format("no step arrived within the timeout of {} s on rank {}: {}",
                                     *options_.timeout, runtime_->ranks.rank, cause));
}

bool Feeder::warn_if_slow(double seconds) const {
  // A fault of the executor does not go away by itself, so it is reported sooner.
  if (seconds < options_.patience / 12) return false;
  if (seconds < options_.patience && runtime_->executor().trouble().empty()) return false;
  std::string cause = !has_thread_ ? "stats() names the slowest stage" : cause_of_wait();
  if (cause.empty()) cause = fmt::format("rank {} has not sent its part", awaited_peer_.load());
  warn(fmt::format(
      "rank {} has waited {:.0f} s for one step: {}.{}", runtime_->ranks.rank, seconds, cause,
      options_.timeout ? "" : " Give DataLoader a timeout to make such a wait an error."));
  return true;
}

Delivery Feeder::next() {
  if (peeked_) return *std::exchange(peeked_, std::nullopt);
  if (runtime_->prefetcher) runtime_->prefetcher->reclaim();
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
      saw_end_ || (runtime_->plan()->indexed() &&
                   layout_.rule.step_size(runtime_->plan()->length(1).count - after.samples) == 0);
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
  delivery.facts.reordered = engine::is_mingled(batch.lineage);
  if (const auto& prefetcher = runtime_->prefetcher; prefetcher && prefetcher->sends()) {
    delivery.batch = prefetcher->deliver(delivery.batch);
    send_ahead(*prefetcher);
  }
  return delivery;
}

void Feeder::send_ahead(gpu::Prefetcher& prefetcher) {
  std::uint64_t left = prefetch_;
  const auto send = [&](engine::Samples& batches, std::size_t next) {
    for (; next < batches.size() && left > 0; ++next, --left) {
      batches[next].value = prefetcher.send(batches[next].value);
    }
  };
  send(steps_.result.samples, taken_);
  for (const auto& steps : queue_->peek(left)) send(steps->result.samples, 0);
}

Value Feeder::place(const Value& extra) const {
  const auto& prefetcher = runtime_->prefetcher;
  return prefetcher ? prefetcher->deliver(prefetcher->pin(extra)) : extra;
}

bool Feeder::proceed_to(const Position& start) {
  peeked_.reset();
  if (!is_at_epoch_end() || queue_->cancellation()->cancelled() || !start.at_start() ||
      start.seed != seed_ || start.epoch != current_epoch_ + 1) {
    return false;
  }
  while (!saw_end_) next();
  at_end_ = saw_end_ = false;
  const std::lock_guard lock(mutex_);
  current_epoch_ = start.epoch;
  proceeded_.notify_all();
  return true;
}

}  // namespace feedline::loading
