#include "loader/peers/peer_channel.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <span>

#include "feedline/core/errors.h"
#include "feedline/core/internal/wire.h"
#include "threads/unlocked.h"

namespace feedline::loading {
namespace {

constexpr auto kWaiterInterval = std::chrono::milliseconds(50);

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

PeerChannel::PeerChannel(std::unique_ptr<Communicator> communicator, int rank, int world_size)
    : rank_(rank),
      status_(static_cast<std::size_t>(world_size)),
      communicator_(std::move(communicator)) {
  for (int other = 0; other < world_size; ++other) {
    if (other != rank) peers_.push_back(other);
  }
  communicator_->listen(*this);
}

void PeerChannel::begin_run() {
  const std::lock_guard lock(mutex_);
  inbox_.erase(inbox_.begin(), inbox_.lower_bound({.run = ++run_}));
}

void PeerChannel::fail(std::uint64_t batches, const std::string& message) {
  failed_run_ = run();
  send_to_all({run_, Topic::kFault, batches}, message);
}

void PeerChannel::send(int to, const Tag& tag, std::string_view payload) {
  WireWriter out;
  out.number(tag.run).number(static_cast<std::uint64_t>(tag.topic)).number(tag.number);
  std::string message = std::move(out.text(payload)).finish();
  bytes_sent_ += message.size();
  communicator_->send(to, std::move(message));
}

void PeerChannel::send_to_all(const Tag& tag, std::string_view payload) {
  for (const int peer : peers_) send(peer, tag, payload);
}

void PeerChannel::on_message(int from, std::string message) {
  Tag tag;
  std::string payload;
  try {
    WireReader reader(message);
    tag = {reader.number(), static_cast<Topic>(reader.number()), reader.number()};
    payload = reader.text();
  } catch (const Error& damaged) {
    return on_closed(from, damaged.what());
  }
  const std::lock_guard lock(mutex_);
  PeerStatus& peer = status_.at(static_cast<std::size_t>(from));
  if (tag.topic == Topic::kLeft || tag.topic == Topic::kFault) {
    (tag.topic == Topic::kLeft ? peer.left : peer.fault) = {tag.run, tag.number,
                                                            std::move(payload)};
    if (tag.topic == Topic::kFault) troubled_ = true;
  } else if (tag.run >= run_) {
    auto& received = inbox_[tag];
    received[from] = std::move(payload);
    // Most waits are for all ranks, so spare the waiter a wake-up for each.
    const bool is_from_all = tag.topic == Topic::kHello || tag.topic == Topic::kReport;
    if (is_from_all && received.size() < peers_.size()) return;
  }
  changed_.notify_all();
}

void PeerChannel::on_closed(int from, const std::string& reason) {
  const std::lock_guard lock(mutex_);
  status_.at(static_cast<std::size_t>(from)).closed = reason;
  troubled_ = true;
  changed_.notify_all();
}

std::vector<std::optional<std::string>> PeerChannel::receive(const std::vector<int>& ranks,
                                                             const Tag& tag, const Waiter& waiter,
                                                             IfLeft if_left) {
  std::unique_lock lock(mutex_);
  const auto find_missing = [&] {
    const auto& received = inbox_[tag];
    std::vector<int> missing;
    for (const int rank : ranks) {
      const bool excused = if_left == IfLeft::kDoWithout && status_[rank].left.run >= tag.run;
      if (!received.contains(rank) && !excused) missing.push_back(rank);
    }
    return missing;
  };
  for (auto missing = find_missing(); !missing.empty(); missing = find_missing()) {
    throw_if_never_coming(missing, tag.run, if_left);
    if (changed_.wait_for(lock, kWaiterInterval) == std::cv_status::no_timeout) continue;
    missing = find_missing();
    const threads::Unlocked unlocked(lock);
    if (!missing.empty()) waiter(missing);
  }
  auto received = std::move(inbox_.extract(tag).mapped());
  std::vector<std::optional<std::string>> messages(ranks.size());
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (auto message = received.extract(ranks[i])) messages[i] = std::move(message.mapped());
  }
  return messages;
}

std::vector<std::optional<std::string>> PeerChannel::all_gather(const Tag& tag, std::string own,
                                                                const Waiter& waiter,
                                                                IfLeft if_left) {
  send_to_all(tag, own);
  auto messages = receive(peers_, tag, waiter, if_left);
  messages.insert(messages.begin() + rank_, std::move(own));
  return messages;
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

/// A failure makes other ranks leave in turn, so causes are looked for before their effects.
void PeerChannel::throw_if_never_coming(const std::vector<int>& missing, std::uint64_t run,
                                        IfLeft if_left) const {
  for (const int rank : missing) {
    if (status_[rank].fault.run >= run) throw DistributedError(status_[rank].fault.text);
  }
  for (const int rank : missing) {
    if (status_[rank].closed && status_[rank].left.run < run) throw_closed(rank);
  }
  for (const int rank : missing) {
    if (status_[rank].left.run >= run && if_left == IfLeft::kFail) {
      throw DistributedError(
          fmt::format("rank {} {}, and this rank still needs it", rank, status_[rank].left.text));
    }
    if (status_[rank].closed) throw_closed(rank);
  }
}

void PeerChannel::throw_closed(int rank) const {
  const PeerStatus& peer = status_[rank];
  if (peer.fault.run > peer.left.run) throw DistributedError(peer.fault.text);
  throw DistributedError(
      fmt::format("rank {} has died, exited or shut its loader down: {}", rank, *peer.closed));
}

void PeerChannel::check(std::uint64_t batches) const {
  if (!troubled_) return;
  const std::lock_guard lock(mutex_);
  const std::uint64_t run = run_;
  for (const int rank : peers_) {
    const PeerStatus& peer = status_[rank];
    // A peer may learn of this rank's failure first. This rank then goes on to the original.
    if (peer.fault.run == run && peer.fault.batches <= batches &&
        !peer.fault.text.starts_with(failure_of(rank_, ""))) {
      throw DistributedError(peer.fault.text);
    }
    if (peer.closed && peer.left.run < run && peer.fault.run < run) throw_closed(rank);
  }
}

void PeerChannel::check_earlier_failure(const std::vector<int>& ranks) const {
  const std::lock_guard lock(mutex_);
  for (const int rank : ranks) {
    const RunEnd& fault = status_[rank].fault;
    if (fault.run + 1 == run_ && fault.run > failed_run_) throw DistributedError(fault.text);
  }
}

std::string failure_of(int rank, std::string_view cause) {
  return fmt::format("rank {} failed: {}", rank, cause);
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
