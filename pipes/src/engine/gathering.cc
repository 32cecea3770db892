#include "feedline/pipes/internal/gathering.h"

#include <algorithm>
#include <stdexcept>

#include "feedline/core/errors.h"
#include "feedline/io/internal/interrupt.h"

namespace feedline::engine {

StageId gathering_source(const Plan& plan) {
  if (!plan.indexed() || plan.batch() >= plan.root()) return kNoStage;
  if (plan[plan.batch() + 1].find<Collating>() == nullptr) return kNoStage;
  StageId id = plan.body();
  while (plan[id].find<Selecting>() != nullptr) id = plan[id].inputs[0];
  const auto* source = plan[id].find<Gathering>();
  return source != nullptr && source->can_gather() ? id : kNoStage;
}

std::optional<Samples> gather_steps(const TaskContext& context, std::span<const Ref> refs,
                                    std::span<const StepSpec> steps) {
  const Allowance& allowance = context.allowance();
  if (allowance.can_wait && allowance.budget->is_spent()) return std::nullopt;
  const Plan& plan = context.plan();
  const Gathering& source = *plan[context.stage()].find<Gathering>();
  const Collating& collate = *plan[plan.batch() + 1].find<Collating>();
  const io::InterruptScope scope([&] { context.check_cancelled(); });

  // Only a task of several steps could hand some of them back.
  std::size_t room = steps.size() > 1 ? allowance.pause_at : allowance.limit;
  Samples batches;
  for (const StepSpec& step : steps) {
    context.check_cancelled();
    const Call call(context.call_setting(), step.number);
    std::optional<Value> batch;
    try {
      batch = collate.collate_from(source, context, refs.first(step.size), room);
    } catch (const DataError&) {
      // It is raised again for its row.
    } catch (const std::invalid_argument&) {
      // It is raised again for its stage.
    }
    if (!batch) return std::nullopt;
    batches.emplace_back(Sample{std::move(*batch), step.number}).weigh();
    room -= std::min(room, batches.back().bytes());
    refs = refs.subspan(step.size);
  }
  return batches;
}

}  // namespace feedline::engine
