// What `benchmark` counts, on one rank and on several.

#include <gtest/gtest.h>

#include <chrono>
#include <limits>

#include "feedline/reading_service/internal/measuring.h"
#include "support/jobs.h"

namespace feedline {
namespace {

using testing::contains;
using testing::run_job;

Pipe slowly(const Pipe& pipe) {
  return pipe.map(named("slow", [](const Value& x) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    return x;
  }));
}

TEST(Benchmark, RunsThroughEpochsAndLeavesTheLoaderWhereItWas) {
  DataLoader loader(slowly(range(4)).batch(4));
  loader.skip(3);
  const Value state = loader.state_dict();
  const Benchmark result = benchmark(loader, 0.2);

  EXPECT_EQ(loader.state_dict(), state);
  EXPECT_EQ(loader.stats().steps, 0);
  EXPECT_GE(result.seconds, 0.2);
  EXPECT_EQ(result.samples, result.stats.samples - 4);
  EXPECT_DOUBLE_EQ(result.samples_per_second, static_cast<double>(result.samples) / result.seconds);
  EXPECT_DOUBLE_EQ(result.samples_per_second, 4 * result.steps_per_second);
  EXPECT_GE(result.first_batch_seconds, 0.002);
  EXPECT_GT(result.memory_bytes, 1'000'000);
  EXPECT_EQ(result.bottleneck, "slow");
  EXPECT_TRUE(contains(to_string(result), "Bottleneck: slow"));
}

TEST(Benchmark, CopiesTheLoadersOptionsAndItsLatestSeed) {
  std::vector<std::int64_t> seen;
  const Pipe pipe = range(50).shuffle().map([&](const Value& x) {
    seen.push_back(x.as_int());
    if (seen.size() == 1) throw DataError("the first");
    return x;
  });
  DataLoader loader(pipe.batch(10),
                    {.reading_service = InProcessReadingService(0), .on_error = OnError::kSkip});
  loader.seed(9);
  EXPECT_EQ(benchmark(loader, 1e-9).stats.skipped, 1);
  const std::vector<std::int64_t> measured = std::exchange(seen, {});
  loader.iterate().next();
  seen.resize(10);
  EXPECT_EQ(std::vector(measured.begin(), measured.begin() + 10), seen);
}

TEST(Benchmark, RefusesAnEmptyPipeAndSecondsThatAreNoDuration) {
  EXPECT_THROW(benchmark(range(0)), std::invalid_argument);
  using Limits = std::numeric_limits<double>;
  for (const double seconds : {0.0, -1.0, Limits::infinity(), Limits::quiet_NaN()}) {
    EXPECT_THROW(benchmark(range(1), seconds), std::invalid_argument) << seconds;
  }
}

TEST(Benchmark, HandsEveryBatchToABindingsConsumer) {
  std::uint64_t consumed = 0;
  const Benchmark result =
      measure(DataLoader(range(10).batch(3)), {.seconds = 0.01, .consume = [&](const Value& batch) {
                                                 consumed += batch.as_list().size();
                                               }});
  EXPECT_EQ(consumed, result.stats.samples);
}

TEST(Benchmark, PrintsItsRatesRounded) {
  const Benchmark result{.samples_per_second = 1234567.6,
                         .steps_per_second = 1999.96,
                         .seconds = 2,
                         .first_batch_seconds = 0.25,
                         .memory_bytes = 1'500'000'000,
                         .world_size = 2};
  EXPECT_TRUE(to_string(result).starts_with(
      "Throughput   1,234,568 samples/s, 2,000.0 steps/s, over 2.0 s on 2 ranks\n"
      "First batch  0.25 s\n"
      "Memory       1,500 MB\n\n"))
      << to_string(result);
}

TEST(Benchmark, GivesEveryRankTheJobsTotals) {
  for (const bool as_stream : {false, true}) {
    std::vector<Benchmark> results(3);
    const auto errors = run_job(3, 1, [&](int rank, const Service& service) {
      Pipe pipe = range(60).sharding_filter();
      if (as_stream) pipe = pipe.filter([](const Value&) { return true; });
      results[rank] =
          benchmark(DataLoader(slowly(pipe).batch(2), {.reading_service = service}), 0.3);
    });
    EXPECT_EQ(errors, std::vector<std::string>(3));
    std::uint64_t samples = 0;
    for (const Benchmark& result : results) samples += result.stats.samples - 2;
    for (const Benchmark& result : results) {
      EXPECT_EQ(result.world_size, 3);
      EXPECT_EQ(result.samples, samples);
      EXPECT_EQ(result.samples_per_second, results[0].samples_per_second);
      EXPECT_GT(result.stages.at(0).samples, result.stats.stages.at(0).samples);
    }
  }
}

TEST(Benchmark, FailsOnEveryRankIfOneFails) {
  const auto errors = run_job(2, 1, [](int rank, const Service& service) {
    const Pipe pipe = range(1000).sharding_filter().map([rank](const Value& x) {
      if (rank == 1 && x.as_int() > 100) throw std::runtime_error("bad luck");
      return x;
    });
    benchmark(DataLoader(pipe.batch(2), {.reading_service = service}), 600);
  });
  EXPECT_EQ(errors[1], "bad luck");
  EXPECT_TRUE(errors[0].starts_with("DistributedError: rank 1")) << errors[0];
  EXPECT_TRUE(contains(errors[0], "bad luck")) << errors[0];
}

}  // namespace
}  // namespace feedline
