#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "feedline/core/internal/fork.h"
#include "feedline/io/internal/foreign_storage.h"

namespace feedline::io::remote {

/// The credentials that a cloud's library gives. They are renewed in the background once half their
/// life is over, and at once when a server refuses them. Thread-safe, and no method waits.
class Login {
 public:
  using Ticket = std::shared_ptr<const Credentials>;

  /// The process's login to `cloud`, or null in a program that has no ForeignStorage. A change of
  /// `settings`, or of a variable that the library reads, starts a new one.
  static std::shared_ptr<Login> to(const std::string& cloud, const std::string& settings);

  Login(const ForeignStorage& library, std::string cloud);

  /// Null while the library is being asked and nothing usable is at hand. If a renewal fails, this
  /// gives the old credentials with the problem, and leaves the verdict to the server.
  Ticket current();

  /// Notes that a server has refused `ticket`. Returns whether `current` may give another now.
  bool doubt(const Ticket& ticket);

  /// What to tell a user whose request with `ticket` was refused.
  std::string advice(const Credentials& ticket);

 private:
  using Clock = std::chrono::steady_clock;

  struct Answer {
    std::optional<Credentials> credentials;
    Clock::time_point time;
  };

  void collect(Clock::time_point now);

  const ForeignStorage& library_;
  const std::string cloud_;
  const std::chrono::duration<double> patience_;

  ForkSafeMutex mutex_;  // guards all below
  Ticket ticket_;
  int answers_ = 0;
  bool installed_ = true;
  Clock::time_point received_;
  Clock::time_point renewal_;
  Clock::time_point expiry_;
  /// The question that is on its way.
  std::future<Answer> answer_;
  Clock::time_point asked_;
  Birthplace asker_;
};

/// One request's use of a Login, over all its attempts. Without one, it has empty credentials.
class LoginUse {
 public:
  explicit LoginUse(std::shared_ptr<Login> login = nullptr) : login_(std::move(login)) {}

  explicit operator bool() const noexcept { return login_ != nullptr; }

  /// Takes the credentials for the next attempt. False while they are on their way.
  bool refresh();
  const Credentials& credentials() const noexcept { return ticket_ ? *ticket_ : none_; }
  bool has_problem() const noexcept { return !credentials().problem.empty(); }

  /// Notes that a server has refused them. Returns whether another try at once may succeed.
  bool doubt() { return login_ && login_->doubt(ticket_) && ++doubts_ <= kMostDoubts; }

  /// What to tell the user after a refusal. `if_anonymous` is added if no credentials were found.
  std::string advice(bool had_credentials, std::string_view if_anonymous) const;

 private:
  static constexpr int kMostDoubts = 3;

  std::shared_ptr<Login> login_;
  Login::Ticket ticket_;
  Credentials none_;
  int doubts_ = 0;
};

}  // namespace feedline::io::remote
