#include "feedline/pipes/internal/routes.h"

#include <algorithm>
#include <ranges>

#include "feedline/pipes/internal/exclusions.h"
#include "feedline/pipes/internal/task_context.h"

namespace feedline::engine {
namespace {

constexpr std::uint64_t kSearchedAtOnce = 1024;

/// The elements of each input that `refs` are made of.
std::vector<Refs> inputs_of(const Plan& plan, StageId id, std::uint64_t key, const Refs& refs) {
  // A cache asks only for what it lacks.
  if (plan[id].traits().is<kind::Cache>()) return {refs};
  std::vector<Refs> inputs(plan[id].inputs.size());
  const Task task{.key = key};
  plan[id].reader->route(TaskContext(plan, id, task, BufferPool::global(), nullptr), refs, inputs);
  return inputs;
}

Provenance trace_stage(const Plan& plan, StageId id, std::uint64_t key, const Ref& ref) {
  const Stage& stage = plan[id];
  if (stage.inputs.empty()) return {stage.find<IndexedSource>()->origin_of(id, ref.index)};
  const std::vector<Refs> inputs = inputs_of(plan, id, key, {ref});
  std::vector<Provenance> parts;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    for (const Ref& part : inputs[input]) {
      parts.push_back(trace_stage(plan, stage.inputs[input], key, part));
    }
  }
  if (stage.traits().keeps_origins()) return std::move(parts.at(0));
  const bool is_batch = stage.traits().is<kind::Batch>();
  return {{}, Lineage(is_batch ? Lineage::Kind::kBatch : Lineage::Kind::kTuple, std::move(parts))};
}

Provenance without_excluded(const Provenance& sample, const Exclusions& exclusions) {
  if (exclusions.taint_of(sample) != Taint::kPart) return sample;
  std::vector<Provenance> parts;
  for (const Provenance& part : sample.lineage.parts()) {
    if (exclusions.taint_of(part) != Taint::kWhole) {
      parts.push_back(without_excluded(part, exclusions));
    }
  }
  const bool is_batch = sample.lineage.is(Lineage::Kind::kBatch);
  return {{}, Lineage(is_batch ? Lineage::Kind::kBatch : Lineage::Kind::kTuple, std::move(parts))};
}

std::uint64_t count_lost(const Provenance& sample, const Exclusions& exclusions) {
  const bool is_batch = sample.lineage.is(Lineage::Kind::kBatch);
  if (!is_batch && exclusions.taint_of(sample) == Taint::kWhole) return 1;
  std::uint64_t count = 0;
  for (const Provenance& part : sample.lineage.parts()) count += count_lost(part, exclusions);
  return count;
}

/// Whether any of the elements has an excluded record in it.
bool touch_excluded(const Plan& plan, StageId id, std::uint64_t key, const Refs& refs) {
  const Stage& stage = plan[id];
  if (stage.inputs.empty()) {
    return std::ranges::any_of(refs, [&](const Ref& ref) {
      return plan.exclusions()->entry_of(RecordKey{id, ref.index}) != Exclusions::kNoEntry;
    });
  }
  const std::vector<Refs> inputs = inputs_of(plan, id, key, refs);
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (!inputs[input].empty() && touch_excluded(plan, stage.inputs[input], key, inputs[input])) {
      return true;
    }
  }
  return false;
}

}  // namespace

Provenance trace(const Plan& plan, std::uint64_t key, const Ref& ref) {
  Provenance sample = trace_stage(plan, plan.body(), key, ref);
  return plan.exclusions() ? without_excluded(sample, *plan.exclusions()) : sample;
}

KeptPositions::KeptPositions(const Plan& plan, std::uint64_t key, std::uint64_t position)
    : plan_(plan),
      key_(key),
      length_(plan.length(1).count),
      position_(std::min(position, length_)),
      searched_(plan.exclusions() ? position_ : length_) {}

std::uint64_t KeptPositions::left(std::uint64_t enough) {
  while (searched_ < length_ && searched_ - position_ - gaps_.size() < enough) {
    const std::uint64_t count = std::min(kSearchedAtOnce, length_ - searched_);
    search(searched_, count);
    searched_ += count;
  }
  return searched_ - position_ - gaps_.size();
}

/// Routes do not say which element needs which input, so it halves the stretches that have any.
void KeptPositions::search(std::uint64_t first, std::uint64_t count) {
  Refs refs(count);
  for (std::uint64_t i = 0; i < count; ++i) refs[i].index = first + i;
  if (!touch_excluded(plan_, plan_.body(), key_, refs)) return;
  if (count > 1) {
    search(first, count / 2);
    return search(first + count / 2, count - count / 2);
  }
  const Exclusions& exclusions = *plan_.exclusions();
  const Provenance sample = trace_stage(plan_, plan_.body(), key_, refs[0]);
  Taken& loss = touched_.emplace_back(Touched{first, {count_lost(sample, exclusions)}}).loss;
  if (exclusions.taint_of(sample) == Taint::kWhole) return gaps_.push_back(first);
  for_each_record(sample, [&](const Origin& origin) {
    if (exclusions.entry_of(origin) != Exclusions::kNoEntry) loss.omitted.push_back(origin);
  });
}

std::uint64_t KeptPositions::nth(std::uint64_t number) const {
  const auto gaps = std::views::iota(std::size_t{0}, gaps_.size());
  const auto after = std::ranges::partition_point(
      gaps, [&](std::size_t gap) { return gaps_[gap] - gap <= position_ + number; });
  return position_ + number + static_cast<std::uint64_t>(after - gaps.begin());
}

void KeptPositions::place(std::span<Ref> refs) const {
  if (gaps_.empty()) return;
  for (Ref& ref : refs) ref.index = nth(ref.index - position_);
}

KeptPositions::Taken KeptPositions::take(std::uint64_t count) {
  Taken taken;
  if (count > 0) position_ = gaps_.empty() ? position_ + count : nth(count - 1) + 1;
  while (!gaps_.empty() && gaps_.front() < position_) gaps_.pop_front();
  for (; !touched_.empty() && touched_.front().position < position_; touched_.pop_front()) {
    const Taken& loss = touched_.front().loss;
    taken.dropped += loss.dropped;
    taken.omitted.insert(taken.omitted.end(), loss.omitted.begin(), loss.omitted.end());
  }
  return taken;
}

std::uint64_t KeptPositions::take_rest() {
  left();
  position_ = length_;
  return take(0).dropped;
}

}  // namespace feedline::engine
