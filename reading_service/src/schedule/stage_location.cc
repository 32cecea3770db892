#include "schedule/stage_location.h"

#include <fmt/core.h>

#include <algorithm>

namespace feedline::schedule {

bool steps_have_work(const engine::Plan& plan) {
  return plan.indexed() ||
         std::any_of(plan.stages().begin() + plan.spine() + 1, plan.stages().end(),
                     [](const engine::Stage& stage) {
                       return !stage.traits().light() && !stage.traits().collates();
                     });
}

StageLocation location_of(const engine::Plan& plan, engine::StageId id,
                          const ExecutorInfo& executors) {
  const engine::Traits& traits = plan[id].traits();
  const bool in_steps = id > plan.spine();
  const bool in_tasks = in_steps || plan[id].indexed || traits.runs_in_tasks();
  if (in_tasks && !executors.executor.empty() && (!in_steps || steps_have_work(plan))) {
    return {StageLocation::Kind::kExecutor, executors.executor,
            std::max<std::size_t>(executors.capacity.parallelism, 1)};
  }
  if (executors.threads == 0) return {StageLocation::Kind::kInOrder, "loop's thread"};
  const std::string threads =
      fmt::format("{} thread{}", executors.threads, executors.threads == 1 ? "" : "s");
  if (traits.files() > 0 && !in_tasks)
    return {StageLocation::Kind::kFiles, threads, executors.threads};
  if (!in_tasks || traits.light()) return {StageLocation::Kind::kInOrder, "in order"};
  if (traits.interpreted() && executors.serial_interpreter) {
    return {StageLocation::Kind::kInterpreter, "one at a time"};
  }
  return {StageLocation::Kind::kThreads, threads, executors.threads};
}

}  // namespace feedline::schedule
