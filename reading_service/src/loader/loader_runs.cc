// How a loader starts and ends what runs behind an iterator: its threads, feeder and channel.

#include <fmt/core.h>
#include <pthread.h>

#include <chrono>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "loader/loader.h"

namespace feedline {
namespace {

using namespace loading;

/// How long a rank that failed in the last epoch has to catch its error and start the next.
constexpr double kSecondsToRecover = 3;

/// A number, never 0, that differs in a forked child. Unlike `getpid`, it costs no system call.
std::uint64_t process_generation() {
  static std::uint64_t generation = [] {
    pthread_atfork(nullptr, nullptr, [] { ++generation; });
    return 1;
  }();
  return generation;
}

}  // namespace

bool Loader::in_forked_child() const { return process_ != 0 && process_ != process_generation(); }

void Loader::throw_invalidated(bool closed) {
  throw Error(closed ? "this loader has been shut down"
                     : "this iterator is no longer valid: a newer one has started, or the loader's "
                       "seed or position was changed");
}

std::shared_ptr<Runtime> Loader::connect(const Course& course, const Ranks& ranks) {
  Lock held = lock();
  std::shared_ptr<Runtime> runtime = runtime_;
  ranks_ = ranks;
  process_ = process_generation();
  const bool replans = runtime && runtime->plan() != course.plan;
  std::shared_ptr<Feeder> old = replans ? std::move(feeder_) : nullptr;
  held.unlock();
  old.reset();
  if (replans) runtime->set_plan(course.pipe, course.plan, options_, ranks);
  if (!runtime) runtime = std::make_shared<Runtime>(course.pipe, course.plan, options_, ranks);
  std::shared_ptr<PeerChannel> channel = runtime->channel;
  if (!channel && course.plan->sharded() && ranks.world_size > 1 && ranks.connect) {
    channel = std::make_shared<PeerChannel>(ranks.connect([this] { poll(); }), ranks.rank,
                                            ranks.world_size);
  }
  held.lock();
  if (closed_) throw_invalidated(true);
  if (!runtime->channel) runtime->channel = std::move(channel);
  executors_ = runtime->executors();
  return runtime_ = runtime;
}

void Loader::start(std::uint64_t ticket, const Position& position) {
  const Ranks ranks = this->ranks();
  const Course course = this->course();
  const engine::Plan& plan = *course.plan;
  const std::shared_ptr<Runtime> runtime = connect(course, ranks);
  const Layout layout = layout_at(plan, position);

  Lock held = lock();
  std::shared_ptr<Feeder> feeder = std::move(feeder_);
  std::optional<Delivery> stale = std::exchange(peeked_, std::nullopt);
  layout_ = layout;
  if (!plan.indexed()) lanes_ = layout.lanes;
  // A jump in mid-loop does not concern the peers.
  const bool meets = runtime->channel && plan.sharded() && last_step_.size == 0;
  if (meets) {
    run_ = runtime->channel->begin_run();
    gathers_ = 0;
  }
  const FeederOptions options{
      .layout = layout,
      .rank = ranks.rank,
      .run = run_,
      .prefetch = plan.settings().prefetch.value_or(static_cast<std::uint64_t>(options_.prefetch)),
      .max_errors = {static_cast<std::uint64_t>(options_.max_errors), options_.max_error_share},
      .timeout = options_.timeout,
      .patience = options_.patience,
      .peer_timeout = ranks.timeout,
      .poll = options_.poll};
  const std::string warning =
      std::exchange(warned_, true) ? "" : warning_for(plan, options_.uneven, ranks, layout);
  held.unlock();

  stale.reset();
  if (!warning.empty()) warn(warning);
  if (meets) {
    const PeerChannel::Waiter patient = waiter("start the epoch", ranks.timeout);
    const auto wary = [&, since = Clock::now()](const std::vector<int>& missing) {
      patient(missing);
      if (seconds_since(since) > kSecondsToRecover) runtime->channel->check_unheard(missing);
    };
    agree_on(terms_of(plan, layout, position), *runtime->channel, ranks.rank, options.run, wary);
  }
  check_policy(plan, layout, position);
  if (!feeder || !feeder->proceed_to(position)) {
    if (feeder) feeder->cancel();
    feeder = std::make_shared<Feeder>(runtime, options, position, std::move(feeder));
  }
  held.lock();
  if (running_ != ticket) throw_invalidated(closed_);
  feeder_ = std::move(feeder);
  needs_start_ = false;
}

void Loader::poll() const {
  if (options_.poll) options_.poll();
  if (const Lock held = lock(); closed_) throw_invalidated(true);
}

PeerChannel::Waiter Loader::waiter(const char* doing, double timeout) const {
  return [this, doing, timeout, start = Clock::now()](const std::vector<int>& missing) {
    poll();
    if (seconds_since(start) > timeout) throw_stalled(missing, timeout, doing);
  };
}

void Loader::fail(std::uint64_t ticket, const std::exception_ptr& error) {
  const Lock held = lock();
  if (running_ != ticket) throw_invalidated(closed_);
  running_ = 0;
  if (feeder_) feeder_->cancel();
  // Nothing of this epoch was delivered, so it is still the next one.
  if (needs_start_) coming_ = current_;
  const auto tell_peers = [&](const std::string& message, std::uint64_t later = 0) {
    if (!runtime_ || !runtime_->channel) return;
    runtime_->channel->fail(run_, current_.batches + later, message);
  };
  try {
    std::rethrow_exception(error);
  } catch (const DistributedError& relayed) {
    tell_peers(relayed.what());
    throw;
  } catch (const UnevenError& everywhere) {
    // Each rank comes to the same error in this step, unless it has to wait for this one.
    tell_peers(failure_of(ranks_ ? ranks_->rank : 0, everywhere.what()), 1);
    throw;
  } catch (...) {
    tell_peers(failure_of(ranks_ ? ranks_->rank : 0, message_of(error)));
    throw;
  }
}

void Loader::stop(const Lock& /*held*/, const std::string& how) {
  running_ = 0;
  if (feeder_ && !feeder_->is_at_epoch_end()) feeder_->cancel();
  if (runtime_ && runtime_->channel) runtime_->channel->leave(run_, how);
}

void Loader::leave_early(const Lock& held) {
  if (running_ == 0) return;
  stop(held,
       fmt::format("left epoch {} early, by a break or an exception in its loop", current_.epoch));
}

void Loader::drop(std::uint64_t ticket) noexcept {
  if (in_forked_child()) return;
  if (const Lock held(mutex_); running_ == ticket) leave_early(held);
}

void Loader::shutdown() {
  if (in_forked_child()) {
    // Its threads do not exist here, so nothing can be joined, and the rest is the parent's.
    static auto* const abandoned = new std::vector<std::shared_ptr<void>>;
    abandoned->insert(abandoned->end(), {std::move(feeder_), std::move(runtime_)});
    return;
  }
  Lock held(mutex_);
  leave_early(held);
  closed_ = true;
  if (runtime_ && runtime_->channel) stats_.bytes_sent += runtime_->channel->bytes_sent();
  std::shared_ptr<Runtime> runtime = std::move(runtime_);
  std::shared_ptr<Feeder> feeder = std::move(feeder_);
  std::optional<Delivery> peeked = std::exchange(peeked_, std::nullopt);
  held.unlock();
  peeked.reset();
  if (!runtime) return;
  const bool had_threads = runtime->pool().size() > 0;
  if (feeder) feeder->cancel();
  feeder.reset();
  runtime.reset();
  if (had_threads) BufferPool::global().trim();
}

}  // namespace feedline
