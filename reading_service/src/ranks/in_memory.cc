#include <atomic>
#include <map>
#include <mutex>
#include <stdexcept>

#include "feedline/reading_service/distributed.h"
#include "ranks/connect_deadline.h"
#include "ranks/mailbox.h"

namespace feedline {
namespace {

struct Seat {
  ranks::Mailbox mailbox;
  std::atomic<bool> taken{false};
};

/// One seat for each rank.
using Channel = std::vector<Seat>;

class End final : public Communicator {
 public:
  End(std::shared_ptr<Channel> channel, int rank) : channel_(std::move(channel)), rank_(rank) {
    seat(rank_).taken = true;
  }

  ~End() override {
    seat(rank_).mailbox.close();
    for (Seat& other : *channel_) other.mailbox.report_closed(rank_, ranks::kClosedItsLoader);
  }

  void listen(Listener& listener) override { seat(rank_).mailbox.open(listener); }

  void send(int to, std::string message) override {
    seat(to).mailbox.deliver(rank_, std::move(message));
  }

  Seat& seat(int rank) const { return channel_->at(static_cast<std::size_t>(rank)); }

 private:
  std::shared_ptr<Channel> channel_;
  int rank_;
};

/// Hands the nth channel to each rank's nth request.
class Switchboard {
 public:
  explicit Switchboard(std::size_t size) : requests_(size) {}

  std::shared_ptr<Channel> next_channel(int rank) {
    const std::lock_guard lock(mutex_);
    const std::size_t number = requests_[static_cast<std::size_t>(rank)]++;
    Opening& opening = openings_[number];
    if (!opening.channel) opening.channel = std::make_shared<Channel>(requests_.size());
    std::shared_ptr<Channel> channel = opening.channel;
    if (++opening.arrived == requests_.size()) openings_.erase(number);
    return channel;
  }

 private:
  struct Opening {
    std::shared_ptr<Channel> channel;
    std::size_t arrived = 0;
  };

  std::mutex mutex_;  // guards all below
  std::vector<std::size_t> requests_;
  std::map<std::size_t, Opening> openings_;
};

class InMemoryRank final : public ReadingService {
 public:
  explicit InMemoryRank(Ranks place) : place_(std::move(place)) {}

  std::optional<Ranks> ranks() const override { return place_; }
  bool distributes() const override { return true; }

 private:
  Ranks place_;
};

}  // namespace

std::vector<Service> in_memory_ranks(int world_size, double timeout) {
  if (world_size < 1) throw std::invalid_argument("world_size must be at least 1");
  const auto switchboard = std::make_shared<Switchboard>(static_cast<std::size_t>(world_size));
  std::vector<Service> services;
  for (int rank = 0; rank < world_size; ++rank) {
    const auto connect = [=](const Poll& poll) -> std::unique_ptr<Communicator> {
      auto end = std::make_unique<End>(switchboard->next_channel(rank), rank);
      ranks::ConnectDeadline(timeout, poll).wait_for_all(world_size, [&](int other) {
        return end->seat(other).taken.load();
      });
      return end;
    };
    services.emplace_back(InMemoryRank({rank, world_size, world_size, timeout, connect}));
  }
  return services;
}

}  // namespace feedline
