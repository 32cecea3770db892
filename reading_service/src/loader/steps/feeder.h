#pragma once

#include <atomic>
#include <condition_variable>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "loader/runtime.h"
#include "loader/steps/step_queue.h"

namespace feedline::loading {

/// A finished step, or, with a size of 0, the epoch's end.
struct Delivery {
  StepFacts facts;
  stats::Measurements measurements{};
  Value batch{};
};

/// Makes the steps from a position on, ahead of one consumer. It has a thread of its own, unless
/// the runtime has no threads. If the pipe calls no user code, it goes on into the next epoch.
/// Only `cancel` and `is_at_epoch_end` are thread-safe. The other methods are the consumer's.
class Feeder {
 public:
  /// `previous` must be null or cancelled. This feeder starts once that one has stopped, so that no
  /// user's iterator is advanced by two threads. It replaces `peers.waiter` with its own.
  Feeder(std::shared_ptr<Runtime> runtime, const Layout& layout, Peers peers, Position start,
         std::shared_ptr<Feeder> previous);

  /// Cancels, and waits for any user call on its thread.
  ~Feeder();

  /// Waits for the next step. Throws the step's error, or Cancelled.
  Delivery next();

  /// Makes `next` return `delivery` once more.
  void put_back(Delivery delivery) { peeked_ = std::move(delivery); }

  /// `extra`, with its tensors moved to where a batch's are: pinned memory or a GPU.
  Value place(const Value& extra) const;

  /// Goes on with the epoch that begins at `start`. Returns false unless that is what comes next.
  bool proceed_to(const Position& start);

  /// Returns at once.
  void cancel();

  /// Whether a user's `break` here leaves work that the next epoch can use.
  bool is_at_epoch_end() const { return goes_on_ && at_end_; }

 private:
  static constexpr double kNever = std::numeric_limits<double>::infinity();

  void feed();
  bool produce();
  bool add_steps();
  void open();
  PeerChannel::Waiter peer_waiter();
  Steps wait_for_steps();
  void send_ahead(gpu::Prefetcher& prefetcher);
  void check_timeout(double since) const;
  /// Returns whether it has warned.
  bool warn_if_slow(double seconds) const;
  /// What a step is waiting for, as a clause. Empty if that is another rank.
  std::string cause_of_wait() const;

  std::shared_ptr<Runtime> runtime_;
  const LoaderOptions& options_;
  Layout layout_;
  Peers peers_;
  std::uint64_t prefetch_;
  std::shared_ptr<StepQueue> queue_;
  std::uint64_t seed_;
  bool has_thread_;
  bool goes_on_;  // into the next epoch

  // Used by the producer only.
  Position start_;
  std::unique_ptr<StepSource> source_;
  std::shared_ptr<engine::Meter> meter_ = std::make_shared<engine::Meter>();
  bool produced_all_ = false;

  // Used by the consumer only.
  Steps steps_;
  std::size_t taken_ = 0;
  std::optional<Delivery> peeked_;
  std::atomic<bool> at_end_{false};  // also read by whichever thread drops the iterator
  bool saw_end_ = false;

  // For timeouts and their messages. Times are in `steady_seconds`.
  std::atomic<engine::StageId> waiting_in_{engine::kNoStage};
  std::atomic<double> consumer_waits_since_{kNever};
  std::atomic<double> waited_for_peer_at_{0};
  std::atomic<int> awaited_peer_{0};

  std::mutex mutex_;  // guards changes of current_epoch_, which only the consumer makes
  std::condition_variable proceeded_;
  std::uint64_t current_epoch_;
  std::thread thread_;
};

}  // namespace feedline::loading
