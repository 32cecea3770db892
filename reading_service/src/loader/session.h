#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "loader/steps/feeder.h"

namespace feedline::loading {

/// The threads and connections behind a loader's iterators: its Runtime, its PeerChannel and the
/// current Feeder. They start with the first iterator, and last until `release`.
///
/// It owns the mutex that also guards the Loader, so that a step needs no second lock. Methods that
/// take a Lock never wait. The others must be called without it, and may wait or call user code.
class Session {
 public:
  using Lock = std::lock_guard<std::mutex>;

  /// `options` must outlive it.
  explicit Session(const LoaderOptions& options) : options_(options) {}

  /// Throws Error in a child that was forked after the start, since that has none of the threads.
  Lock lock() const;
  bool in_forked_child() const;

  /// Fixed once it has started. Until then, what a start with `plan` would find.
  Ranks ranks(const engine::Plan& plan) const;
  schedule::ExecutorInfo executors(const engine::Plan& plan) const;

  /// Starts whatever is missing, and returns a feeder at `position` for `adopt`. With `meets`, it
  /// first agrees on the epoch with the other ranks, which is collective.
  std::shared_ptr<Feeder> start(const Pipe& pipe, const engine::PlanPtr& plan, const Ranks& ranks,
                                const Layout& layout, const Position& position, bool meets);
  void adopt(const Lock& /*held*/, std::shared_ptr<Feeder> feeder) { feeder_ = std::move(feeder); }

  /// The adopted feeder. Throws DistributedError if a peer has failed before batch `batches`.
  std::shared_ptr<Feeder> feeder(const Lock& held, std::uint64_t batches) const;
  void cancel_feeder(const Lock& held);

  /// This rank takes no more steps in the epoch. `how` completes "rank 3 ..." for the peers.
  void leave(const Lock& held, const std::string& how);
  /// Cancels the feeder, tells the peers that this rank failed after `batches`, and throws `error`.
  [[noreturn]] void fail(const Lock& held, std::uint64_t batches, const std::exception_ptr& error);

  /// For a wait that ends when the loader is closed, or blames ranks that did not do `action`.
  Peers peers(const Lock& held, const char* action) const;
  std::uint64_t bytes_sent(const Lock& held) const;

  /// After `close`, `check_open` throws Error, and `release` ends the threads and connections.
  void close(const Lock& /*held*/) { closed_ = true; }
  void check_open(const Lock& held) const;
  void release();

 private:
  void poll() const;

  const LoaderOptions& options_;
  std::atomic<std::uint64_t> process_{0};  // the one that started it
  mutable std::mutex mutex_;               // guards the rest
  std::optional<Ranks> ranks_;
  std::optional<schedule::ExecutorInfo> executors_;
  std::shared_ptr<PeerChannel> channel_;  // null unless ranks communicate
  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<Feeder> feeder_;
  std::uint64_t released_bytes_sent_ = 0;
  bool closed_ = false;
  bool warned_ = false;
};

}  // namespace feedline::loading
