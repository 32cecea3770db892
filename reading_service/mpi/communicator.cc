#include "communicator.h"

#include <algorithm>
#include <condition_variable>
#include <stop_token>
#include <thread>
#include <tuple>
#include <utility>

#include "feedline/reading_service/rendezvous.h"
#include "lifetime.h"
#include "multiplexer.h"

namespace feedline::mpi {
namespace {

// MPI's blocking calls spin, so it is polled: often after any traffic, and then ever more rarely.
constexpr std::chrono::microseconds kShortestPause{50};
constexpr std::chrono::microseconds kLongestPause{4000};

/// One channel of an Multiplexer, held from its opening to its closing.
class Line final : public Rendezvous {
 public:
  explicit Line(Multiplexer& exchange) : exchange_(exchange) {
    std::tie(number_, inbox_) = exchange.open();
  }

  ~Line() override {
    inbox_->mailbox.close();
    exchange_.close(number_);
    exchange_.flush();
  }

  void post(const std::string& card) override { exchange_.post(number_, card); }

  std::optional<std::string> find(int rank) override {
    const MpiLock turn;
    exchange_.progress();
    const auto card = inbox_->cards.find(rank);
    return card == inbox_->cards.end() ? std::nullopt : std::optional(card->second);
  }

  /// Waits for all ranks to open this channel. They will be told when it closes.
  void meet(const ranks::ConnectDeadline& deadline) {
    {
      const MpiLock turn;
      inbox_->announce_closing = true;
    }
    post({});
    deadline.wait_for_all(exchange_.size(),
                          [this](int rank) { return rank == exchange_.rank() || find(rank); });
  }

  void send(int to, std::string message) { exchange_.send(number_, to, std::move(message)); }
  bool progress() { return exchange_.progress(); }
  ranks::Mailbox& mailbox() { return inbox_->mailbox; }

 private:
  Multiplexer& exchange_;
  std::uint64_t number_ = 0;
  std::shared_ptr<Inbox> inbox_;
};

class PolledChannel final : public Communicator {
 public:
  explicit PolledChannel(std::unique_ptr<Line> line)
      : line_(std::move(line)), thread_([this](const std::stop_token& stop) { run(stop); }) {}

  void listen(Listener& listener) override { line_->mailbox().open(listener); }

  void send(int to, std::string message) override {
    line_->send(to, std::move(message));
    const std::lock_guard lock(mutex_);
    sent_ = true;
    wake_.notify_one();
  }

 private:
  void run(const std::stop_token& stop) {
    auto pause = kShortestPause;
    while (!stop.stop_requested()) {
      pause = line_->progress() ? kShortestPause : std::min(pause * 9 / 8, kLongestPause);
      std::unique_lock lock(mutex_);
      if (wake_.wait_for(lock, stop, pause, [this] { return std::exchange(sent_, false); })) {
        pause = kShortestPause;
      }
    }
  }

  std::unique_ptr<Line> line_;
  std::mutex mutex_;  // guards sent_
  std::condition_variable_any wake_;
  bool sent_ = false;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Communicator> open_channel(MPI_Comm parent,
                                           const ranks::ConnectDeadline& deadline) {
  const bool threads = allows_threads();
  Multiplexer& exchange = Multiplexer::of(parent);
  auto line = std::make_unique<Line>(exchange);
  if (!deadline.wait_until([&] { return exchange.ready(); })) deadline.give_up(kUnknownRank);
  if (threads) {
    line->meet(deadline);
    return std::make_unique<PolledChannel>(std::move(line));
  }
  return connect_over_tcp(*line, exchange.rank(), exchange.size(), deadline.timeout(), [&] {
    std::ignore = deadline.may_go_on();
    line->progress();  // This rank's card leaves only while MPI is being called.
  });
}

}  // namespace feedline::mpi
