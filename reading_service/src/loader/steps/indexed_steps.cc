#include "loader/steps/step_source.h"

namespace feedline::loading {
namespace {

/// Deals each step's positions to the ranks in turn.
class IndexedSteps final : public StepSource {
 public:
  IndexedSteps(const engine::Plan& plan, const Layout& layout, Position start)
      : length_(plan.length(1).count),
        dropped_inside_(layout.rank == 0 ? plan.dropped_by_arithmetic() : 0),
        rank_(layout.rank),
        rule_(layout.rule),
        position_(std::move(start)) {}

  StepFacts next(engine::Task& task) override {
    const std::uint64_t first = position_.samples;
    const std::uint64_t size = rule_.step_size(length_ - first);
    if (!delivers(size)) return {.after = position_, .dropped = count_rest()};

    const std::uint64_t own = rule_.share(size, rank_);
    const std::uint64_t batch = rule_.uneven == Uneven::kMask ? rule_.batch : own;
    for (std::uint64_t i = 0; i < own; ++i) task.refs.push_back({first + rank_ + i * rule_.world});
    for (std::uint64_t i = own; i < batch; ++i) {
      task.refs.push_back({first + (rank_ + i * rule_.world) % size});
    }
    const std::uint64_t number = position_.batches + rank_;
    position_.samples += size;
    position_.batches += rule_.world;
    // A loop that trusts the length never sees the end, so the last step reports what is dropped.
    const bool last = !delivers(rule_.step_size(length_ - position_.samples));
    return {.after = position_,
            .number = number,
            .size = batch,
            .valid = own,
            .first_place = first + rank_,
            .place_stride = rule_.world,
            .dropped = last ? count_rest() : 0};
  }

 private:
  bool delivers(std::uint64_t size) const {
    return size > 0 && (rule_.uneven == Uneven::kMask || rule_.share(size, rank_) > 0);
  }

  std::uint64_t count_rest() {
    if (std::exchange(counted_, true)) return 0;
    return dropped_inside_ + schedule::dealt(length_ - position_.samples, rule_.world, rank_);
  }

  std::uint64_t length_;
  std::uint64_t dropped_inside_;
  std::uint64_t rank_;
  schedule::StepRule rule_;
  Position position_;
  bool counted_ = false;
};

}  // namespace

std::vector<std::uint64_t> StepFacts::places() const {
  std::vector<std::uint64_t> all = listed_places;
  while (all.size() < valid) all.push_back(first_place + all.size() * place_stride);
  return all;
}

std::unique_ptr<StepSource> indexed_steps(const engine::Plan& plan, const Layout& layout,
                                          const Position& start) {
  return std::make_unique<IndexedSteps>(plan, layout, start);
}

}  // namespace feedline::loading
