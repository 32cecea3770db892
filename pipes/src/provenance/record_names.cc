#include "feedline/pipes/internal/record_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "feedline/pipes/internal/provenance.h"
#include "feedline/pipes/internal/source_counter.h"
#include "operators/mix/mix.h"

namespace feedline::engine {
namespace {

/// For each stage, the source whose sample i is in its sample i, if there is one. A `zip` of such
/// stages makes one record of theirs, so `twins` gets the first input's source for the others'.
void find_twins(const Plan& plan, std::map<const Node*, const Node*>& twins) {
  std::vector<const Node*> aligned(plan.stages().size());
  for (StageId id = 0; id <= plan.root(); ++id) {
    const Stage& stage = plan[id];
    const Traits& traits = stage.traits();
    if (stage.inputs.empty()) aligned[id] = stage.node.get();
    if (traits.relation != Relation::kPairs && !traits.one_to_one() &&
        !traits.is<kind::Shard, kind::Cache>()) {
      continue;
    }
    for (const StageId input : stage.inputs) {
      if (aligned[id] == nullptr) aligned[id] = aligned[input];
      if (aligned[input] != aligned[id]) twins.emplace(aligned[input], aligned[id]);
    }
  }
}

class BranchCursor final : public Cursor {
 public:
  BranchCursor(CursorPtr input, std::map<StageId, StageId> marked)
      : input_(std::move(input)), marked_(std::move(marked)) {}

  std::optional<Sample> next() override {
    auto sample = input_->next();
    if (!sample) return sample;
    change_sources(*sample, [&](StageId source) {
      const auto found = marked_.find(source);
      return found == marked_.end() ? source : found->second;
    });
    return sample;
  }

  std::uint64_t skip(std::uint64_t count) override { return input_->skip(count); }
  Value save() const override { return input_->save(); }
  void restore(const Value& position) override { input_->restore(position); }

 private:
  CursorPtr input_;
  std::map<StageId, StageId> marked_;
};

}  // namespace

RecordNames::RecordNames(const Plan& plan)
    : sources_(plan.stages().size()), labels_(sources_.size()), branches_(sources_.size()) {
  const std::vector<std::string> names = source_names(plan);
  auto next_name = names.begin();
  for (StageId id = 0; id <= plan.root(); ++id) {
    const Stage& stage = plan[id];
    if (stage.find<MixNode>() != nullptr) {
      const auto first = std::exchange(next_name, next_name + std::ssize(stage.inputs));
      branches_[id].assign(first, next_name);
    }
    if (!stage.inputs.empty()) continue;
    Source& source = sources_[id] = {stage.node, stage.find<IndexedSource>(),
                                     stage.traits().as<kind::Source>().names};
    if (source.indexed == nullptr) continue;
    if (source.indexed->starts().size() == source.files.count) {
      source.starts = source.indexed->starts();
    } else if (source.files.count != stage.traits().length.count) {
      source.files = {};
    }
  }
  add_labels(plan, plan.root(), std::nullopt);
  tell_sources_apart(plan);
}

/// The innermost name counts, but a mix without names does not replace one.
void RecordNames::add_labels(const Plan& plan, StageId id, const Label& label) {
  if (std::ranges::count(labels_[id], label) > 0) return;
  labels_[id].push_back(label);
  const auto* mix = plan[id].find<MixNode>();
  const bool renames = mix != nullptr && (!label || !mix->names().empty());
  for (std::size_t input = 0; input < plan[id].inputs.size(); ++input) {
    add_labels(plan, plan[id].inputs[input], renames ? branches_[id][input] : label);
  }
}

void RecordNames::tell_sources_apart(const Plan& plan) {
  std::map<const Node*, const Node*> twins;
  find_twins(plan, twins);
  std::map<Label, std::string_view> folders;
  std::map<Label, std::map<const Node*, std::uint64_t>> inputs;
  for (StageId id = 0; id < sources_.size(); ++id) {
    Source& source = sources_[id];
    if (!source.node) continue;
    if (source.files.count > 0) {
      const std::string_view own = source.files.folder;
      std::string_view& shared = folders.try_emplace(label_of(id), own).first->second;
      shared = {shared.begin(), std::ranges::mismatch(shared, own).in1};
      continue;
    }
    const Node* first = source.node.get();
    for (std::size_t steps = twins.size(); steps > 0 && twins.contains(first); --steps) {
      first = twins[first];
    }
    auto& numbers = inputs[label_of(id)];
    source.input = numbers.try_emplace(first, numbers.size()).first->second;
  }
  for (StageId id = 0; id < sources_.size(); ++id) {
    if (sources_[id].node) sources_[id].folder_size = folders[label_of(id)].rfind('/') + 1;
  }
}

std::uint64_t RecordNames::Source::number_of(std::uint64_t file, std::uint64_t record) const {
  if (indexed == nullptr) return (file << kRecordBits) + record;
  return (starts.empty() ? file : starts[file]) + record;
}

std::optional<std::uint64_t> RecordNames::Source::records_in(std::uint64_t file, bool probe) const {
  if (indexed != nullptr) {
    if (files.count == 0) return node->length().count;
    if (starts.empty()) return 1;
    return (file + 1 < starts.size() ? starts[file + 1] : node->length().count) - starts[file];
  }
  const auto* probing = probe ? dynamic_cast<const Probing*>(node.get()) : nullptr;
  return probing == nullptr ? std::nullopt
                            : probing->count_records(static_cast<std::uint32_t>(file));
}

RecordKey RecordNames::key_of(const Origin& origin) const {
  const StageId stage = stage_of(origin);
  if (stage >= sources_.size() || !sources_[stage].node) return {};
  const Source& source = sources_[stage];
  const std::uint64_t record = origin.record & ~Origin::kGrouped;
  if (source.indexed != nullptr) return {stage, source.indexed->starts()[origin.file] + record};
  const bool from_one = source.files.count > 0;
  if (from_one && record == 0) return {};
  return {stage, source.number_of(origin.file, from_one ? (record & kRecordMask) - 1 : record)};
}

RecordName RecordNames::name_of(const Origin& origin) const {
  const auto [stage, number] = key_of(origin);
  const Source& source = sources_.at(stage);
  const StageId branch = origin.source >> kBranchShift;
  RecordName name{.source = labels_[stage].at(branch == 0 ? 0 : branch - 1), .input = source.input};
  const bool has_files = source.files.count > 0;
  const bool is_a_file = has_files && source.indexed != nullptr && source.starts.empty();
  const std::uint64_t file = is_a_file ? number : origin.file;
  if (has_files) name.file = source.files.location(file).substr(source.folder_size);
  if (!has_files && source.indexed == nullptr) name.rank = file;
  name.record =
      has_files || source.indexed == nullptr ? number - source.number_of(file, 0) : number;
  return name;
}

/// A row's documents are listed as its segments come. Where many parts were made from the same
/// group of records, that is listed once.
List RecordNames::list(const Provenance& sample) const {
  List records;
  std::set<RecordKey> in_groups;
  RecordKey last;
  const auto add = [&](const Origin& origin, bool is_in_group) {
    const RecordKey key = key_of(origin);
    if (key.stage == kNoStage || key == std::exchange(last, key)) return;
    if (!is_in_group || in_groups.insert(key).second) records.push_back(name_of(origin).to_dict());
  };
  if (sample.lineage.empty()) add(sample.origin, false);
  for (const Provenance& part : sample.lineage.parts()) {
    const bool is_group = part.lineage.is(Lineage::Kind::kBlend);
    for_each_record(part, [&](const Origin& origin) { add(origin, is_group); });
  }
  return records;
}

std::vector<RecordNames::Found> RecordNames::find(std::span<const RecordName> names,
                                                  bool probe) const {
  std::vector<Found> found(names.size());
  for (StageId id = 0; id < sources_.size(); ++id) {
    if (sources_[id].node) find_in(id, names, probe, found);
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (found[i].keys.empty() && found[i].problem.empty()) {
      found[i].problem = explain_missing(names[i]);
    }
  }
  return found;
}

void RecordNames::find_in(StageId stage, std::span<const RecordName> names, bool probe,
                          std::vector<Found>& found) const {
  const Source& source = sources_[stage];
  const auto look_in = [&](std::uint64_t file, std::span<const std::size_t> places) {
    const std::uint64_t count = source.records_in(file, probe).value_or(kRecordMask);
    for (const std::size_t i : places) {
      if (names[i].record < count) {
        found[i].keys.push_back({stage, source.files.count == 0 && source.indexed != nullptr
                                            ? names[i].record
                                            : source.number_of(file, names[i].record)});
      } else {
        found[i].problem = fmt::format("{} has {} records, which count from 0",
                                       names[i].file.value_or("the source"), count);
      }
    }
  };
  std::unordered_map<std::string_view, std::vector<std::size_t>> by_file;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const RecordName& name = names[i];
    if (std::ranges::count(labels_[stage], name.source) == 0 || name.input != source.input ||
        name.file.has_value() != (source.files.count > 0) ||
        (name.rank > 0 && !source.node->traits().own_share())) {
      continue;
    }
    name.file ? by_file[*name.file].push_back(i) : look_in(name.rank, {&i, 1});
  }
  for (std::uint64_t file = 0; !by_file.empty() && file < source.files.count; ++file) {
    const std::string location = source.files.location(file);
    const auto wanted = by_file.find(std::string_view(location).substr(source.folder_size));
    if (wanted != by_file.end()) look_in(file, wanted->second);
  }
}

std::string RecordNames::explain_missing(const RecordName& name) const {
  std::set<std::string> known;
  for (StageId id = 0; id < sources_.size(); ++id) {
    const Source& source = sources_[id];
    if (!source.node) continue;
    for (const Label& label : labels_[id]) known.insert(label ? to_string(*label) : "None");
    if (std::ranges::count(labels_[id], name.source) == 0) continue;
    if (source.files.count > 0) {
      return fmt::format("the source has no such file. Its first is {}",
                         to_string(source.files.location(0).substr(source.folder_size)));
    }
    return name.file ? "the source has no files, so \"file\" must be None"
                     : "there is no such input or rank";
  }
  return fmt::format("\"source\" must be {}", fmt::join(known, " or "));
}

CursorPtr RecordNames::name_branch(const Context& context, std::size_t input, CursorPtr cursor) {
  std::shared_ptr<void>& kept = context.run().shared[{kNoStage, 0, 0}];
  if (!kept) kept = std::make_shared<RecordNames>(context.plan());
  const auto& names = *static_cast<const RecordNames*>(kept.get());
  const Label label = names.branches_[context.stage()].at(input);
  std::map<StageId, StageId> marked;
  for (StageId id = 0; id < context.stage(); ++id) {
    const std::vector<Label>& labels = names.labels_[id];
    if (labels.size() < 2 || !names.sources_[id].node) continue;
    const auto branch = static_cast<StageId>(std::ranges::find(labels, label) - labels.begin()) + 1;
    if (branch <= labels.size() && branch < 255) marked[id] = id | branch << kBranchShift;
  }
  if (marked.empty()) return cursor;
  return std::make_unique<BranchCursor>(std::move(cursor), std::move(marked));
}

}  // namespace feedline::engine
