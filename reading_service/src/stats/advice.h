#pragma once

#include <string>

#include "feedline/reading_service/stats.h"
#include "schedule/stage_location.h"

// What to tell a user about each kind of bottleneck.

namespace feedline::stats {

using schedule::ExecutorInfo;
using schedule::StageLocation;

std::string advice_for_trainer(const StageStats& busiest);
std::string advice_for_peers();
std::string advice_for_storage(const std::string& stage, const StageLocation& location,
                               const ExecutorInfo& executors);
std::string note_on_storage(const std::string& stage, double load);
std::string advice_for_stage(const StageStats& row, const engine::Traits& traits,
                             const StageLocation& location, const ExecutorInfo& executors);

}  // namespace feedline::stats
