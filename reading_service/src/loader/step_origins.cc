#include "loader/step_origins.h"

#include "feedline/pipes/internal/provenance.h"
#include "feedline/pipes/internal/record_names.h"

namespace feedline::loading {

Value origins_of(const engine::Plan& plan, const Layout& layout, const StepFacts& step) {
  const std::vector<engine::Provenance> traced =
      plan.indexed() ? trace_step(plan, layout, step) : step.provenance;
  std::span<const engine::Provenance> samples = traced;
  // A batch that an earlier stage has made is the step.
  if (plan.batch() == engine::kNoStage && engine::batch_members(samples[0].lineage) > 0) {
    samples = samples[0].lineage.parts();
  }
  const engine::RecordNames names(plan);
  if (step.reordered) {
    const engine::Lineage all(engine::Lineage::Kind::kBatch, {samples.begin(), samples.end()});
    return List(samples.size(), Value(names.list({{}, all})));
  }
  List lists;
  lists.reserve(samples.size());
  for (const engine::Provenance& sample : samples) lists.emplace_back(names.list(sample));
  return lists;
}

}  // namespace feedline::loading
