#include "loader/peers/standings.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "feedline/core/errors.h"

namespace feedline::loading {
namespace {

/// How long a rank's last notices may take through relays, after it has hung up.
constexpr std::chrono::seconds kTimeForLastNotices{3};

}  // namespace

std::string encode_notice(std::string_view text, std::span<const Tag> sent) {
  WireWriter out;
  out.text(text);
  for (const Tag& tag : sent) tag.write(out);
  return std::move(out).finish();
}

bool Standings::Peer::has_sent(const Tag& tag) const {
  const auto covers = [&](const Tag& last) {
    return last.run == tag.run && last.topic == tag.topic && last.number >= tag.number;
  };
  return std::ranges::any_of(left.sent, covers) || std::ranges::any_of(fault.sent, covers);
}

bool Standings::note(const Letter& notice) {
  Peer& peer = peers_.at(static_cast<std::size_t>(notice.origin));
  const Topic topic = notice.tag.topic;
  if (topic == Topic::kClosed) {
    if (peer.why_closed.empty()) peer.why_closed = notice.payload;
    if (notice.is_direct) {
      peer.hung_up = std::chrono::steady_clock::now();
    } else {
      peer.closed = any_closed_ = true;
    }
    return !notice.is_direct;
  }
  if (topic != Topic::kLeft && topic != Topic::kFault) return false;
  WireReader in(notice.payload);
  RunEnd end{notice.tag.run, notice.tag.number, std::string(in.text()), {}};
  while (!in.at_end()) end.sent.push_back(Tag::read(in));
  RunEnd& known = topic == Topic::kLeft ? peer.left : peer.fault;
  if (end.run >= known.run) known = std::move(end);
  return topic == Topic::kFault;
}

bool Standings::has_left_before(int rank, const Tag& tag) const {
  return peers_[rank].left.run >= tag.run && !peers_[rank].has_sent(tag);
}

bool Standings::has_ended(int rank, std::uint64_t run) const {
  const Peer& peer = peers_[rank];
  return std::max(peer.left.run, peer.fault.run) >= run || peer.closed || peer.hung_up;
}

bool Standings::is_never_coming(int rank, const Tag& tag, IfLeft if_left) const {
  const std::optional<Obstacle> found = obstacle(rank, tag, if_left);
  return found && found->kind != Obstacle::Kind::kAbsence;
}

std::optional<Standings::Obstacle> Standings::obstacle(int rank, const Tag& tag,
                                                       IfLeft if_left) const {
  const bool is_relayed = is_from_all(tag.topic);
  const bool gone = is_relayed ? peers_[rank].closed : sends_no_more_direct(rank, tag);
  if (gone || !peers_[rank].has_sent(tag)) {
    if (const auto found = state_of(rank, tag.run, if_left, gone)) {
      const bool may_have_heir = tag.topic == Topic::kGatherOfRest && !peers_[rank].closed &&
                                 found->kind == Obstacle::Kind::kDeath;
      return may_have_heir ? Obstacle{Obstacle::Kind::kAbsence, rank} : found;
    }
  }
  const std::optional<int> relay = is_relayed ? closed_relay(rank) : std::nullopt;
  return relay ? state_of(*relay, tag.run, if_left, true) : std::nullopt;
}

std::optional<Standings::Obstacle> Standings::state_of(int rank, std::uint64_t run, IfLeft if_left,
                                                       bool gone) const {
  using Kind = Obstacle::Kind;
  const Peer& peer = peers_[rank];
  if (peer.fault.run >= run) return Obstacle{Kind::kFault, rank};
  if (gone && peer.left.run < run) return Obstacle{Kind::kDeath, rank};
  if (peer.left.run >= run && if_left == IfLeft::kFail) return Obstacle{Kind::kLeaving, rank};
  if (gone) return Obstacle{Kind::kClosing, rank};
  return std::nullopt;
}

bool Standings::sends_no_more_direct(int rank, const Tag& tag) const {
  const Peer& peer = peers_[rank];
  if (!peer.hung_up) return peer.closed && peer.left.run < tag.run && peer.fault.run < tag.run;
  return peer.closed || (tag.topic != Topic::kGatherOfRest && closed_relay(rank)) ||
         std::chrono::steady_clock::now() - *peer.hung_up > kTimeForLastNotices;
}

std::optional<int> Standings::closed_relay(int origin) const {
  if (!any_closed_) return std::nullopt;
  for (const int relay : routes_.relays(origin)) {
    if (peers_[relay].closed) return relay;
  }
  return std::nullopt;
}

void Standings::check_coming(std::span<const int> missing,
                             std::chrono::steady_clock::time_point since, const Tag& tag,
                             IfLeft if_left) const {
  std::optional<Obstacle> first;
  // Any rank that is still to be heard from may be an heir.
  bool heirs_have_spoken = std::chrono::steady_clock::now() - since > kTimeForLastNotices;
  for (const int rank : missing) {
    const std::optional<Obstacle> found = obstacle(rank, tag, if_left);
    if (found && (!first || found->kind < first->kind)) first = found;
    if (!found) heirs_have_spoken = false;
  }
  if (first && (first->kind != Obstacle::Kind::kAbsence || heirs_have_spoken)) raise(*first);
}

void Standings::raise(Obstacle obstacle) const {
  const Peer& peer = peers_[obstacle.rank];
  if (obstacle.kind == Obstacle::Kind::kLeaving) {
    throw DistributedError(
        fmt::format("rank {} {}, and this rank still needs it", obstacle.rank, peer.left.text));
  }
  if (obstacle.kind == Obstacle::Kind::kFault || peer.fault.run > peer.left.run) {
    throw DistributedError(peer.fault.text);
  }
  throw DistributedError(fmt::format("rank {} has died, exited or shut its loader down: {}",
                                     obstacle.rank, peer.why_closed));
}

void Standings::check_run(std::uint64_t run, std::uint64_t batches) const {
  for (int rank = 0; rank < routes_.size(); ++rank) {
    const Peer& peer = peers_[rank];
    // A peer may learn of this rank's failure first. This rank then goes on to the original.
    if (peer.fault.run == run && peer.fault.batches <= batches &&
        !peer.fault.text.starts_with(failure_of(routes_.rank(), ""))) {
      raise({Obstacle::Kind::kFault, rank});
    }
    if (peer.closed && peer.left.run < run && peer.fault.run < run) {
      raise({Obstacle::Kind::kDeath, rank});
    }
  }
}

void Standings::check_not_failed_in(std::span<const int> ranks, std::uint64_t run) const {
  for (const int rank : ranks) {
    if (peers_[rank].fault.run == run) raise({Obstacle::Kind::kFault, rank});
  }
}

std::string failure_of(int rank, std::string_view cause) {
  return fmt::format("rank {} failed: {}", rank, cause);
}

}  // namespace feedline::loading
