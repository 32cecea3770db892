#pragma once

#include "feedline/core/value.h"
#include "feedline/reading_service/stats.h"

namespace feedline::python {

/// The fields of `feedline.Stats`, as a dict.
inline Value fields_of(const Stats& stats) {
  Dict sources;
  for (const auto& [name, count] : stats.sources) sources.append(name, count);
  List stages;
  for (const StageStats& stage : stats.stages) {
    stages.emplace_back(
        Dict{{"name", stage.name},
             {"where", stage.where},
             {"samples", stage.samples},
             {"busy_seconds", stage.busy_seconds},
             {"wait_seconds", stage.wait_seconds},
             {"load", stage.load},
             {"queue_fill", stage.queue_fill ? Value(*stage.queue_fill) : Value()}});
  }
  return Dict{
      {"steps", stats.steps},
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
      {"stages", std::move(stages)},
      {"bottleneck", stats.bottleneck.empty() ? Value() : Value(stats.bottleneck)},
      {"advice", stats.advice},
      {"_after_start_up", stats.after_start_up ? fields_of(*stats.after_start_up) : Value()},
      {"_table", to_string(stats)}};
}

}  // namespace feedline::python
