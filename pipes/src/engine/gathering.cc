#include "feedline/pipes/internal/gathering.h"

#include <algorithm>
#include <stdexcept>

#include "engine/group.h"
#include "feedline/core/errors.h"
#include "feedline/core/internal/record_batch.h"
#include "feedline/io/internal/interrupt.h"

namespace feedline::engine {
namespace {

/// Null unless the steps are collated by the default rules as soon as they are cut.
const Collating* collating_of(const Plan& plan) {
  return plan.batch() < plan.root() ? plan[plan.batch() + 1].find<Collating>() : nullptr;
}

}  // namespace

StageId gathering_source(const Plan& plan) {
  if (!plan.indexed() || collating_of(plan) == nullptr) return kNoStage;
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
  const Collating& collate = *collating_of(plan);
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

void cut_steps_of_rows(const Plan& plan, Task& task, Spans& spans) {
  if (task.bottom != plan.body() || task.samples.empty()) return;
  if (!StoredRow::of(task.samples[0].value)) return;
  const Collating* collate = collating_of(plan);
  if (collate == nullptr) return;
  const double start = steady_seconds();
  task.samples = cut_steps(task.steps, task.samples);
  task.bottom = plan.batch();
  for (Sample& batch : task.samples) batch.value = collate->unbox_rows(std::move(batch.value));
  spans.push_back({.kind = Span::Kind::kCursor,
                   .stage = plan.batch(),
                   .samples = task.samples.size(),
                   .start = start,
                   .busy = steady_seconds() - start});
}

}  // namespace feedline::engine
