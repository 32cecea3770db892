#include "feedline/reading_service/benchmark.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <exception>
#include <stdexcept>

#include "benchmark/process_memory.h"
#include "benchmark/results.h"
#include "feedline/core/errors.h"
#include "feedline/pipes/sources.h"
#include "feedline/reading_service/internal/measuring.h"
#include "loader/loader.h"
#include "loader/options.h"

namespace feedline {
namespace benchmarking {
namespace {

constexpr double kSecondsBetweenReports = 0.25;
constexpr double kSecondsBetweenMemoryReadings = 2;

/// A line to the other ranks that outlasts the measured loader. Making it is collective, so ranks
/// that can talk start together.
class RankExchange {
 public:
  explicit RankExchange(const Loader& measured) {
    const Ranks ranks = measured.ranks();
    if (ranks.world_size == 1 || !ranks.connect) return;
    loader_.emplace(range(ranks.world_size).sharding_filter().batch(1),
                    LoaderOptions{.reading_service = loading::CallerService(ranks),
                                  .poll = measured.options().poll});
    epoch_.emplace(loader_->iterate()).next();
  }

  /// Every rank's value, or only this one's if the ranks cannot talk. It is called once.
  List exchange(const Value& own) {
    if (!loader_ || !epoch_) return {own};
    List all = loader_->gather(List{own}).as_list();
    epoch_->next();
    return all;
  }

 private:
  std::optional<DataLoader> loader_;
  std::optional<Epoch> epoch_;
};

/// A loader's steps, epoch after epoch, for as long as its pipe has any.
class EndlessSteps {
 public:
  EndlessSteps(const DataLoader& loader, const Measuring& how)
      : loader_(loader), how_(how), epoch_(loader.iterate()) {}

  bool take() {
    std::optional<Value> batch = epoch_.next();
    if (!batch && started_ && !loader_behind(loader_).plan()->any(&engine::Traits::one_shot)) {
      epoch_ = loader_.iterate();
      batch = epoch_.next();
    }
    started_ = true;
    if (batch && how_.consume) how_.consume(*batch);
    return batch.has_value();
  }

 private:
  const DataLoader& loader_;
  const Measuring& how_;
  Epoch epoch_;
  bool started_ = false;
};

struct Run {
  Benchmark result;
  /// The error by which another rank ended it early, if any.
  std::exception_ptr cut_by;
};

Run run_alone(const DataLoader& loader, const Measuring& how) {
  Run run;
  Benchmark& result = run.result;
  const auto weigh = [&] {
    result.memory_bytes = std::max(result.memory_bytes, memory_with_descendants());
  };
  EndlessSteps steps(loader, how);
  const double started = engine::steady_seconds();
  if (!steps.take()) throw std::invalid_argument("the loader yields no batch");
  const double first = engine::steady_seconds();
  result.first_batch_seconds = first - started;
  const Stats before = loader.stats();
  try {
    for (double reported = 0, weighed = 0; steps.take();) {
      result.seconds = engine::steady_seconds() - first;
      if (result.seconds >= how.seconds) break;
      if (how.report && result.seconds - reported > kSecondsBetweenReports) {
        reported = result.seconds;
        how.report(result.seconds, loader.stats().samples - before.samples);
      }
      if (result.seconds - weighed > kSecondsBetweenMemoryReadings) {
        weighed = result.seconds;
        weigh();
      }
    }
  } catch (const DistributedError&) {
    run.cut_by = std::current_exception();
  }
  describe_stages(result, loader.stats());
  weigh();
  result.samples = result.stats.samples - before.samples;
  if (result.seconds > 0) {
    result.samples_per_second = static_cast<double>(result.samples) / result.seconds;
    result.steps_per_second =
        static_cast<double>(result.stats.steps - before.steps) / result.seconds;
  }
  return run;
}

}  // namespace
}  // namespace benchmarking

Benchmark measure(DataLoader loader, const Measuring& how) {
  using namespace benchmarking;
  if (how.seconds <= 0 || !std::isfinite(how.seconds)) {
    throw std::invalid_argument(
        fmt::format("seconds must be positive and finite, got {}", how.seconds));
  }
  RankExchange others(loader_behind(loader));
  if (how.trace) loader.start_trace(*how.trace);
  Run run = run_alone(loader, how);
  if (how.trace) loader.stop_trace();
  loader.shutdown();

  // A rank whose time is up leaves, which the others see as an error.
  const Dict own{{"summary", summary_of(run.result)}, {"in_time", !run.cut_by}};
  List summaries;
  try {
    for (const Value& rank : others.exchange(own)) {
      summaries.push_back(rank["summary"]);
      if (rank["in_time"].as_bool()) run.cut_by = nullptr;
    }
  } catch (const DistributedError&) {
    if (!run.cut_by) throw;  // Otherwise the earlier error says why that rank has gone.
  }
  if (run.cut_by) std::rethrow_exception(run.cut_by);
  return added_up(std::move(run.result), summaries);
}

Benchmark benchmark(const DataLoader& loader, double seconds) {
  const Loader& original = loader_behind(loader);
  LoaderOptions options = original.options();
  options.seed = original.seed();
  return measure(DataLoader(original.pipe(), std::move(options)), {.seconds = seconds});
}

Benchmark benchmark(const Pipe& pipe, double seconds) {
  return measure(DataLoader(pipe), {.seconds = seconds});
}

}  // namespace feedline
