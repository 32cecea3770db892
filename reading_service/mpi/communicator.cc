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

/// Owns one channel of a Multiplexer, and closes it when destroyed.
class MpiChannel final : public Rendezvous {
 public:
  explicit MpiChannel(Multiplexer& multiplexer) : multiplexer_(multiplexer) {
    std::tie(number_, inbox_) = multiplexer.open();
  }

  ~MpiChannel() override {
    inbox_->mailbox.close();
    multiplexer_.close(number_);
    multiplexer_.flush();
  }

  void post(const std::string& card) override { multiplexer_.post(number_, card); }

  std::optional<std::string> find(int rank) override {
    const MpiLock lock;
    multiplexer_.progress();
    const auto card = inbox_->cards.find(rank);
    return card == inbox_->cards.end() ? std::nullopt : std::optional(card->second);
  }

  void send(int to, std::string message) { multiplexer_.send(number_, to, std::move(message)); }
  bool progress() { return multiplexer_.progress(); }
  ranks::Mailbox& mailbox() { return inbox_->mailbox; }

 private:
  Multiplexer& multiplexer_;
  std::uint64_t number_ = 0;
  std::shared_ptr<Inbox> inbox_;
};

class PollingCommunicator final : public Communicator {
 public:
  explicit PollingCommunicator(std::unique_ptr<MpiChannel> channel)
      : channel_(std::move(channel)), thread_([this](const std::stop_token& stop) { run(stop); }) {}

  void listen(Listener& listener) override { channel_->mailbox().open(listener); }

  void send(int to, std::string message) override {
    channel_->send(to, std::move(message));
    const std::lock_guard lock(mutex_);
    sent_ = true;
    wake_.notify_one();
  }

 private:
  void run(const std::stop_token& stop) {
    auto pause = kShortestPause;
    while (!stop.stop_requested()) {
      pause = channel_->progress() ? kShortestPause : std::min(pause * 9 / 8, kLongestPause);
      std::unique_lock lock(mutex_);
      if (wake_.wait_for(lock, stop, pause, [this] { return std::exchange(sent_, false); })) {
        pause = kShortestPause;
      }
    }
  }

  std::unique_ptr<MpiChannel> channel_;
  std::mutex mutex_;  // guards sent_
  std::condition_variable_any wake_;
  bool sent_ = false;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Communicator> open_channel(MPI_Comm parent,
                                           const ranks::ConnectDeadline& deadline) {
  const bool threads = allows_threads();
  Multiplexer& multiplexer = Multiplexer::of(parent);
  // A start that fails uses up its channel too.
  auto channel = std::make_unique<MpiChannel>(multiplexer);
  if (!deadline.wait_until([&] { return multiplexer.ready(); })) deadline.give_up(kUnknownRank);
  if (threads) return std::make_unique<PollingCommunicator>(std::move(channel));
  GroupPtr& tcp = multiplexer.tcp();
  if (!tcp) {
    tcp = tcp_group(*channel, multiplexer.rank(), multiplexer.size(), deadline.timeout(), [&] {
      std::ignore = deadline.may_go_on();
      channel->progress();  // This rank's card leaves only while MPI is being called.
    });
  }
  return tcp->connect(deadline.timeout(), {});
}

}  // namespace feedline::mpi
