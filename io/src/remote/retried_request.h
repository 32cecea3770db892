#pragma once

#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>

#include "feedline/core/errors.h"
#include "feedline/core/internal/fork.h"
#include "remote/settings.h"
#include "remote/transfer.h"

namespace feedline::io::remote {

/// How many seconds to wait after that many failures in a row. It doubles with each, and its random
/// part keeps many ranks from returning all at once.
double pause_after(int failures);

/// The error for a download whose tries have run out.
DataError out_of_tries(const std::string& problem, int attempts);

/// A request that is tried until it succeeds, fails for good or is cancelled. It runs on the
/// reactor's thread, as do all its virtual methods, while one other thread waits for its results.
class RetriedRequest : public std::enable_shared_from_this<RetriedRequest>,
                       protected Transfer::Receiver {
 public:
  /// Throws `std::invalid_argument` for bad settings or credentials.
  RetriedRequest(Reactor& reactor, ResourcePtr resource);

  void start();
  void cancel();

 protected:
  enum class Outcome : std::uint8_t { kDone, kIncomplete, kAskDifferently };

  /// Adds to the next attempt's request.
  virtual void prepare(Request& request) = 0;

  /// Judges a reply that arrived whole and is not a transient failure.
  virtual Outcome accept(const Reply& reply) = 0;

  /// Whether all that is wanted has come, whatever then became of the connection.
  virtual bool satisfied() const { return false; }

  /// Whether the server has been seen before, so that it is worth waiting for its return.
  virtual bool server_is_known() const { return false; }

  const Resource& resource() const { return *resource_; }

  /// Resets the count of failures, so that a long download may be retried again.
  void made_progress() {
    failures_ = 0;
    quota_waits_ = 0;
  }

  /// Ends a `Flow::kPause`. Any thread may call it.
  void resume();

  /// Waits until `ready` holds or the request has ended. If it has failed, throws its error.
  /// Calls `check_interrupt` meanwhile.
  std::unique_lock<std::mutex> wait_until(const std::function<bool()>& ready);

  std::mutex mutex;  // guards ended_, failure_, notice_ and what a subclass shares with the waiter
  std::condition_variable changed;

 private:
  void attempt();
  void on_end(CURLcode result, std::exception_ptr thrown) final;
  void judge(CURLcode result);
  void retry(const std::string& problem, int retries, double least_pause);
  bool wait_out_quota(const Reply& reply);
  void watch_for_stalls();
  void end(std::exception_ptr failure);

  /// `step`, unless the request has ended by then. What it throws ends the request.
  Reactor::Action guarded(std::function<void()> step);

  /// Keeps this alive until it ends, so that only the reactor's thread destroys a transfer.
  std::shared_ptr<RetriedRequest> self_;
  Reactor& reactor_;
  ResourcePtr resource_;
  Settings settings_ = Settings::from_environment();
  std::optional<Request> first_request_;
  std::optional<Transfer> transfer_;
  int failures_ = 0;
  double quota_waits_ = 0;  // in seconds
  bool renewable_ = false;  // of the last attempt's credentials
  bool ended_ = false;
  std::exception_ptr failure_;
  std::string notice_;  // for the waiting thread to give, as a warning may block
};

/// Starts a RetriedRequest and keeps the reactor alive. Its destructor cancels without waiting.
template <class C>
class ScopedRequest {
 public:
  template <class... Arguments>
  explicit ScopedRequest(Arguments&&... arguments)
      : request_(std::make_shared<C>(*reactor_, std::forward<Arguments>(arguments)...)) {
    request_->start();
  }
  ~ScopedRequest() {
    if (birthplace_.here()) request_->cancel();
  }
  ScopedRequest(const ScopedRequest&) = delete;
  ScopedRequest& operator=(const ScopedRequest&) = delete;

  C* operator->() const { return request_.get(); }

 private:
  Birthplace birthplace_;
  std::shared_ptr<Reactor> reactor_ = Reactor::shared();
  std::shared_ptr<C> request_;
};

}  // namespace feedline::io::remote
