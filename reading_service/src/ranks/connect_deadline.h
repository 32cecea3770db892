#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "feedline/reading_service/communicator.h"

namespace feedline::ranks {

/// One timeout, from construction on, for all waits for other ranks while a channel opens.
class ConnectDeadline {
 public:
  ConnectDeadline(double timeout, Poll poll) : timeout_(timeout), poll_(std::move(poll)) {}

  /// Whether there is time left. Throws what the caller's Poll throws.
  [[nodiscard]] bool may_go_on() const;

  /// Tries `done` with growing pauses until it holds. Returns false if the time ran out first.
  [[nodiscard]] bool wait_until(const std::function<bool()>& done) const;

  /// Waits until `present` has held once for each of `size` ranks. When the time runs out, throws
  /// a DistributedError that names the others.
  void wait_for_all(int size, const std::function<bool(int rank)>& present) const;

  /// Throws the DistributedError for ranks that did not come; `who` names them.
  [[noreturn]] void give_up(const std::string& who) const;

  double timeout() const { return timeout_; }
  double seconds_waited() const;

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double timeout_;
  Poll poll_;
};

/// Gives a closing channel half a second at most for `flushed` to hold.
void linger_until(const std::function<bool()>& flushed);

/// "rank 1" or "ranks 1, 2, 5", cut short if there are many.
std::string name_ranks(const std::vector<int>& ranks);

}  // namespace feedline::ranks
