#include "feedline/pipes/internal/routes.h"
#include "loader/steps/step_source.h"

namespace feedline::loading {
namespace {

/// Deals a step of `size` samples to the ranks in turn, and adds this rank's to `refs`. `kept` must
/// stand at its start.
void deal(const Layout& layout, std::uint64_t size, const engine::KeptPositions& kept,
          engine::Refs& refs) {
  const schedule::StepRule rule = layout.rule;
  const std::uint64_t rank = layout.rank;
  const std::uint64_t first = kept.position();
  const std::uint64_t own = rule.share(size, rank);
  const std::size_t before = refs.size();
  refs.resize(before + own);
  for (std::uint64_t i = 0; i < own; ++i) refs[before + i].index = first + rank + i * rule.world;
  for (std::uint64_t i = own; rule.uneven == Uneven::kMask && i < rule.batch; ++i) {
    refs.push_back({first + (rank + i * rule.world) % size});
  }
  kept.place(std::span(refs).subspan(before));
}

class IndexedSteps final : public StepSource {
 public:
  IndexedSteps(const engine::Plan& plan, const Layout& layout, Position start)
      : dropped_inside_(layout.rank == 0 ? plan.dropped_by_arithmetic() : 0),
        layout_(layout),
        position_(std::move(start)),
        kept_(plan, engine::epoch_key(position_.seed, position_.epoch), position_.samples) {}

  StepFacts next(engine::Task& task) override {
    const std::uint64_t first = position_.samples;
    const std::uint64_t size = next_size();
    if (!delivers(size)) return {.after = position_, .dropped = count_rest()};

    const std::size_t before = task.refs.size();
    deal(layout_, size, kept_, task.refs);
    const auto [excluded, omitted] = kept_.take(size);
    task.omitted.insert(task.omitted.end(), omitted.begin(), omitted.end());
    const std::uint64_t number = position_.batches + layout_.rank;
    position_.samples = kept_.position();
    position_.batches += layout_.rule.world;
    // A loop that trusts the length never sees the end, so the last step reports what is dropped.
    const bool last = !delivers(next_size());
    return {.after = position_,
            .number = number,
            .size = task.refs.size() - before,
            .valid = layout_.rule.share(size, layout_.rank),
            .first_place = first + layout_.rank,
            .place_stride = layout_.rule.world,
            .dropped = (layout_.rank == 0 ? excluded : 0) + (last ? count_rest() : 0),
            .all = size};
  }

 private:
  std::uint64_t next_size() { return layout_.rule.step_size(kept_.left(layout_.rule.lookahead())); }

  bool delivers(std::uint64_t size) const {
    const schedule::StepRule& rule = layout_.rule;
    return size > 0 && (rule.uneven == Uneven::kMask || rule.share(size, layout_.rank) > 0);
  }

  std::uint64_t count_rest() {
    if (std::exchange(counted_, true)) return 0;
    engine::KeptPositions rest = kept_;
    const std::uint64_t tail = schedule::dealt(rest.left(), layout_.rule.world, layout_.rank);
    return dropped_inside_ + tail + (layout_.rank == 0 ? rest.take_rest() : 0);
  }

  std::uint64_t dropped_inside_;
  Layout layout_;
  Position position_;
  engine::KeptPositions kept_;
  bool counted_ = false;
};

}  // namespace

std::vector<std::uint64_t> StepFacts::places() const {
  std::vector<std::uint64_t> all = listed_places;
  while (all.size() < valid) all.push_back(first_place + all.size() * place_stride);
  return all;
}

std::vector<engine::Provenance> trace_step(const engine::Plan& plan, const Layout& layout,
                                           const StepFacts& step) {
  const std::uint64_t key = engine::epoch_key(step.after.seed, step.after.epoch);
  engine::KeptPositions kept(plan, key, step.first_place - layout.rank);
  kept.left(step.all);
  engine::Refs refs;
  deal(layout, step.all, kept, refs);
  std::vector<engine::Provenance> samples;
  samples.reserve(refs.size());
  for (const engine::Ref& ref : refs) samples.push_back(engine::trace(plan, key, ref));
  return samples;
}

std::unique_ptr<StepSource> indexed_steps(const engine::Plan& plan, const Layout& layout,
                                          const Position& start) {
  return std::make_unique<IndexedSteps>(plan, layout, start);
}

}  // namespace feedline::loading
