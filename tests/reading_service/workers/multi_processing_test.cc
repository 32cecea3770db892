#include "feedline/reading_service/multi_processing.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <map>
#include <set>
#include <thread>

#include "feedline/core/errors.h"
#include "feedline/pipes/sources.h"
#include "feedline/reading_service/data_loader.h"

namespace feedline {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

Value noise(Value /*index*/) {
  Tensor tensor = Tensor::empty(DType::kInt64, {1000});
  for (std::int64_t& element : tensor.values<std::int64_t>()) {
    element = static_cast<std::int64_t>(rng()() >> 1U);
  }
  return tensor;
}

/// A pipe of 12 samples that calls `action` on sample 5.
Pipe with_hitch(const std::function<void()>& action) {
  return range(12).map(named("hitch", [action](Value x) {
    if (x.as_int() == 5) action();
    return x;
  }));
}

/// True for the first process to ask.
bool first_to_claim(const fs::path& folder, const std::string& name) {
  return fs::create_directory(folder / name);
}

/// Counts to 1000, each with the pid of the process that counts.
class Counter final : public Object {
 public:
  std::string type_name() const override { return "Counter"; }
  std::unique_ptr<Generator> iterate() const override {
    struct Items final : Generator {
      std::optional<Value> next() override {
        return count < 1000 ? std::optional<Value>(List{count++, getpid()}) : std::nullopt;
      }
      int count = 0;
    };
    return std::make_unique<Items>();
  }
};

using Maker = std::function<Pipe(const fs::path& folder)>;

const std::map<std::string, Maker, std::less<>> kPipes{
    {"noise", [](const auto&) { return range(200).shuffle().map(noise).batch(8).collate(); }},
    {"stream",
     [](const auto&) {
       const auto odd = [](const Value& x) { return x.as_int() % 2 == 1; };
       const auto any = [](const Value& /*x*/) { return true; };
       return range(200).filter(odd).map(noise).filter(any).batch(8).collate();
     }},
    {"pids",
     [](const auto&) { return range(64).map([](const Value&) { return getpid(); }).batch(1); }},
    {"generators",
     [](const auto&) {
       return range(3).flatmap([](const Value&) { return ObjectPtr(std::make_shared<Counter>()); });
     }},
    {"aborts",
     [](const auto&) {
       return with_hitch([] {
         const rlimit no_core{};
         setrlimit(RLIMIT_CORE, &no_core);
         std::abort();
       });
     }},
    {"throws", [](const auto&) { return with_hitch([] { throw std::out_of_range("five"); }); }},
    {"sticks", [](const auto&) { return with_hitch([] { std::this_thread::sleep_for(1h); }); }},
    {"spoils its input and dies once",
     [](const fs::path& folder) {
       const auto spoil = [folder](Value x) {
         x.as_tensor().values<std::int64_t>()[0] ^= 1;
         if (!folder.empty() && first_to_claim(folder, "died")) raise(SIGKILL);
         return x;
       };
       return range(20).map(noise).filter([](const auto&) { return true; }).shuffle().map(spoil);
     }},
    {"first waits for the others",
     [](const fs::path& folder) {
       return range(4)
           .map([folder](Value x) {
             first_to_claim(folder, std::to_string(x.as_int()));
             while (x.as_int() == 0 && std::distance(fs::directory_iterator(folder), {}) < 4) {
               std::this_thread::sleep_for(1ms);
             }
             return x;
           })
           .batch(1);
     }},
    {"cached",
     [](const fs::path& folder) {
       const auto once = [folder](const Value& x) {
         return fs::exists(folder / "warm") ? Value("made again") : x;
       };
       return range(100).map(once).in_memory_cache().shuffle().batch(2);
     }},
    {"differs", [](const auto&) { return range(getpid()).map(noise); }},
    {"has a thread",
     [](const auto&) {
       std::thread([] { std::this_thread::sleep_for(3s); }).detach();
       return range(8).map([builder = getpid()](const Value&) { return builder == getpid(); });
     }},
    {"exits",
     [](const fs::path& folder) {
       if (!first_to_claim(folder, "built")) _exit(3);
       return range(8).map(noise);
     }},
};

// These stand outside `main`, which is GoogleTest's.
const PipeFactory kFactory("multi_processing_test", [](const Value& argument) {
  return kPipes.find(argument[0].as_str())->second(argument[1].as_str());
});
const PipeFactory kFailingInit(
    "multi_processing_test with a failing init", [](const Value&) { return range(8).map(noise); },
    [](std::size_t worker_id) {
      if (worker_id == 1) throw std::domain_error("no second worker");
    });

List drain(const DataLoader& loader) {
  List values;
  for (const Value& value : loader) values.push_back(value);
  return values;
}

/// Runs epochs until it has seen `count` workers, as a slow one may get no task of a short epoch.
std::set<pid_t> pids_of(const DataLoader& loader, std::size_t count = 1) {
  std::set<pid_t> pids;
  for (int epoch = 0; epoch < 10'000 && pids.size() < count; ++epoch) {
    for (const Value& batch : loader) pids.insert(static_cast<pid_t>(batch[0].as_int()));
  }
  return pids;
}

auto count_of(const char* folder) { return std::distance(fs::directory_iterator(folder), {}); }

class Workers : public testing::Test {
 protected:
  Workers() { fs::create_directory(folder); }
  ~Workers() override { fs::remove_all(folder); }

  DataLoader loader(const char* name, int workers, LoaderOptions options = {},
                    WorkerOptions limits = {}) const {
    options.reading_service = MultiProcessingReadingService(workers, limits);
    return DataLoader(kFactory(List{name, folder.string()}), options);
  }

  static List in_process(const char* name) { return drain(DataLoader(kPipes.at(name)(""))); }

  fs::path folder = fs::temp_directory_path() / ("feedline-workers-" + std::to_string(getpid()));
};

TEST_F(Workers, GiveTheSameBitsAsThisProcessAlsoAfterShutdown) {
  for (const char* name : {"noise", "stream"}) {
    for (const int count : {0, 1, 3}) {
      EXPECT_EQ(drain(loader(name, count)), in_process(name)) << name << count;
    }
  }
}

TEST(ForkedWorkers, NeedNoFactoryAndReplaceOneThatDies) {
  const pid_t trainer = getpid();
  const Pipe pipe = range(2000).shuffle().map(named("noise", noise)).batch(4).collate();
  const DataLoader forked(pipe.map(named("pid",
                                         [trainer](Value batch) -> Value {
                                           return List{std::move(batch),
                                                       getpid() == trainer ? 0 : getpid()};
                                         })),
                          {.reading_service = MultiProcessingReadingService(2, {.fork = true})});
  List batches;
  for (const Value& step : forked) {
    const auto worker = static_cast<pid_t>(step[1].as_int());
    ASSERT_GT(worker, 0);
    if (batches.empty()) kill(worker, SIGKILL);
    batches.push_back(step[0]);
  }
  List expected;
  for (const Value& batch : pipe) expected.push_back(batch);
  EXPECT_TRUE(batches == expected);
}

TEST_F(Workers, StayFromEpochToEpochAndLeaveNothingBehind) {
  drain(loader("pids", 1));
  const auto descriptors = count_of("/proc/self/fd");
  DataLoader pids = loader("pids", 3);
  const std::set<pid_t> workers = pids_of(pids, 3);
  EXPECT_EQ(workers.size(), 3U);
  EXPECT_EQ(workers.count(getpid()), 0U);
  EXPECT_EQ(pids_of(pids, 3), workers);

  pids.shutdown();
  for (const pid_t worker : workers) EXPECT_NE(kill(worker, 0), 0);
  EXPECT_EQ(count_of("/proc/self/fd"), descriptors);
}

TEST_F(Workers, AreReplacedHoweverOftenTheyAreKilled) {
  const DataLoader pids = loader("pids", 2);
  for (int round = 0; round < 8; ++round) {
    const List epoch = drain(pids);
    ASSERT_EQ(epoch.size(), 64U);
    kill(static_cast<pid_t>(epoch.back()[0].as_int()), SIGKILL);
  }
}

TEST_F(Workers, AreReplacedTogetherWithTheirParent) {
  const DataLoader pids = loader("pids", 2);
  const pid_t helper = getpgid(*pids_of(pids).begin());
  ASSERT_GT(helper, 1);
  ASSERT_NE(helper, getpgrp());
  kill(helper, SIGKILL);
  EXPECT_EQ(drain(pids).size(), 64U);
}

TEST_F(Workers, RunAKilledTaskAgainOnItsOriginalInput) {
  const char* name = "spoils its input and dies once";
  EXPECT_EQ(drain(loader(name, 2)), in_process(name));
  EXPECT_TRUE(fs::exists(folder / "died"));
}

TEST_F(Workers, NameTheSampleThatKeepsKillingThem) {
  EXPECT_THAT([&] { drain(loader("aborts", 2)); },
              ThrowsMessage<WorkerError>(AllOf(HasSubstr("SIGABRT"), HasSubstr("stage hitch"),
                                               HasSubstr("sample 5 "), HasSubstr("4 workers"))));
}

TEST_F(Workers, AreNotReplacedWithNoRestarts) {
  const DataLoader pids = loader("pids", 1, {}, {.max_restarts = 0});
  kill(*pids_of(pids).begin(), SIGKILL);
  EXPECT_THAT([&] { drain(pids); }, ThrowsMessage<WorkerError>(HasSubstr("SIGKILL")));
}

TEST_F(Workers, PassOnAnExceptionWhichCanBeSkipped) {
  EXPECT_THAT([&] { drain(loader("throws", 2)); },
              ThrowsMessage<std::out_of_range>(HasSubstr("five")));
  EXPECT_EQ(drain(loader("throws", 2, {.on_error = OnError::kSkip})).size(), 11U);
}

TEST_F(Workers, ThatAreStuckAreNamedByTheTimeoutAndDoNotDelayShutdown) {
  DataLoader stuck = loader("sticks", 2, {.timeout = 1});
  EXPECT_THAT([&] { drain(stuck); }, ThrowsMessage<WorkerError>(HasSubstr("stage hitch")));
  const auto start = std::chrono::steady_clock::now();
  stuck.shutdown();
  EXPECT_LT(std::chrono::steady_clock::now() - start, 2s);
}

TEST_F(Workers, TakeOverTheTasksThatWaitBehindASlowOne) {
  EXPECT_EQ(drain(loader("first waits for the others", 2, {.prefetch = 4, .timeout = 20})).size(),
            4U);
}

TEST_F(Workers, KeepEachGeneratorInOneProcess) {
  const List items = drain(loader("generators", 2));
  ASSERT_EQ(items.size(), 3000U);
  for (std::size_t i = 0; i < items.size(); ++i) {
    ASSERT_EQ(items[i], Value(List{i % 1000, items[i - i % 1000][1]}));
  }
}

TEST_F(Workers, ShareOneCache) {
  const DataLoader cached = loader("cached", 3);
  for (int epoch = 0; epoch < 6; ++epoch) {
    // The second epoch starts before the first has ended, so it may make a sample too.
    if (epoch == 2) fs::create_directory(folder / "warm");
    std::set<std::int64_t> seen;
    for (const Value& batch : cached) seen.insert({batch[0].as_int(), batch[1].as_int()});
    EXPECT_EQ(seen.size(), 100U);
  }
}

TEST_F(Workers, AreNeverForkedFromAProcessWithThreads) {
  EXPECT_EQ(drain(loader("has a thread", 2)), List(8, true));
}

TEST_F(Workers, SurviveAForkedChildThatShutsItsLoaderDown) {
  DataLoader pids = loader("pids", 2, {}, {.max_restarts = 0});
  const std::set<pid_t> workers = pids_of(pids, 2);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    pids.shutdown();
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(pids_of(pids, 2), workers);
}

TEST_F(Workers, SayWhyTheyCannotStart) {
  const auto run = [](const Pipe& pipe) {
    drain(DataLoader(pipe, {.reading_service = MultiProcessingReadingService(2)}));
  };
  EXPECT_THAT([&] { run(range(8).map(noise)); },
              ThrowsMessage<WorkerError>(HasSubstr("PipeFactory")));
  EXPECT_THAT([&] { run(kFailingInit()); }, ThrowsMessage<std::domain_error>(HasSubstr("second")));
  EXPECT_THAT([&] { drain(loader("differs", 2)); },
              ThrowsMessage<WorkerError>(HasSubstr("instead of")));
  EXPECT_THAT([&] { drain(loader("exits", 2)); }, ThrowsMessage<WorkerError>(HasSubstr("code 3")));
}

TEST_F(Workers, RefuseNegativeCounts) {
  EXPECT_THROW(MultiProcessingReadingService(-1), std::invalid_argument);
  EXPECT_THROW(MultiProcessingReadingService(1, {.max_restarts = -1}), std::invalid_argument);
}

}  // namespace
}  // namespace feedline
