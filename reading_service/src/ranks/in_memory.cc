#include <atomic>
#include <mutex>
#include <queue>
#include <stdexcept>

#include "feedline/reading_service/distributed.h"
#include "ranks/connect_deadline.h"
#include "ranks/mailbox.h"

namespace feedline {
namespace {

struct Endpoint {
  ranks::Mailbox mailbox;
  std::atomic<bool> connected{false};
};

/// The ends of one loader's channel, by rank.
using Endpoints = std::shared_ptr<std::vector<Endpoint>>;

class InMemoryCommunicator final : public Communicator {
 public:
  InMemoryCommunicator(Endpoints ends, int rank) : ends_(std::move(ends)), rank_(rank) {
    ends_->at(rank_).connected = true;
  }

  ~InMemoryCommunicator() override {
    ends_->at(rank_).mailbox.close();
    for (Endpoint& other : *ends_) other.mailbox.report_closed(rank_, ranks::kClosedItsLoader);
  }

  void listen(Listener& listener) override { ends_->at(rank_).mailbox.open(listener); }
  void send(int to, std::string text) override {
    ends_->at(to).mailbox.deliver(rank_, std::move(text));
  }

 private:
  Endpoints ends_;
  int rank_;
};

/// Gives the same channel to the nth request of each rank. Thread-safe.
class ChannelRegistry {
 public:
  explicit ChannelRegistry(int world_size) : unclaimed_(world_size) {}

  Endpoints next(int rank) {
    const std::lock_guard lock(mutex_);
    if (unclaimed_[rank].empty()) {
      const auto ends = std::make_shared<std::vector<Endpoint>>(unclaimed_.size());
      for (auto& queue : unclaimed_) queue.push(ends);
    }
    Endpoints ends = std::move(unclaimed_[rank].front());
    unclaimed_[rank].pop();
    return ends;
  }

 private:
  std::mutex mutex_;
  std::vector<std::queue<Endpoints>> unclaimed_;  // by rank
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
  const auto registry = std::make_shared<ChannelRegistry>(world_size);
  std::vector<Service> services;
  for (int rank = 0; rank < world_size; ++rank) {
    const auto connect = [=](const Poll& poll) -> std::unique_ptr<Communicator> {
      const Endpoints ends = registry->next(rank);
      auto communicator = std::make_unique<InMemoryCommunicator>(ends, rank);
      ranks::ConnectDeadline(timeout, poll).wait_for_all(world_size, [&](int other) {
        return ends->at(other).connected.load();
      });
      return communicator;
    };
    services.emplace_back(InMemoryRank({rank, world_size, world_size, timeout, connect}));
  }
  return services;
}

}  // namespace feedline
