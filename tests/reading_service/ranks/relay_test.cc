// Jobs so large that ranks pass on each other's messages, over real sockets.

#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <latch>
#include <map>
#include <mutex>

#include "ranks/routes.h"
#include "support/jobs.h"
#include "support/rank_traffic.h"
#include "support/scratch_folder.h"

namespace feedline {
namespace {

using testing::contains;

constexpr int kWorld = 13;
/// The rank that misbehaves.
constexpr int kOdd = 5;

TEST(Routes, EachMessageReachesEachRankOnceByTheWayThatItExpects) {
  for (int size = 2; size <= 40; ++size) {
    for (const int origin : {0, size / 2, size - 1}) {
      std::map<int, std::vector<int>> ways{{origin, {}}};
      for (int distance = 0; distance < size; ++distance) {
        const ranks::Routes here((origin + distance) % size, size);
        std::vector<int> way = ways.at(here.rank());
        if (distance > 0) {
          EXPECT_EQ(here.relays(origin), way);
          EXPECT_EQ(here.last_sender(origin), way.empty() ? origin : way.back());
          way.push_back(here.rank());
        }
        for (const ranks::Routes::Hop& hop : here.hops()) {
          ASSERT_TRUE(distance >= hop.origins || ways.emplace(hop.to, way).second);
        }
      }
    }
  }
}

TEST(Traffic, StoreKeysAreFewAndSocketsAndMessagesGrowWithTheLogarithm) {
  constexpr int kRanks = 24;
  constexpr int kHops = 5;
  const testing::ScratchFolder folder;
  const auto traffic = testing::count_traffic(folder / "", kRanks);
  EXPECT_LE(traffic->store_keys, 6);
  // One to listen, one for each hop in and out, and two in the tree on average.
  EXPECT_LE(traffic->sockets_with_one_loader, kRanks * (1 + 2 * kHops + 2));
  EXPECT_GT(traffic->sockets_with_one_loader, kRanks * kHops);
  EXPECT_EQ(traffic->sockets_with_two_loaders, traffic->sockets_with_one_loader);
  EXPECT_EQ(traffic->messages, kHops * testing::Traffic::kRounds);
}

/// A transport's end that can be made to act like that of a process that is frozen, or has died.
class Mortal final : public Communicator {
 public:
  explicit Mortal(std::unique_ptr<Communicator> inner) : inner_(std::move(inner)) {}

  void listen(Listener& listener) override { inner_->listen(listener); }

  void send(int to, std::string message) override {
    const std::lock_guard lock(mutex_);
    if (mute_) return;
    const loading::Topic topic = loading::decode_letters(message, kWorld).back().tag.topic;
    inner_->send(to, std::move(message));
    // The longest hop is the last to be sent.
    if (!frozen_ || topic != loading::Topic::kGather || to != (kOdd + 8) % kWorld) return;
    mute_ = true;
    frozen_->count_down();
  }

  void freeze_once_it_has_gathered(std::latch& frozen) {
    const std::lock_guard lock(mutex_);
    frozen_ = &frozen;
  }

  void die() {
    const std::lock_guard lock(mutex_);
    mute_ = true;
    inner_.reset();
  }

 private:
  std::mutex mutex_;
  bool mute_ = false;
  std::latch* frozen_ = nullptr;
  std::unique_ptr<Communicator> inner_;
};

class RelayedPeers : public ::testing::Test {
 protected:
  /// Returns what each rank threw. A rank's connections end with its `body`, like a process's.
  std::vector<std::string> run(const std::function<void(int, const Service&)>& body,
                               double timeout = 60) {
    const testing::ScratchFolder folder;
    return testing::run_ranks(kWorld, [&](int rank) {
      const std::shared_ptr<void> done(nullptr,
                                       [&](void*) { ended_.count_down(rank == kOdd ? 0 : 1); });
      testing::FolderStore store(folder / "", rank);
      const GroupPtr group = tcp_group(store, rank, kWorld, 60);
      connected_.arrive_and_wait();
      const auto wrap = [&](std::unique_ptr<Communicator> inner) {
        auto mortal = std::make_unique<Mortal>(std::move(inner));
        if (rank == kOdd) odd_end_ = mortal.get();
        return mortal;
      };
      body(rank, testing::service_of(group, timeout, wrap, 1));
    });
  }

  static Pipe stream(std::int64_t count) {
    return range(count).sharding_filter().filter([](const Value&) { return true; });
  }

  static void finish(Epoch& epoch) {
    while (epoch.next()) {
    }
  }

  /// On a busy machine, one rank that was slow to answer may be named too.
  static void expect_named(const std::vector<std::string>& errors, const std::string& cause) {
    const auto names_it = ::testing::ContainsRegex(
        "^DistributedError: ranks? ([0-9]+, (rank )?)?5(, (rank )?[0-9]+)? .*" + cause);
    for (int rank = 0; rank < kWorld; ++rank) {
      if (rank == kOdd) continue;
      EXPECT_THAT(errors[rank], names_it) << rank;
    }
  }

  /// The odd rank takes one step of an endless job, and then does `misdeed`.
  std::vector<std::string> run_until(const std::function<void()>& misdeed, double timeout = 60) {
    const auto body = [&](int rank, const Service& service) {
      const DataLoader loader(stream(10'000'000).batch(2), {.reading_service = service});
      Epoch epoch = loader.iterate();
      epoch.next();
      rank == kOdd ? misdeed() : finish(epoch);
    };
    return run(body, timeout);
  }

  enum class Ending : std::uint8_t { kTogether, kInTurn, kInTurnButOddDies };

  /// Under "allow", ranks 3 and 10 take four steps and gather in the last two. The others take one
  /// step, and have gone before that. In turn, the odd rank goes after all its relays.
  std::vector<std::string> run_ending_early(Ending ending) {
    const std::vector<int> early{6, 7, 9, 0, 12, 11, 8, kOdd, 4, 2, 1};
    const auto is_kept = [](const Value& x) {
      return x.as_int() < kWorld || x.as_int() % kWorld == 3 || x.as_int() % kWorld == 10;
    };
    std::latch started(kWorld);
    std::vector<std::atomic<bool>> gone(kWorld);
    return run([&](int rank, const Service& service) {
      std::shared_ptr<void> presence(nullptr, [&](void*) {
        gone[rank] = true;
        gone[rank].notify_all();
      });
      DataLoader loader(range(4L * kWorld).sharding_filter().filter(is_kept).batch(1),
                        {.reading_service = service, .uneven = Uneven::kAllow});
      Epoch epoch = loader.iterate();
      epoch.next();
      started.arrive_and_wait();
      const auto turn = std::ranges::find(early, rank);
      if (turn == early.end() || ending != Ending::kTogether) {
        std::for_each(early.begin(), turn, [&](int other) { gone[other].wait(false); });
      }
      if (rank == kOdd && ending == Ending::kInTurnButOddDies) {
        odd_end_->die();
        presence.reset();
      }
      epoch.next();
      while (const auto batch = epoch.next()) {
        EXPECT_EQ(loader.gather(*batch).as_list().size(), 2U);
        ++gathers_;
      }
    });
  }

  std::atomic<int> gathers_ = 0;
  std::latch connected_{kWorld};
  /// Counts the other ranks.
  std::latch ended_{kWorld - 1};
  Mortal* odd_end_ = nullptr;
};

TEST_F(RelayedPeers, MoveSamplesAndLoseNoneThoughEachEndsAtOnce) {
  const auto is_kept = [](const Value& x) { return x.as_int() % kWorld < 4 || x.as_int() < 30; };
  std::vector<std::atomic<int>> seen(900);
  const auto errors = run([&](int /*rank*/, const Service& service) {
    const Pipe pipe = range(std::ssize(seen)).sharding_filter().filter(is_kept).batch(2);
    for (const Value& batch : DataLoader(pipe, {.reading_service = service})) {
      for (const Value& x : batch.as_list()) ++seen[x.as_int()];
    }
  });
  EXPECT_EQ(errors, std::vector<std::string>(kWorld));
  for (std::int64_t x = 0; x < std::ssize(seen); ++x) EXPECT_EQ(seen[x], is_kept(x) ? 1 : 0) << x;
}

TEST_F(RelayedPeers, NameTheRankThatLeaves) {
  expect_named(run_until([] {}), "left epoch 0 early");
}

TEST_F(RelayedPeers, NameTheRankThatDies) {
  const auto die = [&] {
    odd_end_->die();
    ended_.wait();
  };
  expect_named(run_until(die), "has died");
}

TEST_F(RelayedPeers, NameTheRankWhoseTrainerStalls) {
  expect_named(run_until([&] { ended_.wait(); }, 3), "stalled");
}

TEST_F(RelayedPeers, NameTheRankThatFreezesAfterItHasSentItsOwnPart) {
  std::latch frozen(1);
  const auto body = [&](int rank, const Service& service) {
    DataLoader loader(range(1000).sharding_filter().batch(2), {.reading_service = service});
    Epoch epoch = loader.iterate();
    const Value batch = epoch.next().value();
    if (rank == kOdd) {
      odd_end_->freeze_once_it_has_gathered(frozen);
    } else {
      frozen.wait();
    }
    try {
      for (;;) loader.gather(batch);
    } catch (const DistributedError&) {
      if (rank != kOdd) throw;
    }
    ended_.wait();
  };
  expect_named(run(body, 3), "stalled");
}

TEST_F(RelayedPeers, NameTheRankThatNeverStartsTheLoader) {
  const auto body = [&](int rank, const Service& service) {
    if (rank == kOdd) return ended_.wait();
    DataLoader(stream(100).batch(2), {.reading_service = service}).begin();
  };
  expect_named(run(body, 3), "did not start this loader");
}

TEST_F(RelayedPeers, HearWhyARankFailedWhileTheyGather) {
  const auto errors = run([&](int /*rank*/, const Service& service) {
    const Pipe pipe = range(1000).sharding_filter().map([](const Value& x) {
      if (x.as_int() == 10 * kWorld + kOdd) throw std::runtime_error("bad luck");
      return x;
    });
    DataLoader loader(pipe.batch(2), {.reading_service = service});
    for (const Value& batch : loader) loader.gather(batch);
  });
  expect_named(errors, "bad luck");
}

TEST_F(RelayedPeers, GatherUnderAllowGoesOnWhenRelaysHaveEnded) {
  // Ranks below 4 have no sample, and each of the others one more than the rank below.
  const auto is_kept = [](const Value& x) { return x.as_int() / kWorld + 3 < x.as_int() % kWorld; };
  const auto errors = run([&](int rank, const Service& service) {
    DataLoader loader(range(kWorld * kWorld).sharding_filter().filter(is_kept).batch(1),
                      {.reading_service = service, .uneven = Uneven::kAllow});
    int step = 0;
    for (const Value& batch : loader) {
      EXPECT_EQ(loader.gather(batch).as_list().size(),
                static_cast<std::size_t>(kWorld - 4 - step++));
    }
    EXPECT_EQ(step, std::max(rank - 3, 0));
  });
  EXPECT_EQ(errors, std::vector<std::string>(kWorld));
}

TEST_F(RelayedPeers, GatherUnderAllowKnowsOfRanksThatEndedInTurnBeforeIt) {
  EXPECT_EQ(run_ending_early(Ending::kInTurn), std::vector<std::string>(kWorld));
  EXPECT_EQ(gathers_, 4);
}

TEST_F(RelayedPeers, GatherUnderAllowKnowsOfRanksThatEndedTogetherBeforeIt) {
  EXPECT_EQ(run_ending_early(Ending::kTogether), std::vector<std::string>(kWorld));
  EXPECT_EQ(gathers_, 4);
}

TEST_F(RelayedPeers, GatherUnderAllowNamesARankThatDiedAfterItsRelaysHadEnded) {
  const auto errors = run_ending_early(Ending::kInTurnButOddDies);
  for (const int rank : {3, 10})
    EXPECT_TRUE(contains(errors[rank], "rank 5 has died")) << errors[rank];
}

TEST(Handshake, AllRanksOfADeepTreeNameTheOneThatNeverCame) {
  constexpr int kSize = 23;
  const testing::ScratchFolder folder;
  const auto errors = testing::run_ranks(kSize, [&](int rank) {
    testing::FolderStore store(folder / "", rank);
    if (rank != kOdd) tcp_group(store, rank, kSize, 2);
  });
  for (int rank = 0; rank < kSize; ++rank) {
    EXPECT_TRUE(rank == kOdd || contains(errors[rank], ": rank 5 did not start")) << errors[rank];
  }
}

}  // namespace
}  // namespace feedline
