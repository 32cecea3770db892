#include "feedline/pipes/internal/exclusions.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "feedline/core/errors.h"
#include "feedline/core/internal/digest.h"
#include "feedline/pipes/internal/input.h"

namespace feedline::engine {
namespace {

/// Neighbours from one file share a dict, whose "record" is a list.
Value encode_entries(const std::vector<RecordName>& entries) {
  List runs;
  for (auto entry = entries.begin(); entry != entries.end();) {
    RecordName run = *entry;
    Dict fields = run.to_dict().take_dict();
    List records;
    for (; entry != entries.end() && (run.record = entry->record, run == *entry); ++entry) {
      records.emplace_back(entry->record);
    }
    fields.set("record", std::move(records));
    runs.emplace_back(std::move(fields));
  }
  return runs;
}

/// Whether each sample of the stage's inputs is a sample of the stage, once in each pass.
bool keeps_every_sample(const Plan& plan, const Stage& stage) {
  const Traits& traits = stage.traits();
  if (traits.one_to_one() || traits.as<kind::Cycle>().passes) return true;
  Length all = Length::of(0);
  for (const StageId input : stage.inputs) all = all + plan[input].traits().length;
  return traits.relation == Relation::kSelects && !traits.is<kind::Lookup>() && all.known() &&
         traits.length.known() && all.count == traits.length.count;
}

}  // namespace

Exclusions::Exclusions(const Plan& plan, std::vector<RecordName> kept, const List& added)
    : names_(plan), entries_(std::move(kept)) {
  // Sorted, so that ranks agree in whatever order they were given the records.
  std::set<RecordName> fresh;
  for (const Value& record : added) fresh.insert(RecordName::from_dict(record));
  for (const RecordName& entry : entries_) fresh.erase(entry);
  const std::size_t old = entries_.size();
  entries_.insert(entries_.end(), fresh.begin(), fresh.end());

  auto found = names_.find(std::span(entries_).first(old), false);
  std::ranges::move(names_.find(std::span(entries_).subspan(old), true), std::back_inserter(found));
  for (std::size_t entry = 0; entry < entries_.size(); ++entry) {
    if (entry >= old && found[entry].keys.empty()) {
      throw std::invalid_argument(fmt::format("exclude names no record of this pipe with {}: {}",
                                              to_string(entries_[entry].to_dict()),
                                              found[entry].problem));
    }
    for (const RecordKey& key : found[entry].keys) keys_.emplace_back(key, entry);
  }
  std::ranges::sort(keys_);
  const auto repeats = std::ranges::unique(keys_, {}, &decltype(keys_)::value_type::first);
  keys_.erase(repeats.begin(), repeats.end());
  encoded_ = encode_entries(entries_);
  digest_ = Digest().add_value(encoded_).value();
  lost_ = count_lost(plan);
}

std::vector<RecordName> Exclusions::decode(const Value& encoded) {
  std::vector<RecordName> entries;
  try {
    for (const Value& run : encoded.as_list()) {
      Dict fields = run.as_dict();
      fields.set("record", 0);
      RecordName name = RecordName::from_dict(std::move(fields));
      for (const Value& record : run["record"].as_list()) {
        name.record = count_of(record);
        entries.push_back(name);
      }
    }
  } catch (const std::logic_error&) {
    throw StateError("the state is damaged: its list of excluded records cannot be read");
  }
  return entries;
}

std::size_t Exclusions::entry_of(const RecordKey& key) const noexcept {
  const auto found = std::ranges::lower_bound(keys_, key, {}, &decltype(keys_)::value_type::first);
  return found != keys_.end() && found->first == key ? found->second : kNoEntry;
}

Taint Exclusions::taint_of(const Provenance& sample, std::size_t count) const {
  return engine::taint_of(sample, [&](const Origin& origin) { return entry_of(origin) < count; });
}

std::optional<std::uint64_t> Exclusions::count_lost(const Plan& plan) const {
  std::vector<std::uint64_t> lost(plan.stages().size());
  for (const auto& [key, entry] : keys_) ++lost[key.stage];
  for (StageId id = 0; id <= plan.body(); ++id) {
    const Stage& stage = plan[id];
    for (const StageId input : stage.inputs) lost[id] += lost[input];
    if (stage.inputs.empty() || lost[id] == 0) continue;
    if (!keeps_every_sample(plan, stage)) return std::nullopt;
    lost[id] *= stage.traits().as<kind::Cycle>().passes.value_or(1);
  }
  return lost[plan.body()];
}

PlanPtr excluding(const PlanPtr& plan, std::vector<RecordName> kept, const List& added) {
  if (added.empty() && kept == excluded_by(*plan)) return plan;
  if (added.empty() && kept.empty()) return std::make_shared<Plan>(*plan, nullptr);
  return std::make_shared<Plan>(*plan, std::make_shared<Exclusions>(*plan, std::move(kept), added));
}

std::vector<RecordName> excluded_by(const Plan& plan) {
  return plan.exclusions() ? plan.exclusions()->entries() : std::vector<RecordName>();
}

}  // namespace feedline::engine
