#include "loader/peers/peer_channel.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <iterator>
#include <limits>
#include <span>

#include "feedline/core/errors.h"
#include "feedline/core/internal/wire.h"
#include "threads/unlocked.h"

namespace feedline::loading {
namespace {

constexpr auto kWaiterInterval = std::chrono::milliseconds(50);
constexpr auto kListInterval = std::chrono::seconds(1);

/// After so long, a rank that owes a direct message is called, since a transport can tell that it
/// has gone only if there is a connection.
constexpr auto kTimeBeforePing = std::chrono::seconds(1);

/// Limits on the search for an heir: for one rank's answer, for relayed notices, and in all.
constexpr auto kTimeToAnswer = std::chrono::seconds(1);
constexpr auto kTimeForNotices = std::chrono::milliseconds(250);
constexpr auto kTimeToFindHeir = std::chrono::seconds(5);

/// A failed gather does not fail the loader. But if a rank leaves or closes over it, those that
/// need it must learn the cause, or they would blame it. A fault with this number ends only their
/// waits.
constexpr std::uint64_t kAfterAllBatches = std::numeric_limits<std::uint64_t>::max();

void expect_equal(const std::string& name, const std::vector<std::string_view>& values) {
  std::map<std::string_view, int> votes;
  for (const std::string_view value : values) ++votes[value];
  if (votes.size() == 1) return;
  const auto usual = std::ranges::max_element(values, {}, [&](auto value) { return votes[value]; });
  const auto odd = std::ranges::find_if(values, [&](auto value) { return value != *usual; });
  throw DistributedError(fmt::format("rank {} has another {} than rank {}: {}, against {}",
                                     odd - values.begin(), name, usual - values.begin(), *odd,
                                     *usual));
}

}  // namespace

PeerChannel::PeerChannel(std::unique_ptr<Communicator> communicator, int rank, int world_size,
                         double timeout, bool ranks_may_end_early)
    : routes_(rank, world_size),
      needs_heirs_(ranks_may_end_early && routes_.has_relays()),
      relay_(std::move(communicator), routes_, timeout) {
  for (int other = 0; other < world_size; ++other) {
    if (other != rank) peers_.push_back(other);
  }
  relay_.listen(*this);
}

PeerChannel::~PeerChannel() {
  if (broken_gather_.empty() || failed_run_ == run_) return;
  try {
    fail(kAfterAllBatches, broken_gather_);
  } catch (const std::exception&) {
    // They still hear of the closing.
  }
}

void PeerChannel::begin_run() {
  const std::lock_guard lock(mutex_);
  inbox_.erase(inbox_.begin(), inbox_.lower_bound({.run = ++run_}));
  broken_gather_.clear();
  estate_.clear();
}

void PeerChannel::fail(std::uint64_t batches, const std::string& message) {
  failed_run_ = run();
  give_notice({run_, Topic::kFault, batches}, message);
}

void PeerChannel::give_notice(const Tag& tag, std::string_view text) {
  std::unique_lock lock(mutex_);
  if (tag.topic == Topic::kLeft && !broken_gather_.empty() && failed_run_ != run_) {
    const std::string cause = broken_gather_;
    const threads::Unlocked unlocked(lock);
    fail(kAfterAllBatches, cause);
  }
  const std::string payload = encode_notice(text, last_sent_);
  ended_run_ = tag.run;
  if (needs_heirs_) add_to_estate(Letter{routes_.rank(), true, tag, payload}.encode());
  lock.unlock();
  relay_.broadcast(tag, payload);
  if (needs_heirs_) find_heir(tag.run);
}

void PeerChannel::find_heir(std::uint64_t run) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + kTimeToFindHeir;
  std::unique_lock lock(mutex_);
  has_heir_ = false;
  declined_.clear();
  const auto is_settled = [&](int rank) {
    return has_heir_ || declined_.contains(rank) || standings_.has_ended(rank, run);
  };
  const auto ask = [&](int rank) {
    if (is_settled(rank) || Clock::now() > deadline) return;
    relay_.post(rank, {run, Topic::kOffer}, estate_);
    changed_.wait_for(lock, kTimeToAnswer, [&] { return is_settled(rank); });
    declined_.insert(rank);
  };
  for (const ranks::Routes::Hop& hop : routes_.hops()) ask(hop.to);
  // To ask any other rank takes a connection, and often all are ending together.
  changed_.wait_for(lock, kTimeForNotices, [&] { return std::ranges::all_of(peers_, is_settled); });
  for (int ahead = 1; ahead < routes_.size(); ++ahead)
    ask((routes_.rank() + ahead) % routes_.size());
}

void PeerChannel::take_estate(const Letter& letter) {
  for (const Letter& notice : decode_letters(letter.payload, routes_.size())) {
    if (notice.origin != routes_.rank() && standings_.note(notice)) troubled_ = true;
  }
  const auto [run, topic, number] = letter.tag;
  if (topic == Topic::kOffer && ended_run_ < run) {
    add_to_estate(letter.payload);
    relay_.post(letter.origin, {run, Topic::kAnswer, 1}, {});
  } else if (topic == Topic::kOffer) {
    relay_.post(letter.origin, {run, Topic::kAnswer, 0}, estate_);
  } else if (topic == Topic::kAnswer && run == ended_run_) {
    has_heir_ |= number != 0;
    declined_.insert(letter.origin);
  }
}

void PeerChannel::add_to_estate(std::string_view notices) {
  estate_ += notices;
  if (!publishes_estate_) return;
  for (const int peer : peers_) relay_.post(peer, {.topic = Topic::kEstate}, notices);
}

/// That costs a connection to each peer, so it starts only with a gather, which makes those anyway.
void PeerChannel::publish_estate() {
  if (std::exchange(publishes_estate_, true) || estate_.empty()) return;
  add_to_estate(std::exchange(estate_, {}));
}

void PeerChannel::note_sent(const Tag& tag) {
  const std::lock_guard lock(mutex_);
  std::erase_if(last_sent_, [&](const Tag& earlier) { return earlier.topic == tag.topic; });
  last_sent_.push_back(tag);
}

void PeerChannel::send(int to, const Tag& tag, std::string_view payload) {
  note_sent(tag);
  relay_.send(to, tag, payload);
}

void PeerChannel::send_to_all(const Tag& tag, std::string_view payload) {
  note_sent(tag);
  if (is_from_all(tag.topic)) {
    relay_.broadcast(tag, payload);
    // The others will not wait long to see whether a rank that has failed goes on.
    if (tag.topic == Topic::kHello && failed_run_ > 0) relay_.hurry();
    return;
  }
  for (const int peer : peers_) relay_.send(peer, tag, payload);
}

void PeerChannel::on_letters(std::span<const Letter> letters) {
  bool is_news = false;
  {
    const std::lock_guard lock(mutex_);
    for (const Letter& letter : letters) {
      if (letter.tag.topic == Topic::kGatherOfRest) publish_estate();
      if (carries_estate(letter.tag.topic)) {
        take_estate(letter);
        is_news = true;
      } else if (is_notice(letter.tag.topic)) {
        if (standings_.note(letter)) troubled_ = true;
        is_news = true;
      } else if (letter.tag.run >= run_) {
        auto& received = inbox_[letter.tag];
        received[letter.origin] = letter.payload;
        // Spare one that waits for all ranks a wake-up for each.
        is_news |= !is_from_all(letter.tag.topic) || received.size() == peers_.size();
      }
    }
  }
  if (is_news) changed_.notify_all();
}

std::vector<std::optional<std::string>> PeerChannel::receive(const std::vector<int>& ranks,
                                                             const Tag& tag, const Waiter& waiter,
                                                             IfLeft if_left) {
  using Clock = std::chrono::steady_clock;
  std::unique_lock lock(mutex_);
  const auto is_missing = [&](int rank) {
    return !inbox_[tag].contains(rank) &&
           !(if_left == IfLeft::kDoWithout && standings_.has_left_before(rank, tag));
  };
  auto next_look = Clock::now() + kWaiterInterval;
  auto ping_at = is_from_all(tag.topic) || !routes_.has_relays() ? Clock::time_point::max()
                                                                 : Clock::now() + kTimeBeforePing;
  // A look at all ranks takes time in a large job. So it is made once in an interval at most, and
  // seldom unless something has come.
  std::vector<int> missing;
  std::size_t count_at_list = 0;
  std::size_t count_missing = 0;
  auto list_again_at = next_look;
  auto list_changed_at = next_look;
  for (auto first = ranks.begin();
       (first = std::find_if(first, ranks.end(), is_missing)) != ranks.end();) {
    const bool is_hopeless = standings_.is_never_coming(*first, tag, if_left);
    if (!is_hopeless && Clock::now() < next_look) {
      if (changed_.wait_until(lock, next_look) == std::cv_status::no_timeout) missing.clear();
      continue;
    }
    const bool has_more = std::exchange(count_at_list, inbox_[tag].size()) != inbox_[tag].size();
    if (is_hopeless || has_more || missing.empty() || Clock::now() > list_again_at) {
      missing.clear();
      std::copy_if(first, ranks.end(), std::back_inserter(missing), is_missing);
      if (std::exchange(count_missing, missing.size()) != missing.size()) {
        list_changed_at = Clock::now();
      }
      standings_.check_coming(missing, list_changed_at, tag, if_left);
      list_again_at = Clock::now() + kListInterval;
    }
    const threads::Unlocked unlocked(lock);
    if (Clock::now() > ping_at) {
      for (const int rank : missing) relay_.post(rank, {.topic = Topic::kPing}, {});
      ping_at = Clock::time_point::max();
    }
    waiter(relay_.suspects(missing));
    next_look = Clock::now() + kWaiterInterval;
  }
  auto received = std::move(inbox_[tag]);
  inbox_.erase(tag);
  lock.unlock();
  std::vector<std::optional<std::string>> messages(ranks.size());
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (auto message = received.extract(ranks[i])) messages[i] = std::move(message.mapped());
  }
  return messages;
}

std::vector<std::optional<std::string>> PeerChannel::all_gather(const Tag& tag, std::string own,
                                                                const Waiter& waiter,
                                                                IfLeft if_left) {
  const auto note_outcome = [this](const char* failure) {
    const std::lock_guard lock(mutex_);
    broken_gather_ = failure;
  };
  send_to_all(tag, own);
  try {
    auto messages = receive(peers_, tag, waiter, if_left);
    note_outcome("");
    messages.insert(messages.begin() + routes_.rank(), std::move(own));
    return messages;
  } catch (const DistributedError& error) {
    note_outcome(error.what());
    throw;
  }
}

void PeerChannel::agree_on(const Terms& terms, std::uint64_t run, const Waiter& waiter) {
  WireWriter out;
  for (const auto& term : terms) out.text(term.second);
  const auto messages = all_gather({run, Topic::kHello}, std::move(out).finish(), waiter);
  std::vector<WireReader> readers;
  readers.reserve(messages.size());
  for (const auto& message : messages) readers.emplace_back(message.value());
  std::vector<std::string_view> values(readers.size());
  for (const auto& term : terms) {
    std::ranges::transform(readers, values.begin(), &WireReader::text);
    expect_equal(term.first, values);
  }
}

std::optional<std::string> PeerChannel::try_receive(int rank, const Tag& tag) {
  const std::lock_guard lock(mutex_);
  const auto received = inbox_.find(tag);
  if (received == inbox_.end() || !received->second.contains(rank)) return std::nullopt;
  return std::move(inbox_.extract(received).mapped()[rank]);
}

void PeerChannel::check(std::uint64_t batches) const {
  if (!troubled_) return;
  const std::lock_guard lock(mutex_);
  standings_.check_run(run_, batches);
}

void PeerChannel::check_earlier_failure(const std::vector<int>& ranks) const {
  const std::lock_guard lock(mutex_);
  if (run_ > failed_run_ + 1) standings_.check_not_failed_in(ranks, run_ - 1);
}

void throw_stalled(const std::vector<int>& ranks, double seconds, const char* doing) {
  constexpr std::size_t kMostNamed = 8;
  const auto named = std::span(ranks).first(std::min(ranks.size(), kMostNamed));
  throw DistributedError(fmt::format(
      "rank {}{} stalled: it did not {} within the timeout of {} s", fmt::join(named, ", rank "),
      named.size() < ranks.size() ? fmt::format(" and {} more", ranks.size() - named.size()) : "",
      doing, seconds));
}

}  // namespace feedline::loading
