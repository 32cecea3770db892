#include "benchmark/results.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace feedline {
namespace benchmarking {

void describe_stages(Benchmark& result, Stats stats) {
  const Stats& later = stats.after_start_up ? *stats.after_start_up : stats;
  result.stages = later.stages;
  result.bottleneck = later.bottleneck;
  result.advice = later.advice;
  for (std::size_t i = 0; i < result.stages.size(); ++i) {
    StageStats& stage = result.stages[i];
    const StageStats& whole = stats.stages.at(i);
    const double scale = stage.samples == 0 ? 1
                                            : static_cast<double>(whole.samples) /
                                                  static_cast<double>(stage.samples);
    stage.samples = whole.samples;
    stage.busy_seconds = std::min(stage.busy_seconds * scale, whole.busy_seconds);
    stage.wait_seconds = std::min(stage.wait_seconds * scale, whole.wait_seconds);
  }
  result.stats = std::move(stats);
}

Value summary_of(const Benchmark& result) {
  List stages;
  for (const StageStats& stage : result.stages) {
    stages.emplace_back(Dict{{"samples", stage.samples},
                             {"busy", stage.busy_seconds},
                             {"wait", stage.wait_seconds},
                             {"load", stage.load}});
  }
  return Dict{{"samples_per_second", result.samples_per_second},
              {"steps_per_second", result.steps_per_second},
              {"samples", result.samples},
              {"seconds", result.seconds},
              {"first_batch", result.first_batch_seconds},
              {"memory", result.memory_bytes},
              {"stages", std::move(stages)},
              {"bottleneck", result.bottleneck},
              {"advice", result.advice}};
}

Benchmark added_up(Benchmark own, const std::vector<Value>& summaries) {
  const auto count = [](const Value& number) {
    return static_cast<std::uint64_t>(number.as_int());
  };
  const auto pace = [](const Value& rank) { return rank["steps_per_second"].as_float(); };
  const Value& slowest = *std::ranges::min_element(summaries, {}, pace);
  Benchmark all{.steps_per_second = pace(slowest),
                .world_size = static_cast<int>(summaries.size()),
                .bottleneck = std::string(slowest["bottleneck"].as_str()),
                .advice = std::string(slowest["advice"].as_str()),
                .stats = std::move(own.stats)};
  for (const StageStats& stage : own.stages) {
    all.stages.push_back(
        {.name = stage.name, .where = stage.where, .queue_fill = stage.queue_fill});
  }
  for (const Value& rank : summaries) {
    all.samples_per_second += rank["samples_per_second"].as_float();
    all.samples += count(rank["samples"]);
    all.seconds = std::max(all.seconds, rank["seconds"].as_float());
    all.first_batch_seconds = std::max(all.first_batch_seconds, rank["first_batch"].as_float());
    all.memory_bytes += count(rank["memory"]);
    const List stages = rank["stages"].as_list();
    for (std::size_t i = 0; i < std::min(stages.size(), all.stages.size()); ++i) {
      all.stages[i].samples += count(stages[i]["samples"]);
      all.stages[i].busy_seconds += stages[i]["busy"].as_float();
      all.stages[i].wait_seconds += stages[i]["wait"].as_float();
      all.stages[i].load += stages[i]["load"].as_float() / all.world_size;
    }
  }
  return all;
}

}  // namespace benchmarking

std::string to_string(const Benchmark& result) {
  const auto whole = [](double number) {
    return fmt::format("{}", fmt::group_digits(static_cast<std::uint64_t>(std::round(number))));
  };
  const double tenths = std::round(result.steps_per_second * 10);
  const Stats& stats = result.stats;
  return fmt::format(
      "Throughput   {} samples/s, {}.{:.0f} steps/s, over {:.1f} s{}\n"
      "First batch  {:.2f} s\n"
      "Memory       {} MB\n\n{}",
      whole(result.samples_per_second), whole(std::floor(tenths / 10)), std::fmod(tenths, 10),
      result.seconds, result.world_size > 1 ? fmt::format(" on {} ranks", result.world_size) : "",
      result.first_batch_seconds, whole(static_cast<double>(result.memory_bytes) / 1e6),
      to_string(stats.after_start_up ? *stats.after_start_up : stats));
}

}  // namespace feedline
