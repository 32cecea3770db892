#include "loader/state/excluding.h"

#include <fmt/core.h>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "feedline/pipes/internal/exclusions.h"

namespace feedline::loading {

engine::PlanPtr exclude_from(const engine::PlanPtr& plan, State& state, const List& added) {
  std::vector<engine::RecordName> kept = engine::Exclusions::decode(state.excluded);
  const std::size_t before = kept.size();
  engine::PlanPtr result = engine::excluding(plan, std::move(kept), added);
  const std::size_t fresh = added.empty() ? 0 : result->exclusions()->entries().size() - before;
  Position& position = state.position;
  if (fresh == 0 || plan->indexed() || position.at_start()) return result;
  if (position.skip_steps > 0 || position.is_inside_group()) {
    throw StateError(
        "exclude would move this state's position, which is right after skip() on a stream, or "
        "inside a batch that was split for equal steps. Use the state of another step.");
  }
  position.excluded_inside += fresh;
  // What had been read ahead may include the records.
  position.forget_read_ahead();
  return result;
}

engine::PlanPtr inherit_exclusions(const engine::PlanPtr& plan, const engine::Plan& old) {
  std::vector<engine::RecordName> kept = engine::excluded_by(old);
  const bool same_data = plan->data() == old.data();
  const std::size_t forgotten = std::erase_if(kept, [&](const engine::RecordName& name) {
    return !same_data && !name.source && !name.file;
  });
  if (forgotten > 0) {
    warn(fmt::format(
        "the new pipe has other data, so {} excluded records that have neither a source nor a file "
        "are no longer left out. Exclude them again if it has them.",
        forgotten));
  }
  return engine::excluding(plan, std::move(kept));
}

}  // namespace feedline::loading
