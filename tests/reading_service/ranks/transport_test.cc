#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/socket.h>

#include <array>
#include <filesystem>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "feedline/core/errors.h"
#include "feedline/reading_service/rendezvous.h"
#include "ranks/connect_deadline.h"
#include "ranks/tcp/card.h"
#include "ranks/tcp/link.h"

namespace feedline {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using End = std::unique_ptr<Communicator>;
using Connect = std::function<End(int rank, const Poll&)>;

bool eventually(const std::function<bool()>& done) {
  return ranks::ConnectDeadline(20, {}).wait_until(done);
}

/// Lists of texts by rank: what a listener heard, or the cards in a store.
class Ledger : public Communicator::Listener {
 public:
  void on_message(int from, std::string message) override {
    const std::lock_guard lock(mutex_);
    texts_[from].push_back(std::move(message));
  }

  void on_closed(int from, const std::string& reason) override { on_message(from, reason); }

  std::vector<std::string> of(int rank, std::size_t at_least = 0) {
    std::vector<std::string> texts;
    eventually([&] {
      const std::lock_guard lock(mutex_);
      if (texts_[rank].size() >= at_least) texts = texts_[rank];
      return texts.size() >= at_least;
    });
    return texts;
  }

 private:
  std::mutex mutex_;
  std::map<int, std::vector<std::string>> texts_;
};

class Seat : public Rendezvous {
 public:
  Seat(Ledger& store, int rank) : store_(store), rank_(rank) {}

  void post(const std::string& card) override { store_.on_message(rank_, card); }

  std::optional<std::string> find(int rank) override {
    const auto cards = store_.of(rank);
    return cards.empty() ? std::nullopt : std::optional(cards.back());
  }

 private:
  Ledger& store_;
  int rank_;
};

Connect over_tcp(int size, double timeout, const std::shared_ptr<Ledger>& store) {
  return [=](int rank, const Poll& poll) {
    Seat seat(*store, rank);
    return connect_over_tcp(seat, rank, size, timeout, poll);
  };
}

std::vector<End> connect_all(int size, const Connect& connect) {
  std::vector<std::future<End>> futures;
  futures.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    futures.push_back(std::async(std::launch::async, connect, rank, Poll{}));
  }
  std::vector<End> ends;
  ends.reserve(size);
  for (auto& future : futures) ends.push_back(future.get());
  return ends;
}

std::vector<int> open_descriptors() {
  std::vector<int> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    found.push_back(std::stoi(entry.path().filename()));
  }
  std::erase_if(found, [](int descriptor) { return fcntl(descriptor, F_GETFD) < 0; });
  return found;
}

class Transport : public ::testing::TestWithParam<std::string_view> {
 protected:
  static Connect job(int size, double timeout = 20) {
    if (GetParam() == "tcp") return over_tcp(size, timeout, std::make_shared<Ledger>());
    return [services = in_memory_ranks(size, timeout)](int rank, const Poll& poll) {
      return services[rank]->ranks()->connect(poll);
    };
  }
};

TEST_P(Transport, DeliversInOrderBetweenAllPairsAlsoWhatCameBeforeListen) {
  constexpr int kSize = 11;
  std::array<Ledger, kSize> heard;
  const auto ends = connect_all(kSize, job(kSize));
  const auto text = [](int from, int to) { return std::string(1 + from * kSize + to, 'x'); };
  for (int from = 0; from < kSize; ++from) {
    for (int to = 0; to < kSize; ++to) {
      if (from == to) continue;
      ends[from]->send(to, text(from, to));
      ends[from]->send(to, "");
    }
    ends[from]->listen(heard[from]);
  }
  for (int from = 0; from < kSize; ++from) {
    for (int to = 0; to < kSize; ++to) {
      if (from == to) continue;
      EXPECT_THAT(heard[to].of(from, 2), ElementsAre(text(from, to), ""));
    }
  }
}

TEST_P(Transport, ClosingLosesNothingAndThenTellsThePeer) {
  Ledger heard;
  auto ends = connect_all(2, job(2));
  ends[1]->listen(heard);
  std::string large(12 << 20, 'x');
  for (std::size_t i = 0; i < large.size(); i += 997) large[i] = static_cast<char>(i);
  ends[1]->send(0, large);  // Unread input is what turns a careless close into a reset.
  ends[0]->send(1, large);
  ends[0]->send(1, "last");
  ends[0].reset();
  ends[1]->send(0, "dropped");
  EXPECT_TRUE(heard.of(0, 3) == std::vector<std::string>({large, "last", "it closed its loader"}));
}

TEST_P(Transport, NamesTheRanksThatNeverCame) {
  const Connect connect = job(4, 0.5);
  auto other = std::async(std::launch::async, connect, 2, Poll{});
  EXPECT_THAT([&] { connect(0, {}); }, ThrowsMessage<DistributedError>(HasSubstr("ranks 1, 3 ")));
  EXPECT_THROW(other.get(), DistributedError);
}

TEST_P(Transport, APollEndsTheWait) {
  EXPECT_THROW(job(2, 1000)(0, [] { throw std::domain_error("stop"); }), std::domain_error);
}

INSTANTIATE_TEST_SUITE_P(, Transport, ::testing::Values("memory", "tcp"));

TEST(InMemory, TheNthConnectionsOfAllRanksFormOneChannel) {
  Ledger first_heard;
  Ledger second_heard;
  const auto services = in_memory_ranks(256);
  const Connect connect = [&](int rank, const Poll& poll) {
    return services[rank]->ranks()->connect(poll);
  };
  const auto first = connect_all(256, connect);
  const auto second = connect_all(256, connect);
  first[0]->listen(first_heard);
  second[0]->listen(second_heard);
  second[255]->send(0, "second");
  first[255]->send(0, "first");
  EXPECT_THAT(first_heard.of(255), ElementsAre("first"));
  EXPECT_THAT(second_heard.of(255), ElementsAre("second"));
}

TEST(Tcp, CardsLeftByAnEarlierRunDoNoHarm) {
  Ledger heard;
  const Connect connect = over_tcp(3, 20, std::make_shared<Ledger>());
  connect_all(3, connect);
  const auto ends = connect_all(3, [&](int rank, const Poll& poll) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50 * (2 - rank)));
    return connect(rank, poll);
  });
  ends[0]->listen(heard);
  ends[2]->send(0, "fresh");
  EXPECT_THAT(heard.of(2, 1), ElementsAre("fresh"));
}

TEST(Tcp, ListensOnLoopbackAndTurnsAwayAWrongToken) {
  const auto store = std::make_shared<Ledger>();
  const Connect connect = over_tcp(2, 20, store);
  auto first = std::async(std::launch::async, connect, 0, Poll{});
  const ranks::Card card = ranks::Card::parse(store->of(0, 1).back());
  EXPECT_EQ(card.address.host, "127.0.0.1");

  const auto greet = [&](const std::string& token) {
    ranks::Link link(ranks::Socket::dial(card.address));
    link.queue({0, token + std::string("\1\0\0\0", 4)});
    eventually([&] { return link.write_what_fits() && link.read(100); });
  };
  const ranks::Socket silent = ranks::Socket::dial(card.address);
  for (const std::size_t size : {0, 32, 1000}) {
    EXPECT_THAT([&] { greet(std::string(size, '0')); },
                ThrowsMessage<std::system_error>(HasSubstr("reset")));
  }
  const End second = connect(1, {});
  first.get().reset();
  EXPECT_THROW(greet(card.password), std::system_error);
}

TEST(Tcp, ARankThatConnectsOnDemandIsHeardAndOneThatHasGoneIsReported) {
  // Among so many, rank 3 has no connection with ranks 6 and 8 at first.
  Ledger heard;
  auto ends = connect_all(20, over_tcp(20, 20, std::make_shared<Ledger>()));
  ends[3]->listen(heard);
  ends[6]->send(3, "called");
  ends[6].reset();
  ends[8].reset();
  ends[3]->send(8, "dropped");
  EXPECT_THAT(heard.of(6, 2), ElementsAre("called", "it closed its loader"));
  EXPECT_THAT(heard.of(8, 1), ElementsAre(HasSubstr("cannot be reached")));
}

TEST(Tcp, IdleConnectionsAreProbed) {
  const std::vector<int> before = open_descriptors();
  const auto ends = connect_all(3, over_tcp(3, 20, std::make_shared<Ledger>()));
  const auto is_probed = [&](int descriptor) {
    int on = 0;
    socklen_t size = sizeof on;
    getsockopt(descriptor, SOL_SOCKET, SO_KEEPALIVE, &on, &size);
    return on != 0 && std::ranges::count(before, descriptor) == 0;
  };
  EXPECT_EQ(std::ranges::count_if(open_descriptors(), is_probed), 6);
}

TEST(Tcp, DescriptorsAreNotInheritedAndAreAllReleased) {
  const std::vector<int> before = open_descriptors();
  auto ends = connect_all(3, over_tcp(3, 20, std::make_shared<Ledger>()));
  std::vector<int> added = open_descriptors();
  std::erase_if(added, [&](int descriptor) { return std::ranges::count(before, descriptor) > 0; });
  EXPECT_GE(added.size(), 6);
  for (const int descriptor : added) EXPECT_EQ(fcntl(descriptor, F_GETFD), FD_CLOEXEC);
  ends.clear();
  EXPECT_EQ(open_descriptors(), before);
}

}  // namespace
}  // namespace feedline
