#include "loader/peers/relay.h"

#include <pthread.h>

#include <algorithm>

#include "feedline/core/errors.h"
#include "threads/unlocked.h"

namespace feedline::loading {
namespace {

// Each is shortened so that all ranks know whom to blame before a short timeout ends.
constexpr double kDataHoldSeconds = 5;
constexpr double kNoticeHoldSeconds = 0.05;
constexpr double kCheckSeconds = 10;

/// Rounds that were given up never complete. To lose a tally costs only time.
constexpr std::size_t kMostTallies = 64;

std::chrono::steady_clock::duration at_most(double seconds, double limit) {
  return std::chrono::duration_cast<std::chrono::steady_clock::duration>(
      std::chrono::duration<double>(std::clamp(limit, 1e-3, seconds)));
}

}  // namespace

Relay::Relay(std::unique_ptr<Communicator> communicator, const ranks::Routes& routes,
             double timeout)
    : routes_(routes),
      data_hold_(
          at_most(kDataHoldSeconds, timeout / 4 / static_cast<double>(routes.hops().size()))),
      notice_hold_(std::min(at_most(kNoticeHoldSeconds, timeout), data_hold_)),
      check_interval_(at_most(kCheckSeconds, timeout / 6)),
      bags_(routes.hops().size()),
      communicator_(std::move(communicator)) {
  for (const ranks::Routes::Hop& hop : routes.hops()) neighbours_[hop.from] = Neighbour::kHeard;
}

Relay::~Relay() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_work_.notify_one();
  if (thread_.joinable()) thread_.join();
  flush(kNever);
}

void Relay::listen(Recipient& recipient) {
  recipient_ = &recipient;
  communicator_->listen(*this);
  if (routes_.has_relays()) thread_ = std::thread([this] { run(); });
}

void Relay::send(int to, const Tag& tag, std::string_view payload) {
  std::string message = Letter{routes_.rank(), true, tag, payload}.encode();
  bytes_sent_ += message.size();
  communicator_->send(to, std::move(message));
}

void Relay::post(int to, const Tag& tag, std::string_view payload) {
  const std::lock_guard lock(mutex_);
  posted_.emplace_back(to, Letter{routes_.rank(), true, tag, payload}.encode());
  has_work_.notify_one();
}

void Relay::broadcast(const Tag& tag, std::string_view payload) {
  {
    const std::lock_guard lock(mutex_);
    own_run_ = std::max(own_run_, tag.run);
    take({routes_.rank(), false, tag, payload}, Clock::now());
  }
  // A notice leaves at once, with all that is held, since the process may be about to end.
  flush(is_notice(tag.topic) ? kNever : Clock::now());
}

void Relay::hurry() {
  if (routes_.has_relays()) broadcast({.topic = Topic::kSilent, .number = 0}, {});
}

std::vector<int> Relay::suspects(std::vector<int> missing) const {
  const std::lock_guard lock(mutex_);
  if (!silent_.empty()) missing.assign(silent_.begin(), silent_.end());
  return missing;
}

void Relay::on_message(int from, std::string message) {
  try {
    const std::vector<Letter> letters = decode_letters(message, routes_.size());
    for (const Letter& letter : letters) {
      if (from != (letter.is_direct ? letter.origin : routes_.last_sender(letter.origin))) {
        throw Error("its message is damaged");
      }
      if (letter.tag.topic == Topic::kPing) post(from, {.topic = Topic::kPong}, {});
    }
    if (routes_.has_relays()) {
      const std::lock_guard lock(mutex_);
      const Clock::time_point now = Clock::now();
      const auto neighbour = neighbours_.find(from);
      if (neighbour != neighbours_.end() && neighbour->second != Neighbour::kClosed &&
          std::exchange(neighbour->second, Neighbour::kHeard) == Neighbour::kSilent) {
        take({from, false, {.topic = Topic::kSilent, .number = 0}}, now);
      }
      for (const Letter& letter : letters) {
        if (!letter.is_direct) take(letter, now);
      }
    }
    // Letters are bagged first, so a rank that has all of a round owes nobody when it closes.
    recipient_->on_letters(letters);
  } catch (const Error& damaged) {
    on_closed(from, damaged.what());
  }
}

/// Every route from a rank starts at one of its neighbours, so together they tell everybody, once.
void Relay::on_closed(int from, const std::string& reason) {
  std::vector<Letter> letters{{from, true, {.topic = Topic::kClosed}, reason}};
  if (const std::lock_guard lock(mutex_); neighbours_.contains(from)) {
    neighbours_[from] = Neighbour::kClosed;
    letters.push_back({from, false, {.topic = Topic::kClosed}, reason});
    take(letters.back(), Clock::now());
  }
  recipient_->on_letters(letters);
}

void Relay::take(const Letter& letter, Clock::time_point now) {
  const Topic topic = letter.tag.topic;
  if (topic == Topic::kSilent && letter.tag.number != 0) {
    silent_.insert(letter.origin);
  } else {
    silent_.erase(letter.origin);
  }

  const bool is_counted = routes_.has_relays() && (is_from_all(topic) || topic == Topic::kLeft);
  Tally* const tally = is_counted ? &tally_of(letter.tag, now) : nullptr;
  const int distance = routes_.distance(letter.origin);
  std::string encoded;
  for (std::size_t hop = 0; hop < bags_.size(); ++hop) {
    const int origins = routes_.hops()[hop].origins;
    if (distance >= origins) continue;
    if (encoded.empty()) encoded = letter.encode();
    bags_[hop].letters += encoded;
    const bool is_complete = origins == (tally ? ++tally->by_hop[hop] : 1);
    const auto due = is_complete ? now : now + (is_notice(topic) ? notice_hold_ : data_hold_);
    if (due >= bags_[hop].due) continue;
    bags_[hop].due = due;
    has_work_.notify_one();
  }
  if (tally && ++tally->total == routes_.size()) tallies_.erase(letter.tag);
}

Relay::Tally& Relay::tally_of(const Tag& tag, Clock::time_point now) {
  if (const auto found = tallies_.find(tag); found != tallies_.end()) return found->second;
  if (tallies_.size() == kMostTallies) tallies_.erase(tallies_.begin());
  return tallies_[tag] = {std::vector<int>(bags_.size()), 0, now};
}

/// A process that is frozen, or has not started this loader, passes nothing on. So while a round is
/// stuck, each rank makes sure of its neighbours.
void Relay::check_neighbours(Clock::time_point now) {
  const bool is_stuck = std::ranges::any_of(tallies_, [&](const auto& entry) {
    const auto& [tag, tally] = entry;
    return is_from_all(tag.topic) && tag.run >= own_run_ && now - tally.since > check_interval_;
  });
  for (auto& [rank, state] : neighbours_) {
    if (state == Neighbour::kAsked) {
      state = Neighbour::kSilent;
      take({rank, false, {.topic = Topic::kSilent, .number = 1}}, now);
    } else if (state == Neighbour::kHeard && is_stuck) {
      state = Neighbour::kAsked;
      posted_.emplace_back(rank, Letter{routes_.rank(), true, {.topic = Topic::kPing}}.encode());
    }
  }
}

void Relay::run() {
  pthread_setname_np(pthread_self(), "feedline-relay");
  Clock::time_point next_check = Clock::now() + check_interval_;
  for (std::unique_lock lock(mutex_); !stopping_;) {
    const Clock::time_point now = Clock::now();
    if (now >= next_check) {
      check_neighbours(now);
      next_check = now + check_interval_;
    }
    const Clock::time_point due = std::ranges::min_element(bags_, {}, &Bag::due)->due;
    if (posted_.empty() && due > now) {
      has_work_.wait_until(lock, std::min(due, next_check));
      continue;
    }
    const threads::Unlocked unlocked(lock);
    flush(now);
  }
}

void Relay::flush(Clock::time_point time) {
  const std::lock_guard in_order(sending_);
  std::vector<std::pair<int, std::string>> messages;
  {
    const std::lock_guard lock(mutex_);
    messages.swap(posted_);
    for (std::size_t hop = 0; hop < bags_.size(); ++hop) {
      if (bags_[hop].letters.empty() || bags_[hop].due > time) continue;
      messages.emplace_back(routes_.hops()[hop].to, std::exchange(bags_[hop], {}).letters);
    }
  }
  for (auto& [to, message] : messages) {
    bytes_sent_ += message.size();
    try {
      communicator_->send(to, std::move(message));
    } catch (const std::exception& error) {
      on_closed(to, error.what());
    }
  }
}

}  // namespace feedline::loading
