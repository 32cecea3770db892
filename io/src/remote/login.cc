#include "remote/login.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <exception>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

#include "remote/background.h"
#include "remote/process_wide.h"
#include "remote/settings.h"

namespace feedline::io::remote {
namespace {

/// However many requests are refused, the library is not asked more often.
constexpr std::chrono::seconds kShortestDoubt{1};
constexpr std::chrono::seconds kPauseAfterFailure{5};

bool is_anonymous(const Credentials& credentials) {
  return credentials.key_id.empty() && credentials.token.empty();
}

std::string variables_of_libraries() {
  constexpr auto kStarts =
      std::to_array<std::string_view>({"AWS_", "GOOGLE_", "GCE_", "NO_GCE_", "CLOUDSDK_", "HOME="});
  std::string all;
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    if (std::ranges::any_of(kStarts, [&](auto start) { return text.starts_with(start); })) {
      all.append(text).push_back('\0');
    }
  }
  return all;
}

}  // namespace

std::shared_ptr<Login> Login::to(const std::string& cloud, const std::string& settings) {
  struct Logins {
    ForkSafeMutex mutex;  // guards by_cloud
    std::map<std::string, std::pair<std::string, std::shared_ptr<Login>>> by_cloud;
  };
  auto& logins = process_wide<Logins>();
  if (foreign_storage() == nullptr) return nullptr;
  const std::string surroundings = variables_of_libraries() + settings;
  const std::lock_guard lock(logins.mutex);
  auto& kept = logins.by_cloud[cloud];
  if (!kept.second || kept.first != surroundings) {
    kept = {surroundings, std::make_shared<Login>(*foreign_storage(), cloud)};
  }
  return kept.second;
}

Login::Login(const ForeignStorage& library, std::string cloud)
    : library_(library),
      cloud_(std::move(cloud)),
      patience_(Settings::from_environment().library_seconds()) {}

Login::Ticket Login::current() {
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  // A forked child lacks the thread that would answer.
  if (!asker_.here()) answer_ = {};
  if (answer_.valid() && (is_ready(answer_) || now - asked_ > patience_)) collect(now);
  if (!answer_.valid() && (!ticket_ || now >= renewal_)) {
    answer_ = in_background([&library = library_, cloud = cloud_] {
      return Answer{library.credentials(cloud), Clock::now()};
    });
    asked_ = now;
    asker_ = {};
  }
  return ticket_ && now < expiry_ ? ticket_ : nullptr;
}

void Login::collect(Clock::time_point now) {
  Credentials fresh;
  Clock::time_point start = now;
  try {
    auto answer = std::move(answer_);
    if (!is_ready(answer)) {
      throw TransientError(fmt::format("there was no answer in {} s", patience_.count()));
    }
    const Answer given = answer.get();
    installed_ = given.credentials.has_value();
    fresh = given.credentials.value_or(Credentials{});
    start = given.time;
  } catch (const std::exception& error) {
    fresh.problem = error.what();
  }
  if (is_anonymous(fresh) && ticket_ && !is_anonymous(*ticket_)) {
    const std::string problem = fresh.problem.empty() ? "none were found" : fresh.problem;
    fresh = *ticket_;
    fresh.problem = problem;
  }
  if (!fresh.problem.empty()) {
    renewal_ = now + kPauseAfterFailure;
    // Until a server refuses them, nobody waits for a library that is failing.
    expiry_ = Clock::time_point::max();
  } else if (is_anonymous(fresh)) {
    renewal_ = expiry_ = Clock::time_point::max();
  } else {
    const auto life = std::chrono::duration_cast<Clock::duration>(
        std::chrono::duration<double>(std::clamp(fresh.seconds, 0.5, 1e6)));
    renewal_ = start + life / 2;
    expiry_ = start + life * 9 / 10;
  }
  ticket_ = std::make_shared<const Credentials>(std::move(fresh));
  received_ = now;
  ++answers_;
}

bool Login::doubt(const Ticket& ticket) {
  const std::lock_guard lock(mutex_);
  if (ticket != ticket_) return true;
  // A busy metadata server looks like none at all, so the first answer is checked at once.
  const bool may_have_missed = answers_ == 1 && is_anonymous(*ticket);
  if (!installed_ || (!may_have_missed && Clock::now() - received_ < kShortestDoubt)) return false;
  renewal_ = expiry_ = Clock::now();
  return true;
}

std::string Login::advice(const Credentials& ticket) {
  if (!ticket.problem.empty()) {
    return fmt::format("The credentials could not be {}: {}",
                       is_anonymous(ticket) ? "got" : "renewed", ticket.problem);
  }
  const std::lock_guard lock(mutex_);
  if (installed_) return {};
  return fmt::format("To use roles and logins too, run pip install 'feedline[{}]'.",
                     cloud_ == "aws" ? "s3" : "gcs");
}

bool LoginUse::refresh() {
  if (login_) ticket_ = login_->current();
  return !login_ || ticket_;
}

std::string LoginUse::advice(bool had_credentials, std::string_view if_anonymous) const {
  std::string of_login = login_ ? login_->advice(credentials()) : "";
  return had_credentials || has_problem() ? of_login : fmt::format("{} {}", if_anonymous, of_login);
}

}  // namespace feedline::io::remote
