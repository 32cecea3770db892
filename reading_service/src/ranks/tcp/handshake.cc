// How the ranks of a group find each other. Each leaves its card in the store, and calls its
// children in a tree. All cards then travel up and down that tree, so no rank asks the store for
// more than those of its neighbours there.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <system_error>
#include <tuple>

#include "feedline/core/errors.h"
#include "feedline/core/internal/fork.h"
#include "feedline/core/internal/wire.h"
#include "feedline/core/log.h"
#include "feedline/reading_service/rendezvous.h"
#include "ranks/connect_deadline.h"
#include "ranks/routes.h"
#include "ranks/tcp/network.h"
#include "ranks/tcp/switchboard.h"

namespace feedline {
namespace ranks {
namespace {

constexpr const char* kLoopback = "127.0.0.1";
constexpr double kFirstStorePause = 0.01;
constexpr double kLongestStorePause = 0.25;
constexpr double kSecondsBeforeWarning = 10;
constexpr double kSecondsToShareBlame = 0.25;
constexpr double kSecondsToBeCalled = 10;

/// A text for each of some ranks.
using Texts = std::map<int, std::string>;

/// The cards of some ranks, or else the ranks to blame for giving up, each with what is wrong with
/// it. That is empty for one that has not come.
enum class Subject : std::uint8_t { kCards, kBlame };

std::string encode_texts(Subject subject, const Texts& texts) {
  WireWriter out;
  out.number(static_cast<std::uint64_t>(subject));
  for (const auto& [rank, text] : texts) out.number(static_cast<std::uint64_t>(rank)).text(text);
  return std::move(out).finish();
}

/// What a rank's neighbours in the tree have sent. Thread-safe.
class TreeInbox final : public Communicator::Listener {
 public:
  void on_message(int from, std::string message) override {
    const std::lock_guard lock(mutex_);
    unread_.emplace_back(from, std::move(message));
  }
  void on_closed(int /*from*/, const std::string& /*reason*/) override {}

  std::vector<std::pair<int, std::string>> take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(unread_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<std::pair<int, std::string>> unread_;
};

class Handshake {
 public:
  Handshake(Switchboard& board, Rendezvous& rendezvous, int rank, int size,
            ConnectDeadline deadline)
      : board_(board),
        rendezvous_(rendezvous),
        rank_(rank),
        size_(size),
        deadline_(std::move(deadline)),
        neighbours_(tree_neighbours(rank, size)),
        card_(board.listen(kLoopback)),
        channel_(board.open_channel()) {
    channel_->listen(inbox_);
  }

  void run() && {
    link_tree();
    std::vector<std::string> cards = share_cards();
    const std::string network = card_.network + ' ';
    if (!std::ranges::all_of(cards, [&](const auto& card) { return card.starts_with(network); })) {
      listen_outward();
      cards = share_cards();
    }
    board_.set_cards(std::move(cards));
    link_hops();
  }

 private:
  /// Returns whether the card has changed.
  bool listen_outward() {
    if (card_.address.host != kLoopback) return false;
    card_ = board_.listen(outward_host());
    return true;
  }

  void link_tree() {
    rendezvous_.post(card_.text());
    const auto is_linked = [this](int other) { return board_.status(other).linked; };
    const double longest_pause = std::min(kLongestStorePause, deadline_.timeout() / 20);
    double next_look = 0;
    await([&] {
      if (const double now = deadline_.seconds_waited(); now >= next_look) {
        for (const int other : neighbours_) {
          if (!is_linked(other)) look_for(other);
        }
        const double later = deadline_.seconds_waited();
        next_look = later + std::min(later + kFirstStorePause, longest_pause);
      }
      return std::ranges::all_of(neighbours_, is_linked);
    });
  }

  /// A card that an earlier run has left is tried until its rank replaces it.
  void look_for(int other) {
    const Card card = Card::parse(rendezvous_.find(other).value_or(""));
    if (!card.complete()) return;
    const bool is_far = card.network != card_.network;
    if (is_far && listen_outward()) rendezvous_.post(card_.text());
    if (other < rank_) {
      problems_[other] = fmt::format("rank {} did not connect to rank {} at {}. {}", other, rank_,
                                     card_.address.host, kNetworkAdvice);
      return;
    }
    if (is_far && card.address.host == kLoopback) return;
    const std::optional<std::string> trouble = board_.status(other).trouble;
    const bool is_new = std::exchange(called_[other], card.password) != card.password;
    if (is_new) {
      problems_[other] = fmt::format("rank {} does not answer at {} port {}. {}", other,
                                     card.address.host, card.address.port, kNetworkAdvice);
    } else if (trouble) {
      problems_[other] = fmt::format("rank {} has left its address, but {}", other, *trouble);
      if (deadline_.seconds_waited() > kSecondsBeforeWarning && !std::exchange(warned_, true)) {
        warn(problems_[other] + " Still trying.");
      }
    }
    if (is_new || trouble) board_.call(other, card);
  }

  /// Collective. Rank 0 is the first to return, and by then all have linked the tree.
  std::vector<std::string> share_cards() {
    Texts cards{{rank_, card_.text()}};
    for (const int other : neighbours_) {
      if (other > rank_) cards.merge(receive_cards(other));
    }
    if (rank_ > 0) {
      channel_->send(neighbours_[0], encode_texts(Subject::kCards, cards));
      cards = receive_cards(neighbours_[0]);
    }
    for (const int other : neighbours_) {
      if (other > rank_) channel_->send(other, encode_texts(Subject::kCards, cards));
    }
    std::vector<std::string> texts(static_cast<std::size_t>(size_));
    for (auto& [rank, text] : cards) texts.at(static_cast<std::size_t>(rank)) = std::move(text);
    return texts;
  }

  Texts receive_cards(int from) {
    await([&] { return cards_from_.contains(from); });
    return std::move(cards_from_.extract(from).mapped());
  }

  /// Opens the connections that every loader needs. Each pair's lower rank calls, so that they get
  /// only one. A rank that cannot be reached is for the loader to report.
  void link_hops() {
    const Routes routes(rank_, size_);
    std::set<int> pending;
    for (const Routes::Hop& hop : routes.hops()) pending.insert({hop.to, hop.from});
    const double patience = deadline_.seconds_waited() + kSecondsToBeCalled;
    const bool done = deadline_.wait_until([&] {
      std::erase_if(pending, [&](int other) {
        if (other > rank_ || deadline_.seconds_waited() > patience) board_.link(other);
        const Switchboard::Status status = board_.status(other);
        return status.linked || status.trouble;
      });
      return pending.empty();
    });
    if (done) return;
    throw DistributedError(fmt::format(
        "{} could not be connected with rank {} within the timeout of {} s. {}",
        name_ranks({pending.begin(), pending.end()}), rank_, deadline_.timeout(), kNetworkAdvice));
  }

  void read_inbox() {
    for (const auto& [from, message] : inbox_.take()) {
      WireReader in(message);
      const bool blames = in.number() == static_cast<std::uint64_t>(Subject::kBlame);
      if (blames) gave_up_.insert(from);
      Texts& texts = blames ? blamed_ : cards_from_[from];
      while (!in.at_end()) {
        const auto rank = static_cast<int>(in.number());
        texts.try_emplace(rank, in.text());
      }
    }
  }

  std::vector<int> lost_neighbours() const {
    std::vector<int> lost;
    std::ranges::copy_if(neighbours_, std::back_inserter(lost), [this](int other) {
      const Switchboard::Status status = board_.status(other);
      return status.linked && status.trouble;
    });
    return lost;
  }

  void await(const std::function<bool()>& done) {
    bool is_done = false;
    std::vector<int> lost;
    std::ignore = deadline_.wait_until([&] {
      lost = lost_neighbours();  // before the inbox, which then has all that those have sent
      read_inbox();
      is_done = gave_up_.empty() && done();
      return is_done || !lost.empty() || !gave_up_.empty();
    });
    if (is_done) return;
    for (const int other : lost) {
      if (gave_up_.contains(other)) continue;
      blamed_[other] = fmt::format("rank {} has died or exited while the ranks connected", other);
    }
    give_up();
  }

  /// Only a missing rank's neighbours know of it. So the first rank to give up has all do so, and
  /// they pool what they know.
  [[noreturn]] void give_up() {
    std::vector<int> linked;
    for (const int other : neighbours_) {
      if (board_.status(other).linked) {
        linked.push_back(other);
      } else {
        blamed_.try_emplace(other, problems_[other]);
      }
    }
    std::optional<std::size_t> told;
    const auto pool = [&] {
      read_inbox();
      if (std::exchange(told, blamed_.size()) == blamed_.size()) return false;
      for (const int other : linked) channel_->send(other, encode_texts(Subject::kBlame, blamed_));
      return false;
    };
    std::ignore = ConnectDeadline(kSecondsToShareBlame, {}).wait_until(pool);
    for (const int other : blamed_.empty() ? linked : std::vector<int>()) {
      if (gave_up_.contains(other)) continue;
      blamed_[other] = fmt::format("rank {} stalled while the ranks connected", other);
    }
    std::ignore = ConnectDeadline(2 * kSecondsToShareBlame, {}).wait_until(pool);

    std::vector<int> absent;
    for (const auto& [rank, problem] : blamed_) {
      if (problem.empty()) absent.push_back(rank);
    }
    if (absent.empty() && !blamed_.empty()) throw DistributedError(blamed_.begin()->second);
    deadline_.give_up(absent.empty() ? "another rank" : name_ranks(absent));
  }

  Switchboard& board_;
  Rendezvous& rendezvous_;
  int rank_;
  int size_;
  ConnectDeadline deadline_;
  std::vector<int> neighbours_;
  Card card_;

  Texts called_;    // the password on the card that was last tried
  Texts problems_;  // to report if no connection is made
  bool warned_ = false;
  std::map<int, Texts> cards_from_;
  std::set<int> gave_up_;
  Texts blamed_;

  TreeInbox inbox_;
  std::unique_ptr<Communicator> channel_;  // after its listener
};

class TcpGroup final : public Group {
 public:
  TcpGroup(std::shared_ptr<Switchboard> board, int rank, int size)
      : board_(std::move(board)), rank_(rank), size_(size) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  std::unique_ptr<Communicator> connect(double /*timeout*/, const Poll& /*poll*/) const override {
    if (home_.here()) return board_->open_channel();
    throw DistributedError(
        "these connections to the other ranks were made before fork(), and work only in the "
        "parent. "
        "Call tcp_group again in this process.");
  }

 private:
  std::shared_ptr<Switchboard> board_;
  int rank_;
  int size_;
  Birthplace home_;
};

}  // namespace
}  // namespace ranks

GroupPtr tcp_group(Rendezvous& rendezvous, int rank, int size, double timeout, const Poll& poll) {
  try {
    auto board = ranks::Switchboard::make(rank, size);
    ranks::Handshake(*board, rendezvous, rank, size, {timeout, poll}).run();
    return std::make_shared<ranks::TcpGroup>(std::move(board), rank, size);
  } catch (const std::system_error& error) {
    throw DistributedError(ranks::cannot_open(rank, error));
  }
}

std::unique_ptr<Communicator> connect_over_tcp(Rendezvous& rendezvous, int rank, int size,
                                               double timeout, const Poll& poll) {
  return tcp_group(rendezvous, rank, size, timeout, poll)->connect(timeout, poll);
}

}  // namespace feedline
