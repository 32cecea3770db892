#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "loader/clock.h"
#include "loader/runtime.h"
#include "loader/steps/step_queue.h"

namespace feedline::loading {

struct FeederOptions {
  Layout layout;
  int rank = 0;           ///< the process's own, for messages
  std::uint64_t run = 0;  ///< on the runtime's channel
  std::uint64_t prefetch = 2;
  ErrorLimit max_errors{};
  std::optional<double> timeout{};
  double patience = 0;
  double peer_timeout = 0;
  Poll poll{};
};

/// A finished step, or, with a size of 0, the epoch's end.
struct Delivery {
  StepFacts facts;
  stats::Measurements measurements{};
  Value batch{};
};

/// Keeps steps coming from a position on, ahead of one consumer. It has a thread of its own unless
/// the runtime has none. Where that calls none of the user's code, it goes on into the next epoch.
class Feeder {
 public:
  /// It starts once `previous`, which must be cancelled, has stopped, so that no user's iterator is
  /// advanced by two threads.
  Feeder(std::shared_ptr<Runtime> runtime, FeederOptions options, Position start,
         std::shared_ptr<Feeder> previous);

  /// Cancels, and waits for any user call on its thread.
  ~Feeder();

  /// Waits for the next step. Throws the step's error, or Cancelled.
  Delivery next();

  /// `extra` with its tensors where those of a batch are. For the consumer's thread.
  Value place(const Value& extra) const;

  /// Whether `next` would now give the first step from `start`. If so, that epoch is the current
  /// one.
  bool proceed_to(const Position& start);

  /// Returns at once. Any thread may call it.
  void cancel();

  /// Whether a user's `break` here leaves work that the next epoch can use.
  bool is_at_epoch_end() const { return goes_on_ && at_end_; }

 private:
  void feed();
  bool produce();
  bool add_steps();
  void open(const Position& start);
  PeerChannel::Waiter peer_waiter();
  Steps wait_for_steps();
  void send_ahead(gpu::Prefetcher& prefetcher);
  void check_timeout(Clock::time_point since) const;
  /// Returns whether it has warned.
  bool warn_if_slow(double seconds) const;
  /// What a step is waiting for, as a clause. Empty if that is another rank.
  std::string hold_up() const;

  std::shared_ptr<Runtime> runtime_;
  FeederOptions options_;
  std::shared_ptr<StepQueue> queue_;
  bool goes_on_;

  // The producer's.
  Position start_;
  std::unique_ptr<StepSource> source_;
  std::shared_ptr<engine::Meter> meter_ = std::make_shared<engine::Meter>();
  bool produced_all_ = false;

  // The consumer's.
  Steps steps_;
  std::size_t taken_ = 0;
  Position current_start_;
  std::atomic<bool> at_end_{false};  // also read by whichever thread drops the iterator
  bool saw_end_ = false;

  std::atomic<engine::StageId> waiting_in_{engine::kNoStage};
  std::atomic<Clock::time_point> consumer_waits_since_{Clock::time_point::max()};
  std::atomic<Clock::time_point> waited_for_peer_at_{};
  std::atomic<int> awaited_peer_{0};

  std::mutex mutex_;  // guards current_epoch_
  std::condition_variable proceeded_;
  std::uint64_t current_epoch_;
  std::thread thread_;
};

}  // namespace feedline::loading
