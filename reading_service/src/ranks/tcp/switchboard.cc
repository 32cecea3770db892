#include "ranks/tcp/switchboard.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>
#include <tuple>

#include "feedline/core/internal/fork.h"
#include "feedline/core/log.h"
#include "ranks/connect_deadline.h"
#include "ranks/mailbox.h"
#include "ranks/tcp/link.h"

namespace feedline::ranks {
namespace {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;
using Descriptor = asio::posix::stream_descriptor;

// A connection's first frame is the listener's password and the caller's rank. The first frame back
// is the listener's answer, and the caller sends nothing more until it has that.
constexpr std::uint64_t kLongestGreeting = 64;
constexpr std::chrono::seconds kTimeToGreet{120};

constexpr std::chrono::milliseconds kPauseAfterFailedAccept{100};
/// Enough for a call whose first packet was lost.
constexpr double kSecondsToFinishCalls = 3;
/// How many frames one connection delivers before the others have their turn.
constexpr int kFramesInTurn = 64;

/// Waits on a descriptor that it does not own.
struct Watcher : Descriptor {
  using Descriptor::Descriptor;
  ~Watcher() { release(); }
};

struct Connection {
  Connection(asio::io_context& io, Socket socket)
      : link(std::move(socket)), watcher(io, link.descriptor()), timer(io) {}

  Link link;
  Watcher watcher;
  asio::steady_timer timer;
  std::optional<int> peer;     // known from the start if this rank is the caller
  std::optional<Card> called;  // and then this is set
  bool trusted = false;        // written only by the switchboard's thread
  bool awaits_room = false;
  bool dropped = false;
};
using ConnectionPtr = std::shared_ptr<Connection>;

struct Reception {
  Reception(asio::io_context& io, Socket listening)
      : socket(std::move(listening)), watcher(io, socket.descriptor()), timer(io) {}

  Socket socket;
  KeptFromChildren kept{socket.descriptor()};
  Watcher watcher;
  asio::steady_timer timer;
};

struct Contact {
  bool gone() const { return trouble && connections.empty(); }

  /// Two if both sides called at once. This side writes only to the first, which keeps the order.
  std::vector<ConnectionPtr> connections;
  /// What waits for the first to be trusted.
  std::vector<Frame> backlog;
  bool linked = false;
  std::optional<std::string> trouble;
};

/// Its thread does all reading, and so delivers in order. Any thread writes, as far as the kernel
/// has room, so that a short message survives even if the process ends at once.
class Board final : public Switchboard, public std::enable_shared_from_this<Board> {
 public:
  Board(int rank, int size) : rank_(rank), size_(size) {
    thread_ = std::thread([this] {
      pthread_setname_np(pthread_self(), "feedline-ranks");
      const auto work = asio::make_work_guard(io_);
      io_.run();
    });
  }

  ~Board() override {
    io_.stop();
    thread_.join();
  }

  Card listen(const std::string& host) override {
    const auto reception = std::make_shared<Reception>(io_, Socket::listen(host));
    const std::lock_guard lock(mutex_);
    if (reception_) reception_->watcher.cancel();
    reception_ = reception;
    card_.address = reception->socket.address();
    await_callers(reception);
    return card_;
  }

  void call(int rank, const Card& card) override {
    const std::lock_guard lock(mutex_);
    Contact& contact = contacts_[rank];
    if (contact.linked) return;
    for (const ConnectionPtr& connection : std::exchange(contact, {}).connections)
      drop(*connection);
    dial(rank, card);
  }

  void set_cards(std::vector<std::string> cards) override {
    const std::lock_guard lock(mutex_);
    cards_ = std::move(cards);
  }

  void link(int rank) override {
    const std::lock_guard lock(mutex_);
    reach(rank);
  }

  Status status(int rank) const override {
    const std::lock_guard lock(mutex_);
    const auto found = contacts_.find(rank);
    if (found == contacts_.end()) return {};
    const Contact& contact = found->second;
    return {contact.linked, contact.gone() ? contact.trouble : std::nullopt};
  }

  std::unique_ptr<Communicator> open_channel() override {
    const std::lock_guard lock(mutex_);
    const auto mailbox = mailbox_of(opened_);
    for (const auto& [rank, contact] : contacts_) {
      if (contact.gone()) report_gone(rank);
    }
    return std::make_unique<Channel>(shared_from_this(), opened_++, mailbox);
  }

 private:
  class Channel final : public Communicator {
   public:
    Channel(std::shared_ptr<Board> board, std::uint64_t number, std::shared_ptr<Mailbox> mailbox)
        : board_(std::move(board)), number_(number), mailbox_(std::move(mailbox)) {}

    ~Channel() override {
      mailbox_->close();
      board_->close(number_);
    }

    void listen(Listener& listener) override { mailbox_->open(listener); }

    void send(int to, std::string message) override {
      const std::lock_guard lock(board_->mutex_);
      board_->send(board_->reach(to), {number_, std::move(message)});
    }

   private:
    std::shared_ptr<Board> board_;
    std::uint64_t number_;
    std::shared_ptr<Mailbox> mailbox_;
  };

  void close(std::uint64_t channel) {
    {
      const std::lock_guard lock(mutex_);
      mailboxes_.erase(channel);
      for (auto& [rank, contact] : contacts_) send(contact, {channel});
    }
    const auto all_contacts = [this](const auto& holds) {
      const std::lock_guard lock(mutex_);
      return std::ranges::all_of(contacts_, [&](const auto& entry) {
        return entry.second.connections.empty() || holds(entry.second);
      });
    };
    std::ignore = ConnectDeadline(kSecondsToFinishCalls, {}).wait_until([&] {
      return all_contacts([](const Contact& contact) { return contact.backlog.empty(); });
    });
    linger_until([&] {
      return all_contacts([](const Contact& each) { return each.connections[0]->link.flushed(); });
    });
  }

  // These run on the thread, and take the mutex.

  void take_callers(const std::shared_ptr<Reception>& reception) {
    const std::lock_guard lock(mutex_);
    if (reception != reception_) return;
    try {
      while (Socket socket = reception->socket.accept()) {
        const auto connection = std::make_shared<Connection>(io_, std::move(socket));
        connection->timer.expires_after(kTimeToGreet);
        connection->timer.async_wait([this, connection](ErrorCode /*cancelled*/) {
          const std::lock_guard held(mutex_);
          if (!connection->trusted) drop(*connection);
        });
        await_frames(connection);
      }
      await_callers(reception);
    } catch (const std::system_error& error) {
      reception->timer.expires_after(kPauseAfterFailedAccept);
      reception->timer.async_wait([this, reception](ErrorCode) { take_callers(reception); });
      warn_once(error);
    }
  }

  void take_frames(const ConnectionPtr& connection) {
    try {
      for (int turn = 0; turn < kFramesInTurn; ++turn) {
        std::optional<Frame> frame = connection->link.read(
            connection->trusted ? std::numeric_limits<std::uint64_t>::max() : kLongestGreeting);
        if (!frame) break;
        connection->trusted ? deliver(*connection, std::move(*frame))
                            : admit(connection, frame->body.value_or(""));
      }
      const std::lock_guard lock(mutex_);
      if (!connection->dropped) await_frames(connection);
    } catch (const std::system_error& error) {
      end(connection, error.code());
    }
  }

  /// Throws `std::system_error` unless `greeting` proves the other side.
  void admit(const ConnectionPtr& connection, std::string_view greeting) {
    const std::lock_guard lock(mutex_);
    const auto require = [](bool holds) {
      if (!holds) throw std::system_error(ECONNREFUSED, std::generic_category());
    };
    const std::string& token = connection->called ? connection->called->answer : card_.password;
    require(!connection->dropped && starts_with_token(greeting, token));
    if (!connection->called) {
      int rank = -1;
      require(greeting.size() == token.size() + sizeof rank);
      std::memcpy(&rank, &greeting[token.size()], sizeof rank);
      require(rank >= 0 && rank < size_ && !contacts_[rank].trouble);
      connection->peer = rank;
      connection->timer.cancel();
      contacts_[rank].connections.push_back(connection);
      write(connection, {0, card_.answer});
    }
    connection->trusted = true;
    Contact& contact = contacts_[connection->peer.value()];
    contact.linked = true;
    for (Frame& frame : std::exchange(contact.backlog, {})) send(contact, std::move(frame));
  }

  void deliver(const Connection& connection, Frame frame) {
    std::unique_lock lock(mutex_);
    const int from = connection.peer.value();
    if (frame.channel < opened_ && !mailboxes_.contains(frame.channel)) {
      if (frame.body) send(contacts_[from], {frame.channel});
      return;
    }
    const auto mailbox = mailbox_of(frame.channel);
    lock.unlock();
    frame.body ? mailbox->deliver(from, std::move(*frame.body))
               : mailbox->report_closed(from, kClosedItsLoader);
  }

  void end(const ConnectionPtr& connection, std::error_code error) {
    const std::lock_guard lock(mutex_);
    const bool counts = !connection->dropped && connection->peer;
    drop(*connection);
    if (!counts) return;
    if (const int earlier = connection->link.write_error()) error.assign(earlier, error.category());
    std::erase(contacts_[*connection->peer].connections, connection);
    lose(*connection->peer, connection->trusted ? "its connection broke"
                                                : unreachable(connection->called.value(), error));
  }

  // The rest need the mutex.

  static std::string unreachable(const Card& card, std::error_code error) {
    return fmt::format("it cannot be reached at {} port {} ({}). {}", card.address.host,
                       card.address.port, error.message(), kNetworkAdvice);
  }

  std::shared_ptr<Mailbox> mailbox_of(std::uint64_t channel) {
    std::shared_ptr<Mailbox>& mailbox = mailboxes_[channel];
    if (!mailbox) mailbox = std::make_shared<Mailbox>();
    return mailbox;
  }

  Contact& reach(int rank) {
    Contact& contact = contacts_[rank];
    if (contact.connections.empty() && !contact.trouble) {
      dial(rank, Card::parse(cards_.at(static_cast<std::size_t>(rank))));
    }
    return contact;
  }

  void dial(int rank, const Card& card) {
    try {
      const auto connection = std::make_shared<Connection>(io_, Socket::dial(card.address));
      connection->peer = rank;
      connection->called = card;
      contacts_[rank].connections.push_back(connection);
      const std::string own(reinterpret_cast<const char*>(&rank_), sizeof rank_);
      write(connection, {0, card.password + own});
      await_frames(connection);
    } catch (const std::system_error& error) {
      const bool is_own_fault = error.code() == std::errc::too_many_files_open;
      if (is_own_fault) warn_once(error);
      lose(rank, is_own_fault ? cannot_open(rank_, error) : unreachable(card, error.code()));
    }
  }

  void send(Contact& contact, Frame frame) {
    if (contact.trouble || contact.connections.empty()) return;
    if (!contact.connections[0]->trusted) return contact.backlog.push_back(std::move(frame));
    write(contact.connections[0], std::move(frame));
  }

  void write(const ConnectionPtr& connection, Frame frame) {
    connection->link.queue(std::move(frame));
    if (!connection->awaits_room) write_what_fits(connection);
  }

  void write_what_fits(const ConnectionPtr& connection) {
    connection->awaits_room = !connection->link.write_what_fits();
    if (!connection->awaits_room) return;
    connection->watcher.async_wait(Descriptor::wait_write, [this, connection](ErrorCode) {
      const std::lock_guard lock(mutex_);
      if (!connection->dropped) write_what_fits(connection);
    });
  }

  void await_frames(const ConnectionPtr& connection) {
    connection->watcher.async_wait(Descriptor::wait_read,
                                   [this, connection](ErrorCode) { take_frames(connection); });
  }

  void await_callers(const std::shared_ptr<Reception>& reception) {
    reception->watcher.async_wait(Descriptor::wait_read,
                                  [this, reception](ErrorCode) { take_callers(reception); });
  }

  /// The socket closes with the last wait that holds it.
  static void drop(Connection& connection) {
    connection.dropped = true;
    connection.watcher.cancel();
    connection.timer.cancel();
  }

  /// Another connection to that rank is still read to its end, which the peer will soon make.
  void lose(int rank, std::string reason) {
    Contact& contact = contacts_[rank];
    if (!contact.trouble) contact.trouble = std::move(reason);
    contact.backlog.clear();
    for (const ConnectionPtr& other : contact.connections) other->link.stop_writing();
    if (contact.gone()) report_gone(rank);
  }

  void report_gone(int rank) {
    asio::post(io_, [rank, mailboxes = mailboxes_, reason = contacts_[rank].trouble] {
      for (const auto& entry : mailboxes) entry.second->report_closed(rank, reason.value());
    });
  }

  /// The other side sees only a rank that does not answer.
  void warn_once(const std::system_error& error) {
    if (std::exchange(warned_, true)) return;
    asio::post(io_, [text = cannot_open(rank_, error)] { warn(text); });
  }

  const int rank_;
  const int size_;
  asio::io_context io_;

  mutable std::mutex mutex_;  // guards the next group, and connections but for their reading
  Card card_ = Card::make();
  std::vector<std::string> cards_;
  std::shared_ptr<Reception> reception_;
  std::map<int, Contact> contacts_;
  /// Of open channels, and of those that only other ranks have opened so far.
  std::map<std::uint64_t, std::shared_ptr<Mailbox>> mailboxes_;
  std::uint64_t opened_ = 0;
  bool warned_ = false;

  std::thread thread_;
};

}  // namespace

std::string cannot_open(int rank, const std::system_error& error) {
  const bool too_many = error.code() == std::errc::too_many_files_open;
  return fmt::format("rank {} cannot open a connection to another rank: {}.{}", rank,
                     error.code().message(), too_many ? " Raise the limit with ulimit -n." : "");
}

std::shared_ptr<Switchboard> Switchboard::make(int rank, int size) {
  return std::shared_ptr<Board>(new Board(rank, size), [home = Birthplace()](const Board* board) {
    if (home.here()) delete board;
  });
}

}  // namespace feedline::ranks
