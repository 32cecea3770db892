#include "feedline/pipes/internal/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "engine/planner.h"

namespace feedline::engine {
namespace {

template <class Text>
std::string join(std::span<const Stage> stages, const Text& text_of) {
  std::string result;
  for (const Stage& stage : stages) {
    if (stage.recalled) continue;
    const std::string text = text_of(stage.traits());
    if (text.empty()) continue;
    if (!result.empty()) result += ", ";
    result += text;
  }
  return result;
}

/// Whether every sample of the stage is a batch of varying size, as it was made.
bool yields_groups(std::span<const Stage> stages, StageId id) {
  const Traits& traits = stages[id].traits();
  if (traits.groups) return true;
  const bool relays = traits.passes_lanes
                          ? traits.role != Role::kMap && traits.role != Role::kExpand
                          : traits.role == Role::kShard || traits.selects ||
                                (traits.passes_file_order && stages[id].inputs.size() > 1);
  return relays && std::ranges::all_of(stages[id].inputs,
                                       [&](StageId input) { return yields_groups(stages, input); });
}

}  // namespace

Plan::Plan(const Pipe& pipe, PlanOptions options)
    : options_(options),
      stages_(plan_stages(pipe, options_, settings_)),
      root_(static_cast<StageId>(stages_.size() - 1)) {
  divide();
  place();
  for (StageId id = 0; id <= root_; ++id) {
    if (!stages_[id].traits().weights.empty()) mixes_.push_back(id);
  }
}

void Plan::divide() {
  StageId last = root_;
  while (stages_[last].traits().one_to_one) last = stages_[last].inputs[0];
  if (stages_[last].traits().role == Role::kBatch) batch_ = last;
  body_ = batch_ == kNoStage ? root_ : stages_[batch_].inputs[0];

  StageId unmapped = body_;
  while (!stages_[unmapped].indexed) {
    const Role role = stages_[unmapped].traits().role;
    if (role != Role::kMap && role != Role::kShard) break;
    unmapped = stages_[unmapped].inputs[0];
  }
  // Where errors are skipped, any map may change the count, so none can wait.
  spine_ = options_.skip_errors ? body_ : unmapped;
  if (batch_ == kNoStage && yields_groups(stages_, unmapped)) groups_ = unmapped;
}

void Plan::place() {
  // The tail is a chain, so the stage after the batch has the next id.
  if (options_.skip_errors || batch_ >= root_ || !stages_[batch_ + 1].traits().collates) return;
  List rewritten;
  StageId id = body_;
  for (; stages_[id].inputs.size() == 1; id = stages_[id].inputs[0]) {
    const Traits& traits = stages_[id].traits();
    if (traits.role == Role::kMap) {
      if (std::ranges::count(rewritten, traits.column) > 0) return;
      if (traits.output) placement_ = {id, *traits.output};
      if (traits.output || traits.column.is_none()) return;
      rewritten.push_back(traits.column);
    } else if (traits.role != Role::kShard &&
               !(traits.role == Role::kOther && traits.light && stages_[id].indexed)) {
      return;
    }
  }
  const auto& output = stages_[id].traits().output;
  if (output && rewritten.empty()) placement_ = {id, *output};
}

std::uint64_t Plan::batch_size() const {
  return batch_ == kNoStage ? 1 : stages_[batch_].traits().batch_size;
}

bool Plan::drop_last() const { return batch_ != kNoStage && stages_[batch_].traits().drop_last; }

Length Plan::length(std::uint64_t lanes) const {
  const Length length = stages_[body_].traits().length;
  const bool by_lane =
      lanes > 1 &&
      std::any_of(stages_.begin(), stages_.begin() + body_ + 1, [](const Stage& stage) {
        return stage.traits().length_by_lane && stage.node->sharded() && !stage.indexed;
      });
  return by_lane || options_.skip_errors ? length.blurred() : length;
}

std::optional<std::uint64_t> Plan::claimed_batches() const {
  for (StageId id = root_; batch_ != kNoStage && id != batch_; id = stages_[id].inputs[0]) {
    if (stages_[id].traits().claims_length) return stages_[id].traits().length.count;
  }
  return std::nullopt;
}

std::uint64_t Plan::dropped_by_arithmetic() const {
  std::uint64_t dropped = 0;
  std::vector<std::uint64_t> passes(body_ + 1);
  passes[body_] = 1;
  for (StageId id = body_ + 1; id-- > 0;) {
    const Stage& stage = stages_[id];
    for (const StageId input : stage.inputs) passes[input] += passes[id] * stage.traits().passes;
    if (!stage.indexed || stage.pinned || !stage.traits().drop_last) continue;
    const Length input = stages_[stage.inputs[0]].traits().length;
    if (input.known()) dropped += passes[id] * (input.count % stage.traits().batch_size);
  }
  return dropped;
}

bool Plan::any(bool Traits::* trait) const {
  return std::ranges::any_of(stages_, [&](const Stage& stage) { return stage.traits().*trait; });
}

std::string Plan::signature() const {
  std::vector<std::string> parts;
  std::map<StageId, std::size_t> places;
  const auto add = [&](const auto& self, StageId id) -> void {
    const Stage& stage = stages_[id];
    if (stage.recalled) return;
    if (places.contains(id)) return parts.push_back(fmt::format("#{}", places[id]));
    for (const StageId input : stage.inputs) self(self, input);
    if (stage.traits().signature.empty()) return;
    parts.push_back(stage.traits().signature);
    places[id] = parts.size();
  };
  add(add, body_);
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string Plan::data() const {
  return join(stages_, [](const Traits& traits) { return traits.data; });
}

std::string Plan::recalls() const {
  std::string all;
  for (const Stage& stage : stages_) all += stage.traits().recalls;
  return all;
}

bool Plan::outdated() const {
  return std::ranges::any_of(stages_, [](const Stage& stage) { return stage.node->outdated(); });
}

std::string Plan::outline() const {
  return join(stages_, [](const Traits& traits) {
    if (!traits.weights.empty()) {
      return fmt::format("{} by {}", traits.signature, fmt::join(traits.weights, " "));
    }
    const bool calls = traits.role == Role::kMap || traits.role == Role::kFilter ||
                       traits.role == Role::kExpand || traits.signature.empty();
    if (!calls) return traits.signature;
    return traits.signature.empty() ? traits.name
                                    : fmt::format("{} {}", traits.signature, traits.name);
  });
}

std::string Plan::describe(const Origin& origin, const Column& column) const {
  if (origin.source >= stages_.size()) return {};
  const Node& source = *stages_[origin.source].node;
  if ((origin.record & Origin::kGrouped) == 0) return source.describe(origin, column);
  const Origin member{origin.source, origin.file, origin.record & ~Origin::kGrouped};
  return fmt::format("one of a group of samples that includes {}", source.describe(member, {}));
}

std::string Plan::describe(const Progress& progress) const {
  const StageId stage = progress.stage;
  if (stage >= stages_.size()) return {};
  const std::string sample = describe({progress.source, progress.file, progress.record});
  return fmt::format("stage {}{}{}", stages_[stage].traits().name, sample.empty() ? "" : " on ",
                     sample);
}

}  // namespace feedline::engine
