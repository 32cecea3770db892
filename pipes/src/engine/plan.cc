#include "feedline/pipes/internal/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "engine/planner.h"
#include "feedline/pipes/internal/adjustable.h"
#include "feedline/pipes/internal/provenance.h"

namespace feedline::engine {
namespace {

template <class Text>
std::string join(std::span<const Stage> stages, const Text& text_of) {
  std::string result;
  for (const Stage& stage : stages) {
    const std::string text = stage.versioned ? "" : text_of(stage);
    if (!text.empty()) result += (result.empty() ? "" : ", ") + text;
  }
  return result;
}

/// Whether every sample of the stage is a batch of varying size, as it was made.
bool yields_groups(std::span<const Stage> stages, StageId id) {
  if (stages[id].traits().is<kind::VaryingBatch>()) return true;
  return stages[id].traits().relation == Relation::kSelects &&
         std::ranges::all_of(stages[id].inputs,
                             [&](StageId input) { return yields_groups(stages, input); });
}

/// For a stage that yields such batches: their size, if all must have the same.
std::optional<std::uint64_t> only_size_of(std::span<const Stage> stages, StageId id) {
  const Stage& stage = stages[id];
  if (stage.traits().is<kind::VaryingBatch>())
    return stage.traits().as<kind::VaryingBatch>().only_size;
  std::optional<std::uint64_t> size;
  for (const StageId input : stage.inputs) {
    const auto own = only_size_of(stages, input);
    if (!own || (size && size != own)) return std::nullopt;
    size = own;
  }
  return size;
}

/// Whether the stage hands on the very tensors of its input, one for each sample of its task.
bool relays_tensors(const Stage& stage) {
  const Traits& traits = stage.traits();
  if (traits.is<kind::Shard>()) return true;
  return stage.indexed && traits.keeps_origins() && !traits.is<kind::Map, kind::Cache>();
}

}  // namespace

Plan::Plan(const Pipe& pipe, PlanOptions options)
    : options_(std::move(options)),
      stages_(plan_stages(pipe, options_, settings_)),
      root_(static_cast<StageId>(stages_.size() - 1)) {
  divide();
  place();
  for (StageId id = 0; id <= root_; ++id) {
    if (stages_[id].find<Adjustable>() != nullptr) adjustables_.push_back(id);
  }
}

void Plan::divide() {
  StageId last = root_;
  while (stages_[last].traits().one_to_one()) last = stages_[last].inputs[0];
  if (stages_[last].traits().is<kind::Batch>()) batch_ = last;
  body_ = batch_ == kNoStage ? root_ : stages_[batch_].inputs[0];

  StageId unmapped = body_;
  while (!stages_[unmapped].indexed && stages_[unmapped].traits().is<kind::Map, kind::Shard>()) {
    unmapped = stages_[unmapped].inputs[0];
  }
  // Where errors are skipped, any map may change the count, so none can wait.
  spine_ = options_.skip_errors ? body_ : unmapped;
  if (batch_ != kNoStage || !yields_groups(stages_, unmapped)) return;
  only_size_ = only_size_of(stages_, unmapped);
  if (!only_size_) groups_ = unmapped;
}

std::vector<OutputSlot> Placement::allocate(std::uint64_t samples, Allocator& allocator) const {
  std::vector<OutputSlot> batch;
  for (auto [spec, column] : outputs) {
    spec.shape.insert(spec.shape.begin(), static_cast<std::int64_t>(samples));
    batch.push_back({Tensor::empty(spec.dtype, std::move(spec.shape), allocator), column});
  }
  return batch;
}

void Plan::place() {
  // The tail is a chain, so the stage after the batch has the next id.
  if (options_.skip_errors || batch_ >= root_ || !stages_[batch_ + 1].traits().collates()) return;
  List rewritten;
  const auto is_rewritten = [&](const Column& column) {
    return std::ranges::count(rewritten, column) > 0;
  };
  StageId id = body_;
  for (; stages_[id].inputs.size() == 1; id = stages_[id].inputs[0]) {
    if (relays_tensors(stages_[id])) continue;
    if (!stages_[id].traits().is<kind::Map>()) return;
    const kind::Map& map = stages_[id].traits().as<kind::Map>();
    if (is_rewritten(map.column)) return;
    std::vector<Output> outputs = map.outputs;
    // What a later map replaces never reaches the batch.
    if (map.column.is_none()) {
      std::erase_if(outputs, [&](const Output& output) { return is_rewritten(output.column); });
    }
    if (!outputs.empty()) placement_ = {id, std::move(outputs)};
    if (placement_ || map.column.is_none()) return;
    rewritten.push_back(map.column);
  }
  const auto& output = stages_[id].traits().as<kind::Source>().output;
  if (output && rewritten.empty()) placement_ = {id, {{*output}}};
}

std::uint64_t Plan::batch_size() const {
  return batch_ == kNoStage ? 1 : stages_[batch_].traits().as<kind::Batch>().size;
}

bool Plan::drop_last() const {
  return batch_ == kNoStage ? only_size_.has_value()
                            : stages_[batch_].traits().as<kind::Batch>().drop_last;
}

Length Plan::length(std::uint64_t lanes) const {
  const Length length = stages_[body_].traits().length;
  const bool by_lane =
      lanes > 1 &&
      std::any_of(stages_.begin(), stages_.begin() + body_ + 1, [](const Stage& stage) {
        return stage.traits().length_by_lane && stage.node->sharded() && !stage.indexed;
      });
  // An indexed plan passes over the positions of excluded records, which keep their numbers.
  const bool loses = options_.skip_errors || (exclusions_ && !indexed());
  return by_lane || loses ? length.blurred() : length;
}

std::optional<std::uint64_t> Plan::claimed_batches() const {
  if (exclusions_) return std::nullopt;
  for (StageId id = root_; batch_ != kNoStage && id != batch_; id = stages_[id].inputs[0]) {
    if (stages_[id].traits().claims_length()) return stages_[id].traits().length.count;
  }
  return std::nullopt;
}

std::uint64_t Plan::dropped_by_arithmetic() const {
  std::uint64_t dropped = 0;
  std::vector<std::uint64_t> passes(body_ + 1);
  passes[body_] = 1;
  for (StageId id = body_ + 1; id-- > 0;) {
    const Stage& stage = stages_[id];
    const std::uint64_t times = stage.traits().as<kind::Cycle>().passes.value_or(1);
    for (const StageId input : stage.inputs) passes[input] += passes[id] * times;
    const kind::Batch& batch = stage.traits().as<kind::Batch>();
    if (!stage.indexed || stage.fixed_order || !batch.drop_last) continue;
    const Length input = stages_[stage.inputs[0]].traits().length;
    if (input.known()) dropped += passes[id] * (input.count % batch.size);
  }
  return dropped;
}

bool Plan::any(bool (Traits::*question)() const) const {
  return std::ranges::any_of(stages_,
                             [&](const Stage& stage) { return (stage.traits().*question)(); });
}

std::vector<StageId> Plan::after(StageId id, StageId last) const {
  std::vector<StageId> found;
  const auto has_them = [&](StageId input) {
    return input == id || std::ranges::binary_search(found, input);
  };
  for (StageId later = id + 1; later <= last; ++later) {
    if (std::ranges::any_of(stages_[later].inputs, has_them)) found.push_back(later);
  }
  return found;
}

std::string Plan::signature() const {
  std::vector<std::string> parts;
  std::map<StageId, std::size_t> places;
  const auto add = [&](const auto& self, StageId id) -> void {
    const Stage& stage = stages_[id];
    if (stage.versioned) return;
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
  return join(stages_, [](const Stage& stage) { return stage.traits().data; });
}

std::string Plan::versions() const {
  std::string all;
  for (const Stage& stage : stages_) all += stage.traits().as<kind::Lookup>().version;
  return all;
}

bool Plan::outdated() const {
  return std::ranges::any_of(stages_, [](const Stage& stage) {
    return stage.traits().can_change() && stage.traits().as<kind::Changing>().has_changed();
  });
}

std::string Plan::outline() const {
  return join(stages_, [](const Stage& stage) {
    const Traits& traits = stage.traits();
    if (const auto* adjustable = stage.find<Adjustable>()) {
      return fmt::format("{} by {}", traits.signature, to_string(adjustable->settings()));
    }
    if (traits.signature.empty()) return traits.name;
    return traits.runs_in_tasks() ? traits.signature + " " + traits.name : traits.signature;
  });
}

std::string Plan::describe(const Origin& origin, const Column& column) const {
  if (stage_of(origin) >= stages_.size()) return {};
  if ((origin.record & Origin::kGrouped) != 0) {
    const Origin member{origin.source, origin.file, origin.record & ~Origin::kGrouped};
    return "one of a group of samples that includes " + describe(member);
  }
  const Stage& source = stages_[stage_of(origin)];
  if (const auto* own = source.find<Describing>()) return own->describe(origin, column);
  return fmt::format("sample {} of {}", origin.record, source.traits().name);
}

std::string Plan::describe(const Progress& progress) const {
  const StageId stage = progress.stage;
  if (stage >= stages_.size()) return {};
  const std::string sample = describe({progress.source, progress.file, progress.record});
  return fmt::format("stage {}{}{}", stages_[stage].traits().name, sample.empty() ? "" : " on ",
                     sample);
}

}  // namespace feedline::engine
