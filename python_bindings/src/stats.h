#pragma once

#include "feedline/core/value.h"
#include "feedline/reading_service/benchmark.h"

namespace feedline::python {

/// The fields of each `feedline.StageStats`, as a list of dicts.
inline Value fields_of(const std::vector<StageStats>& all) {
  List stages;
  for (const StageStats& stage : all) {
    stages.emplace_back(
        Dict{{"name", stage.name},
             {"where", stage.where},
             {"samples", stage.samples},
             {"busy_seconds", stage.busy_seconds},
             {"wait_seconds", stage.wait_seconds},
             {"load", stage.load},
             {"queue_fill", stage.queue_fill ? Value(*stage.queue_fill) : Value()}});
  }
  return stages;
}

/// The fields of `feedline.Stats`, as a dict.
inline Value fields_of(const Stats& stats) {
  Dict sources;
  for (const auto& [name, count] : stats.sources) sources.append(name, count);
  return Dict{{"steps", stats.steps},
              {"samples", stats.samples},
              {"skipped", stats.skipped},
              {"dropped", stats.dropped},
              {"padded", stats.padded},
              {"moved", stats.moved},
              {"bytes_sent", stats.bytes_sent},
              {"sources", std::move(sources)},
              {"elapsed_seconds", stats.elapsed_seconds},
              {"wait_seconds", stats.wait_seconds},
              {"wait_share", stats.wait_share},
              {"queue_fill", stats.queue_fill},
              {"stages", fields_of(stats.stages)},
              {"bottleneck", stats.bottleneck.empty() ? Value() : Value(stats.bottleneck)},
              {"advice", stats.advice},
              {"_table", to_string(stats)}};
}

/// The fields of `feedline.Benchmark`, as a dict.
inline Value fields_of(const Benchmark& result) {
  return Dict{{"samples_per_second", result.samples_per_second},
              {"steps_per_second", result.steps_per_second},
              {"samples", result.samples},
              {"seconds", result.seconds},
              {"first_batch_seconds", result.first_batch_seconds},
              {"memory_bytes", result.memory_bytes},
              {"world_size", result.world_size},
              {"stages", fields_of(result.stages)},
              {"bottleneck", result.bottleneck.empty() ? Value() : Value(result.bottleneck)},
              {"advice", result.advice},
              {"stats", fields_of(result.stats)},
              {"_text", to_string(result)}};
}

}  // namespace feedline::python
