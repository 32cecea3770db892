#include "loader/session.h"

#include <pthread.h>

#include <algorithm>
#include <tuple>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "loader/state/layout.h"
#include "ranks/connect_deadline.h"

namespace feedline::loading {
namespace {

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

bool Session::in_forked_child() const { return process_ != 0 && process_ != process_generation(); }

Session::Lock Session::lock() const {
  if (in_forked_child()) {
    throw Error(
        "this loader was started before fork(), and works only in the parent. Make a new "
        "DataLoader in this process.");
  }
  return Lock(mutex_);
}

void Session::check_open(const Lock& /*held*/) const {
  if (closed_) throw Error("this loader has been shut down");
}

void Session::poll() const {
  if (options_.poll) options_.poll();
  check_open(lock());
}

Ranks Session::ranks(const engine::Plan& plan) const {
  if (const Lock held = lock(); ranks_) return *ranks_;
  return find_ranks(options_, plan);
}

schedule::ExecutorInfo Session::executors(const engine::Plan& plan) const {
  if (const Lock held = lock(); executors_) return *executors_;
  return executors_for(options_, ranks(plan));
}

std::shared_ptr<Feeder> Session::start(const Pipe& pipe, const engine::PlanPtr& plan,
                                       const Ranks& ranks, const Layout& layout,
                                       const Position& position, bool meets) {
  auto [channel, runtime, previous] = [&] {
    const Lock held = lock();
    process_ = process_generation();
    ranks_ = ranks;
    return std::tuple(channel_, runtime_, std::move(feeder_));
  }();
  if (!runtime) runtime = std::make_shared<Runtime>(options_, ranks);
  if (runtime->plan() != plan) {
    previous.reset();
    runtime->set_plan(pipe, plan);
  }
  if (!channel && plan->sharded() && ranks.world_size > 1 && ranks.connect) {
    channel = std::make_shared<PeerChannel>(
        ranks.connect([this] { poll(); }), ranks.rank, ranks.world_size,
        std::min(ranks.timeout, options_.timeout.value_or(ranks.timeout)),
        options_.uneven == Uneven::kAllow);
  }
  meets = meets && channel && plan->sharded();
  Peers peers;
  std::string warning;
  {
    const Lock held = lock();
    check_open(held);
    channel_ = channel;
    runtime_ = runtime;
    executors_ = runtime->executors();
    if (meets) channel->begin_run();
    peers = this->peers(held, "start the epoch");
    if (!std::exchange(warned_, true)) warning = warning_for(*plan, options_.uneven, ranks, layout);
  }
  if (!warning.empty()) warn(warning);
  if (meets) {
    // Loaders share connections, so a rank that has not started this one may show only now.
    const feedline::ranks::ConnectDeadline deadline(ranks.timeout, {});
    const auto waiter = [&, wait = peers.waiter()](auto& missing) {
      if (peers.run == 1 && !deadline.may_go_on()) {
        deadline.give_up(feedline::ranks::name_ranks(missing));
      }
      wait(missing);
      if (deadline.seconds_waited() < kSecondsToRecover) return;
      peers.channel->check_earlier_failure(missing);
    };
    channel->agree_on(terms_of(*plan, layout, position), peers.run, waiter);
  }
  check_policy(*plan, layout, position);
  if (previous && previous->proceed_to(position)) return previous;
  if (previous) previous->cancel();
  return std::make_shared<Feeder>(runtime, layout, std::move(peers), position, std::move(previous));
}

Peers Session::peers(const Lock& /*held*/, const char* action) const {
  const auto make_waiter = [this, action, timeout = ranks_->timeout] {
    return [=, this, deadline = engine::steady_seconds() + timeout](const auto& missing) {
      poll();
      if (engine::steady_seconds() > deadline) throw_stalled(missing, timeout, action);
    };
  };
  return {channel_, channel_ ? channel_->run() : 0, make_waiter};
}

std::shared_ptr<Feeder> Session::feeder(const Lock& /*held*/, std::uint64_t batches) const {
  if (channel_) channel_->check(batches);
  return feeder_;
}

void Session::cancel_feeder(const Lock& /*held*/) {
  if (feeder_) feeder_->cancel();
}

void Session::leave(const Lock& /*held*/, const std::string& how) {
  if (feeder_ && !feeder_->is_at_epoch_end()) feeder_->cancel();
  if (channel_) channel_->leave(how);
}

void Session::fail(const Lock& held, std::uint64_t batches, const std::exception_ptr& error) {
  cancel_feeder(held);
  if (!channel_) std::rethrow_exception(error);
  try {
    std::rethrow_exception(error);
  } catch (const DistributedError& relayed) {
    channel_->fail(batches, relayed.what());
    throw;
  } catch (const UnevenError& everywhere) {
    // Each rank comes to the same error in this step, unless it has to wait for this one.
    channel_->fail(batches + 1, failure_of(ranks_->rank, everywhere.what()));
    throw;
  } catch (...) {
    channel_->fail(batches, failure_of(ranks_->rank, message_of(error)));
    throw;
  }
}

std::uint64_t Session::bytes_sent(const Lock& /*held*/) const {
  return channel_ ? channel_->bytes_sent() : released_bytes_sent_;
}

void Session::release() {
  if (in_forked_child()) {
    // The threads do not exist here, so they cannot be joined, and the rest is the parent's.
    static auto* const abandoned = new std::vector<std::shared_ptr<void>>;
    abandoned->insert(abandoned->end(),
                      {std::move(feeder_), std::move(runtime_), std::move(channel_)});
    return;
  }
  std::vector<std::shared_ptr<void>> parts;
  bool had_threads = false;
  {
    const Lock held = lock();
    cancel_feeder(held);
    released_bytes_sent_ = bytes_sent(held);
    had_threads = runtime_ && runtime_->pool().size() > 0;
    parts = {std::move(feeder_), std::move(runtime_), std::move(channel_)};
  }
  for (std::shared_ptr<void>& part : parts) part.reset();
  if (had_threads) BufferPool::global().trim();
}

}  // namespace feedline::loading
